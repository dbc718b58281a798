// The optimizer's kernels for AVX-512. The loops that compilers vectorize badly are written by
// hand: Philox, whose words can stay in the low halves of 64-bit lanes, the packing of codes, and
// the look-up and the search in a 4-bit code book.
#include <immintrin.h>

#include "cpu/adamw/adamw.h"

enum { LANES = 8, XOR_OF_THREE = 0x96, ODD_WORDS = 0xaaaa };

// Eight calls of Philox. The high half of a lane holds leftovers, which the multiplication ignores.
typedef struct {
    __m512i word[4];
} Calls;

INLINED __m512i high_half_xor(__m512i product, __m512i word, __m512i key) {
    __m512i high = _mm512_shuffle_epi32(product, _MM_PERM_CDAB);
    return _mm512_ternarylogic_epi64(high, word, key, XOR_OF_THREE);
}

INLINED Calls calls_round(Calls x, __m512i key0, __m512i key1) {
    __m512i product0 = _mm512_mul_epu32(x.word[0], _mm512_set1_epi64(PHILOX_MULTIPLIER_0));
    __m512i product1 = _mm512_mul_epu32(x.word[2], _mm512_set1_epi64(PHILOX_MULTIPLIER_1));
    return (Calls){{high_half_xor(product1, x.word[1], key0), product1,
                    high_half_xor(product0, x.word[3], key1), product0}};
}

INLINED void calls_store(__m512i *out, Calls x) {
    __m512i low = _mm512_mask_shuffle_epi32(x.word[0], ODD_WORDS, x.word[1], _MM_PERM_CDAB);
    __m512i high = _mm512_mask_shuffle_epi32(x.word[2], ODD_WORDS, x.word[3], _MM_PERM_CDAB);
    _mm512_storeu_si512(out, _mm512_unpacklo_epi64(low, high));
    _mm512_storeu_si512(out + 1, _mm512_unpackhi_epi64(low, high));
}

// The block's two halves go side by side, which hides the latency of the multiplications.
INLINED void adamw_random(uint16_t *random, RandomKey key, int64_t first) {
    RandomBits counter = random_counter(key, (uint64_t)first / RANDOM_HALVES_PER_CALL);
    Calls front;
    for (int i = 0; i < 4; i++) front.word[i] = _mm512_set1_epi32((int)counter.word[i]);
    // In this order of calls, the unpacking in calls_store leaves the results in sequence.
    front.word[0] += _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
    Calls back = front;
    back.word[0] += LANES;
    __m512i key0 = _mm512_set1_epi32((int)key.seed);
    __m512i key1 = _mm512_set1_epi32((int)(key.seed >> 32));
    UNROLLED
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        front = calls_round(front, key0, key1);
        back = calls_round(back, key0, key1);
        key0 += _mm512_set1_epi64(PHILOX_KEY_STEP_0);
        key1 += _mm512_set1_epi64(PHILOX_KEY_STEP_1);
    }
    calls_store((__m512i *)random, front);
    calls_store((__m512i *)random + 2, back);
}

// Sixteen codes of four bits, each in the low bits of a word. Each byte gets a 64-bit lane, whose
// upper word gets the high nibble.
INLINED __m512i nibbles_spread(const void *in) {
    __m512i bytes = _mm512_cvtepu8_epi64(_mm_loadl_epi64(in));
    return bytes | bytes << 28;
}

INLINED void adamw_unpack(uint32_t *codes, const void *packed, int bits) {
    for (int i = 0; i < BLOCK_SIZE; i += 16) {
        const void *in = (const char *)packed + i * bits / 8;
        __m512i words = bits == 16  ? _mm512_cvtepu16_epi32(_mm256_loadu_si256(in))
                        : bits == 8 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(in))
                                    : _mm512_and_si512(nibbles_spread(in), _mm512_set1_epi32(0xf));
        _mm512_storeu_si512(codes + i, words);
    }
}

INLINED void adamw_pack(void *packed, const uint32_t *codes, int bits) {
    for (int i = 0; i < BLOCK_SIZE; i += 16) {
        void *out = (char *)packed + i * bits / 8;
        __m512i words = _mm512_loadu_si512(codes + i);
        if (bits == 16) _mm256_storeu_si256(out, _mm512_cvtepi32_epi16(words));
        if (bits == 8) _mm_storeu_si128(out, _mm512_cvtepi32_epi8(words));
        if (bits == 4) _mm_storel_epi64(out, _mm512_cvtepi64_epi8(words | words >> 28));
    }
}

// A permutation reads only the low four bits of a word.
INLINED void adamw_look_up(float *out, const uint8_t *codes, const float *book, float scale) {
    __m512 scaled = _mm512_loadu_ps(book) * scale;
    for (int i = 0; i < BLOCK_SIZE; i += 16)
        _mm512_storeu_ps(out + i, _mm512_permutexvar_ps(nibbles_spread(codes + i / 2), scaled));
}

// A binary search, which finds a code's bits from the top.
INLINED void adamw_search(uint32_t *codes, const float *values, const float *boundaries) {
    __m512 table = _mm512_loadu_ps(boundaries);
    for (int i = 0; i < BLOCK_SIZE; i += 16) {
        __m512i code = _mm512_setzero_si512();
        UNROLLED
        for (int bit = BOOK_SIZE / 2; bit > 0; bit /= 2) {
            __m512 boundary = _mm512_permutexvar_ps(code | _mm512_set1_epi32(bit - 1), table);
            __mmask16 above = _mm512_cmp_ps_mask(_mm512_loadu_ps(values + i), boundary, _CMP_GT_OQ);
            code = _mm512_mask_or_epi32(code, above, code, _mm512_set1_epi32(bit));
        }
        _mm512_storeu_si512(codes + i, code);
    }
}

const AdamWKernels cpu_adamw_avx512 = ADAMW_KERNELS;

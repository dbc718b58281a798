// The optimizer's kernels for AVX2. It writes the same loops by hand as adamw_avx512.c.
#include <immintrin.h>

#include "cpu/adamw/adamw.h"

enum { LANES = 4, GROUPS = BLOCK_SIZE / RANDOM_HALVES_PER_CALL / LANES };

// Four calls of Philox, with each word in the low half of a 64-bit lane.
typedef struct {
    __m256i word[4];
} Calls;

// In this order of calls, the unpacking in calls_store leaves the results in sequence.
INLINED Calls calls_start(RandomBits counter, int group) {
    Calls x;
    for (int i = 0; i < 4; i++) x.word[i] = _mm256_set1_epi32((int)counter.word[i]);
    x.word[0] += _mm256_setr_epi64x(0, 2, 1, 3) + group * LANES;
    return x;
}

INLINED Calls calls_round(Calls x, __m256i key0, __m256i key1) {
    __m256i product0 = _mm256_mul_epu32(x.word[0], _mm256_set1_epi64x(PHILOX_MULTIPLIER_0));
    __m256i product1 = _mm256_mul_epu32(x.word[2], _mm256_set1_epi64x(PHILOX_MULTIPLIER_1));
    return (Calls){{_mm256_shuffle_epi32(product1, 0xb1) ^ x.word[1] ^ key0, product1,
                    _mm256_shuffle_epi32(product0, 0xb1) ^ x.word[3] ^ key1, product0}};
}

INLINED void calls_store(__m256i *out, Calls x) {
    __m256i low = _mm256_blend_epi32(x.word[0], _mm256_slli_epi64(x.word[1], 32), 0xaa);
    __m256i high = _mm256_blend_epi32(x.word[2], _mm256_slli_epi64(x.word[3], 32), 0xaa);
    _mm256_storeu_si256(out, _mm256_unpacklo_epi64(low, high));
    _mm256_storeu_si256(out + 1, _mm256_unpackhi_epi64(low, high));
}

// Two groups go through the rounds side by side, which hides the latency of the multiplications.
// More would not fit in the registers.
INLINED void adamw_random(uint16_t *random, RandomKey key, int64_t first) {
    RandomBits counter = random_counter(key, (uint64_t)first / RANDOM_HALVES_PER_CALL);
    for (int group = 0; group < GROUPS; group += 2) {
        __m256i key0 = _mm256_set1_epi32((int)key.seed);
        __m256i key1 = _mm256_set1_epi32((int)(key.seed >> 32));
        Calls front = calls_start(counter, group), back = calls_start(counter, group + 1);
        UNROLLED
        for (int round = 0; round < PHILOX_ROUNDS; round++) {
            front = calls_round(front, key0, key1);
            back = calls_round(back, key0, key1);
            key0 += _mm256_set1_epi64x(PHILOX_KEY_STEP_0);
            key1 += _mm256_set1_epi64x(PHILOX_KEY_STEP_1);
        }
        calls_store((__m256i *)random + 2 * group, front);
        calls_store((__m256i *)random + 2 * group + 2, back);
    }
}

// Eight codes of four bits, each in the low bits of a word, under its neighbours.
INLINED __m256i nibbles_spread(const uint8_t *bytes) {
    int32_t eight;
    memcpy(&eight, bytes, sizeof eight);
    return _mm256_srlv_epi32(_mm256_set1_epi32(eight),
                             _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}

INLINED void adamw_unpack(uint32_t *codes, const void *packed, int bits) {
    for (int i = 0; i < BLOCK_SIZE; i += 8) {
        const void *in = (const char *)packed + i * bits / 8;
        __m256i words = bits == 16  ? _mm256_cvtepu16_epi32(_mm_loadu_si128(in))
                        : bits == 8 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(in))
                                    : _mm256_and_si256(nibbles_spread(in), _mm256_set1_epi32(0xf));
        _mm256_storeu_si256((__m256i *)(codes + i), words);
    }
}

// Packing works within each half of a register, so a permutation must then restore the order.
INLINED __m256i halves_pack(const uint32_t *codes) {
    const __m256i *words = (const __m256i *)codes;
    return _mm256_packus_epi32(_mm256_loadu_si256(words), _mm256_loadu_si256(words + 1));
}

INLINED __m256i bytes_pack(const uint32_t *codes) {
    __m256i bytes = _mm256_packus_epi16(halves_pack(codes), halves_pack(codes + 16));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINED __m256i nibbles_pack(const uint32_t *codes) {
    __m256i one_and_sixteen = _mm256_set1_epi16(0x1001);
    return _mm256_packus_epi16(_mm256_maddubs_epi16(bytes_pack(codes), one_and_sixteen),
                               _mm256_maddubs_epi16(bytes_pack(codes + 32), one_and_sixteen));
}

INLINED void adamw_pack(void *packed, const uint32_t *codes, int bits) {
    for (int i = 0; i < BLOCK_SIZE; i += 256 / bits) {
        __m256i full =
            bits == 8 ? bytes_pack(codes + i)
                      : _mm256_permute4x64_epi64(
                            bits == 16 ? halves_pack(codes + i) : nibbles_pack(codes + i), 0xd8);
        _mm256_storeu_si256((__m256i *)packed + i * bits / 256, full);
    }
}

// A code's low three bits pick from each half of the book, and its top bit picks the half.
INLINED void adamw_look_up(float *out, const uint8_t *codes, const float *book, float scale) {
    __m256 low = _mm256_loadu_ps(book) * scale;
    __m256 high = _mm256_loadu_ps(book + 8) * scale;
    for (int i = 0; i < BLOCK_SIZE; i += 8) {
        __m256i code = nibbles_spread(codes + i / 2);
        __m256 is_high = _mm256_castsi256_ps(_mm256_slli_epi32(code, 28));
        _mm256_storeu_ps(out + i, _mm256_blendv_ps(_mm256_permutevar8x32_ps(low, code),
                                                   _mm256_permutevar8x32_ps(high, code), is_high));
    }
}

// A binary search. The bits of a code that are known so far pick the boundary for the next bit, out
// of at most eight. A comparison that holds gives -1.
INLINED void adamw_search(uint32_t *codes, const float *values, const float *boundaries) {
    const float *b = boundaries;
    __m256 tables[] = {{b[7]},
                       {b[3], b[11]},
                       {b[1], b[5], b[9], b[13]},
                       {b[0], b[2], b[4], b[6], b[8], b[10], b[12], b[14]}};
    for (int i = 0; i < BLOCK_SIZE; i += 8) {
        __m256i code = _mm256_setzero_si256();
        UNROLLED
        for (int known = 0; known < LENGTH(tables); known++) {
            __m256 boundary = _mm256_permutevar8x32_ps(tables[known], code);
            __m256 above = _mm256_cmp_ps(_mm256_loadu_ps(values + i), boundary, _CMP_GT_OQ);
            code = _mm256_sub_epi32(_mm256_slli_epi32(code, 1), _mm256_castps_si256(above));
        }
        _mm256_storeu_si256((__m256i *)(codes + i), code);
    }
}

const AdamWKernels cpu_adamw_avx2 = ADAMW_KERNELS;

// The optimizer's kernels for AVX-512. Only Philox is written by hand: compilers shuffle its words
// between lanes in every round, where a word can simply stay in the low half of a 64-bit lane.
#include <immintrin.h>

#include "cpu/adamw.h"

enum { LANES = 8, XOR_OF_THREE = 0x96 };

// Eight calls, one to a lane. The high halves hold leftovers, which the multiplication ignores.
INLINED void philox_lanes(uint16_t *random, RandomBits counter, uint64_t seed) {
    // In this order of calls, the unpacking at the end leaves the results in sequence.
    __m512i x0 = _mm512_add_epi64(_mm512_set1_epi64(counter.word[0]),
                                  _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7));
    __m512i x1 = _mm512_set1_epi64(counter.word[1]);
    __m512i x2 = _mm512_set1_epi64(counter.word[2]);
    __m512i x3 = _mm512_set1_epi64(counter.word[3]);
    __m512i key0 = _mm512_set1_epi64((uint32_t)seed);
    __m512i key1 = _mm512_set1_epi64((uint32_t)(seed >> 32));
    UNROLLED
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        __m512i product0 = _mm512_mul_epu32(x0, _mm512_set1_epi64(PHILOX_MULTIPLIER_0));
        __m512i product1 = _mm512_mul_epu32(x2, _mm512_set1_epi64(PHILOX_MULTIPLIER_1));
        x0 = _mm512_ternarylogic_epi64(_mm512_shuffle_epi32(product1, _MM_PERM_CDAB), x1, key0,
                                       XOR_OF_THREE);
        x2 = _mm512_ternarylogic_epi64(_mm512_shuffle_epi32(product0, _MM_PERM_CDAB), x3, key1,
                                       XOR_OF_THREE);
        x1 = product1;
        x3 = product0;
        key0 = _mm512_add_epi64(key0, _mm512_set1_epi64(PHILOX_KEY_STEP_0));
        key1 = _mm512_add_epi64(key1, _mm512_set1_epi64(PHILOX_KEY_STEP_1));
    }
    __m512i low = _mm512_mask_shuffle_epi32(x0, 0xaaaa, x1, _MM_PERM_CDAB);
    __m512i high = _mm512_mask_shuffle_epi32(x2, 0xaaaa, x3, _MM_PERM_CDAB);
    _mm512_storeu_si512(random, _mm512_unpacklo_epi64(low, high));
    _mm512_storeu_si512((__m512i *)random + 1, _mm512_unpackhi_epi64(low, high));
}

static void adamw_random(uint16_t *random, RandomKey key, int64_t first) {
    UNROLLED
    for (int at = 0; at < BLOCK_SIZE; at += LANES * RANDOM_HALVES_PER_CALL) {
        uint64_t call = (uint64_t)(first + at) / RANDOM_HALVES_PER_CALL;
        philox_lanes(random + at, random_counter(key, call), key.seed);
    }
}

const AdamWKernels cpu_adamw_avx512 = ADAMW_KERNELS;

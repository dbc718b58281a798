// The optimizer's kernels for AVX2. Only Philox is written by hand, as in adamw_avx512.c.
#include <immintrin.h>

#include "cpu/adamw.h"

enum { LANES = 4 };

// Four calls, each word in the low half of a 64-bit lane.
INLINED void philox_lanes(uint16_t *random, RandomBits counter, uint64_t seed) {
    // In this order of calls, the unpacking at the end leaves the results in sequence.
    __m256i x0 = _mm256_set1_epi64x(counter.word[0]) + _mm256_setr_epi64x(0, 2, 1, 3);
    __m256i x1 = _mm256_set1_epi64x(counter.word[1]);
    __m256i x2 = _mm256_set1_epi64x(counter.word[2]);
    __m256i x3 = _mm256_set1_epi64x(counter.word[3]);
    __m256i key0 = _mm256_set1_epi64x((uint32_t)seed);
    __m256i key1 = _mm256_set1_epi64x((uint32_t)(seed >> 32));
    UNROLLED
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        __m256i product0 = _mm256_mul_epu32(x0, _mm256_set1_epi64x(PHILOX_MULTIPLIER_0));
        __m256i product1 = _mm256_mul_epu32(x2, _mm256_set1_epi64x(PHILOX_MULTIPLIER_1));
        x0 = _mm256_srli_epi64(product1, 32) ^ x1 ^ key0;
        x2 = _mm256_srli_epi64(product0, 32) ^ x3 ^ key1;
        x1 = product1;
        x3 = product0;
        key0 += _mm256_set1_epi64x(PHILOX_KEY_STEP_0);
        key1 += _mm256_set1_epi64x(PHILOX_KEY_STEP_1);
    }
    __m256i low = _mm256_blend_epi32(x0, _mm256_slli_epi64(x1, 32), 0xaa);
    __m256i high = _mm256_blend_epi32(x2, _mm256_slli_epi64(x3, 32), 0xaa);
    _mm256_storeu_si256((__m256i *)random, _mm256_unpacklo_epi64(low, high));
    _mm256_storeu_si256((__m256i *)random + 1, _mm256_unpackhi_epi64(low, high));
}

static void adamw_random(uint16_t *random, RandomKey key, int64_t first) {
    UNROLLED
    for (int at = 0; at < BLOCK_SIZE; at += LANES * RANDOM_HALVES_PER_CALL) {
        uint64_t call = (uint64_t)(first + at) / RANDOM_HALVES_PER_CALL;
        philox_lanes(random + at, random_counter(key, call), key.seed);
    }
}

const AdamWKernels cpu_adamw_avx2 = ADAMW_KERNELS;

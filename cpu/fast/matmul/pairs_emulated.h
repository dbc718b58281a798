// The pairs of cpu/fast/vector.h for a target that has no bf16 instructions. This is slower than a
// product in fp32. It lets a run under --matmul bf16 go on anywhere.
#pragma once

#include "cpu/fast/math.h"

// The later product is added first, as AVX512-BF16 adds it.
SHARED Vector pairs_dot(Vector a, Vector b, Vector sum) {
    sum = vector_fma((Vector)((Words)a & 0xffff0000U), (Vector)((Words)b & 0xffff0000U), sum);
    return vector_fma((Vector)((Words)a << 16), (Vector)((Words)b << 16), sum);
}

SHARED Vector pairs_along(Vector front, Vector back) {
    uint16_t halves[2 * LANES];
    words_store_halves(halves, vector_nearest_bf16(front));
    words_store_halves(halves + LANES, vector_nearest_bf16(back));
    Vector pairs;
    memcpy(&pairs, halves, sizeof pairs);
    return pairs;
}

SHARED Vector pairs_across(Vector earlier, Vector later) {
    return (Vector)(vector_nearest_bf16(earlier) | vector_nearest_bf16(later) << 16);
}

// The pairs of cpu/fast/vector.h in AVX512-BF16, whose instructions take a subnormal number for 0.
#pragma once

#include "cpu/fast/vector_avx512.h"

SHARED Vector pairs_dot(Vector a, Vector b, Vector sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

SHARED Vector pairs_along(Vector front, Vector back) {
    return (Vector)_mm512_cvtne2ps_pbh(back, front);
}

// Lane i takes halves i and 16 + i.
SHARED Vector pairs_across(Vector earlier, Vector later) {
    const Words lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Words order = lanes | (lanes + LANES) << 16;
    return (Vector)_mm512_permutexvar_epi16((__m512i)order, (__m512i)pairs_along(earlier, later));
}

// The SIMD primitives that the tuned kernels are written in. A target's vector_*.h states its
// sizes, includes this file, and defines the dozen functions declared here. Only it and the header
// of its pairs hold intrinsics.
//
//   LANES                        floats in a register
//   TILE_ROWS, TILE_VECTORS      the sums that a product keeps in registers (tile.h)
//   BLOCK_DEPTH, BLOCK_COLUMNS   the part of b that a product keeps in L2 (matmul.h)
//
// The types are the compiler's own vectors, so + - * / & | >> and v[lane] need no function.
#pragma once

#include "core/format.h"

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint64_t Longs __attribute__((vector_size(4 * LANES))); // LANES / 2 of them

// An array of vectors stays in registers only if every loop over it is unrolled. clang unrolls
// before it inlines, so in the hottest loops the bound is a constant, not an argument.

SHARED Vector vector_of(float value);
SHARED Vector vector_fma(Vector a, Vector b, Vector c); // a * b + c, rounded once
SHARED Vector vector_max(Vector a, Vector b);           // NaN in lanes where b is NaN
SHARED Vector vector_if_less(Vector a, Vector b, Vector then, Vector otherwise);
SHARED float vector_sum(Vector v);
SHARED float vector_largest(Vector v);
SHARED void vector_transpose(Vector rows[LANES]);
SHARED Vector vector_load_fp16(const uint16_t *from);
SHARED void vector_store_fp16(uint16_t *to, Vector v);
SHARED Words words_load_halves(const uint16_t *from);
SHARED void words_store_halves(uint16_t *to, Words words); // each is below 65,536
SHARED Longs longs_multiply_low(Longs a, uint32_t b);      // the low 32 bits of a, times b

// A lane may also hold a pair of bf16, the earlier in its low half. pairs_avx512bf16.h has these as
// instructions, and pairs_emulated.h for every other target.
SHARED Vector pairs_dot(Vector a, Vector b, Vector sum);  // adds both products of each lane
SHARED Vector pairs_along(Vector front, Vector back);     // rounds 2 LANES consecutive floats
SHARED Vector pairs_across(Vector earlier, Vector later); // rounds a lane of each into a pair

typedef float UnalignedVector __attribute__((vector_size(4 * LANES), aligned(4)));

SHARED Vector vector_load(const float *from) {
    return *(const UnalignedVector *)from;
}

SHARED void vector_store(float *to, Vector v) {
    *(UnalignedVector *)to = v;
}

// The first `count` lanes of v, and `fill` in any others.
SHARED Vector vector_first(Vector v, int64_t count, float fill) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count >= LANES) return v;
    return vector_if_less(vector_load(numbers), vector_of((float)count), v, vector_of(fill));
}

// The ragged end of a row goes element by element, so nothing past it is touched.
static __attribute__((noinline, cold)) Vector vector_read_end(Array array, int64_t at,
                                                              int64_t end) {
    Vector v = {0};
    for (int lane = 0; at + lane < end; lane++) v[lane] = array_load(array, at + lane);
    return v;
}

// The elements from `at` on, widened to fp32.
SHARED Vector vector_load_array(Array array, int64_t at) {
    if (array.format == FORMAT_FP32) return vector_load((const float *)array.data + at);
    const uint16_t *halves = (const uint16_t *)array.data + at;
    if (array.format == FORMAT_BF16) return (Vector)(words_load_halves(halves) << 16);
    return vector_load_fp16(halves);
}

// As vector_load_array, with zero in the lanes at or past `end`.
SHARED Vector vector_read_array(Array array, int64_t at, int64_t end) {
    return at + LANES > end ? vector_read_end(array, at, end) : vector_load_array(array, at);
}

SHARED Array array_of_floats(const float *floats) {
    return (Array){(void *)floats, FORMAT_FP32};
}

SHARED Vector vector_read(const float *row, int64_t at, int64_t end) {
    return vector_read_array(array_of_floats(row), at, end);
}

static __attribute__((noinline, cold)) void vector_write_end(float *to, int64_t count, Vector v) {
    memcpy(to, &v, count * sizeof(float));
}

// Stores the lanes that come before `end`.
SHARED void vector_write(float *row, int64_t at, int64_t end, Vector v) {
    if (at + LANES > end)
        vector_write_end(row + at, end - at, v);
    else
        vector_store(row + at, v);
}

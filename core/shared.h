// What a header needs in order to compile both as C11 and as CUDA.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Marks arithmetic that the host and the GPU both run. It is always inlined, so that a loop around
// it can be vectorized.
#ifdef __CUDACC__
#define SHARED static __host__ __device__ __forceinline__
#else
#define SHARED static inline __attribute__((always_inline, unused))
#endif

// Unrolls a short loop completely, so that what depends on its counter becomes constant.
#if defined(__CUDA_ARCH__)
#define UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

SHARED int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

SHARED int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

SHARED int64_t divide_up(int64_t count, int64_t unit) {
    return (count + unit - 1) / unit;
}

SHARED int64_t round_up(int64_t count, int64_t unit) {
    return divide_up(count, unit) * unit;
}

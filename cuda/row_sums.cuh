// Sums along a row that a whole block shares: within each warp by shuffles, and then across the
// warps, in order, through shared memory.
#pragma once

#include "cuda/elements.cuh"

constexpr int64_t ROW_SUMS_SHARED_BYTES = WARP_SIZE * sizeof(float2); // a pair for each warp

// Whole warps, enough to give each thread `columns_each` of a row, but no more than `most` threads.
static inline int row_threads(int64_t width, int columns_each, int most) {
    return static_cast<int>(smaller(round_up(divide_up(width, columns_each), WARP_SIZE), most));
}

// Gives every thread each warp's pair, until the next call.
DEVICE const float2 *row_exchange(float first, float second) {
    float2 *pairs = shared_memory<float2>();
    __syncthreads(); // the last call's readers are done
    if (lane_number() == 0) pairs[warp_number()] = make_float2(first, second);
    __syncthreads();
    return pairs;
}

DEVICE int row_warps() {
    return static_cast<int>(blockDim.x) / WARP_SIZE;
}

// Two sums at once. Every thread gets them, with the same bits.
DEVICE float2 row_sums(float first, float second) {
    const float2 *pairs = row_exchange(warp_sum(first), warp_sum(second));
    float2 sums = pairs[0];
#pragma unroll 1
    for (int warp = 1; warp < row_warps(); warp++) {
        sums.x += pairs[warp].x;
        sums.y += pairs[warp].y;
    }
    return sums;
}

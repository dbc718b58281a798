// The gradient's norm, in the order that optim/sums.h fixes. A warp owns a span, and a lane four of
// its strands. One more warp then adds the spans' sums by the same tree.
#pragma once

#include "cuda/adamw_quad.cuh"

extern "C" {
#include "optim/sums.h"
}

constexpr int FETCHES_IN_FLIGHT = 8;

// Calls use(quad, values) for quad_of(0) to quad_of(steps - 1), in order. The sums that need this
// have few warps, so each must keep several fetches in flight.
template <class QuadOf, class Use>
DEVICE void numbers_walk(Array array, int steps, QuadOf quad_of, Use use) {
    for (int first = 0; first < steps; first += FETCHES_IN_FLIGHT) {
        uint4 packed[FETCHES_IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < FETCHES_IN_FLIGHT; i++)
            if (first + i < steps) packed[i] = numbers_fetch(array, quad_of(first + i));
#pragma unroll
        for (int i = 0; i < FETCHES_IN_FLIGHT; i++)
            if (first + i < steps) use(quad_of(first + i), numbers_decode(packed[i], array.format));
    }
}

// The tree over `count` elements from `first` on, with terms_of(quad, values) as their terms.
// Strand s + 64 lies 16 lanes from strand s, and so on until the last two folds, which stay within
// a lane.
template <class Sum, class TermsOf>
DEVICE Sum tree_sum(Array array, int64_t first, int count, TermsOf terms_of) {
    Sum strands[QUAD_SIZE] = {};
    numbers_walk(
        array, static_cast<int>(divide_up(count, SUM_STRANDS)),
        [&](int step) {
            int done = step * SUM_STRANDS;
            return quad_of_block(first + done, count - done);
        },
        [&](Quad quad, Values values) {
            Values terms = terms_of(quad, values);
#pragma unroll
            for (int i = 0; i < QUAD_SIZE; i++) strands[i] += static_cast<Sum>(terms.value[i]);
        });
#pragma unroll
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2)
#pragma unroll
        for (Sum &strand : strands) strand += __shfl_xor_sync(WHOLE_WARP, strand, distance);
    return (strands[0] + strands[2]) + (strands[1] + strands[3]);
}

DEVICE int span_length(int64_t first, int64_t count) {
    return static_cast<int>(smaller(SUM_SPAN, count - first));
}

// The sum of a tensor's only span is the tensor's.
static __global__ void __launch_bounds__(ADAMW_THREADS)
    adamw_span_squares_kernel(double *sum, float *span_sums, Array gradient, int64_t count,
                              float unscale) {
    int64_t span = grid_warp_number();
    int64_t first = span * SUM_SPAN;
    if (first >= count) return;
    auto span_sum =
        tree_sum<float>(gradient, first, span_length(first, count), [&](Quad, Values g) {
#pragma unroll
            for (float &value : g.value) value = sum_term(value, unscale);
            return g;
        });
    if (lane_number() != 0) return;
    span_sums[span] = span_sum;
    if (count <= SUM_SPAN) *sum = static_cast<double>(span_sum);
}

static __global__ void __launch_bounds__(WARP_SIZE)
    adamw_add_spans_kernel(double *sum, float *span_sums, int spans) {
    auto total = tree_sum<double>({span_sums, FORMAT_FP32}, 0, spans,
                                  [](Quad, Values sums) { return sums; });
    if (lane_number() == 0) *sum = total;
}

// Room for a float for each span of `count` terms. The workspace has it for 2^34 of them.
static float *span_sums_for(int64_t count) {
    if (divide_up(count, SUM_SPAN) * format_bytes(FORMAT_FP32) > CUDA_WORKSPACE_BYTES)
        fail("CUDA: a tensor of %lld elements is too large to sum; use a smaller model",
             static_cast<long long>(count));
    return static_cast<float *>(gpu.workspace);
}

static void adamw_sum_squares(double *sum, Array gradient, int64_t count, float unscale) {
    float *span_sums = span_sums_for(count);
    int64_t spans = divide_up(count, SUM_SPAN);
    launch("adamw_span_squares", adamw_span_squares_kernel, {divide_up(spans, ADAMW_WARPS)},
           ADAMW_THREADS, 0, sum, span_sums, gradient, count, unscale);
    if (spans != 1)
        launch("adamw_add_spans", adamw_add_spans_kernel, {1}, WARP_SIZE, 0, sum, span_sums,
               static_cast<int>(spans));
}

static __global__ void adamw_clip_kernel(Clip *clip, const double *sums, int count, float limit) {
    *clip = rule_clip(sum_in_order(sums, count), limit);
}

static void adamw_clip(Clip *clip, const double *sums, int count, float limit) {
    launch("adamw_clip", adamw_clip_kernel, {1}, 1, 0, clip, sums, count, limit);
}

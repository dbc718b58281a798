// The gradient of a bias or of a norm's weight is a sum over tokens. The tokens are cut into groups
// by the shape alone; each group leaves its sums in the shared workspace, and they are then added
// in order.
#pragma once

#include "cpu/fast/math.h"
#include "cpu/fast/threads.h"

// Sums over groups of tokens, for one or more gradients of the same width.
typedef struct {
    float *sums;            // [gradients, groups, stride]
    int64_t groups, stride; // no groups if a row is too wide for the workspace
} GroupSums;

static GroupSums group_sums_open(int64_t tokens, int64_t width, int64_t gradients) {
    const int64_t fewest_tokens = 16;
    const int64_t most_groups = 64;
    int64_t stride = round_up(width, 16); // whole cache lines
    int64_t fitting = CPU_SHARED_WORKSPACE_BYTES / (gradients * stride * (int64_t)sizeof(float));
    int64_t groups = smaller(divide_up(tokens, fewest_tokens), smaller(most_groups, fitting));
    return (GroupSums){cpu_shared_workspace(), groups, stride};
}

// A group's row of sums, set to zero.
static float *group_sums_start(GroupSums all, int64_t gradient, int64_t group) {
    float *sums = all.sums + (gradient * all.groups + group) * all.stride;
    return memset(sums, 0, all.stride * sizeof(float));
}

// Adds up the groups and stores the gradient. The whole team calls it, after a barrier.
static void group_sums_store(const Gradient *to, GroupSums all, int64_t gradient, int64_t width) {
    enum { COLUMNS = 64 };
    if (!to->array.data) return;
    const float *sums = all.sums + gradient * all.groups * all.stride;
#pragma omp for schedule(static) nowait
    for (int64_t first = 0; first < width; first += COLUMNS) {
        int64_t count = smaller(COLUMNS, width - first);
        float total[COLUMNS];
        for (int64_t i = 0; i < count; i += LANES) {
            Vector sum = {0};
            for (int64_t group = 0; group < all.groups; group++)
                sum += vector_load(sums + group * all.stride + first + i);
            vector_store(total + i, sum);
        }
        if (to->accumulate) span_add(total, array_from(to->array, first), count);
        span_store(to->array, first, total, count, &to->rounding);
    }
}

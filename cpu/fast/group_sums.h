// The gradient of a bias or of a norm's weight is a sum over tokens. The tokens are cut into groups
// by the shape alone; each group leaves its sums in the shared workspace, and they are then added
// in order.
#pragma once

#include "cpu/fast/math.h"
#include "cpu/fast/threads.h"

// From one gradient's row of sums to the next: whole cache lines.
SHARED int64_t group_stride(int64_t width) {
    return round_up(width, 16);
}

// Adds one token's terms to its group's sums, which have a row for each gradient.
typedef void AddToken(float *sums, const void *op, int64_t token);

// One or two gradients of the same width.
typedef struct {
    const void *op;
    AddToken *add_token;
    int64_t tokens, width, count;
    Gradient gradients[2];
    int64_t groups, stride; // the workspace holds [groups, count, stride]
} GroupSums;

enum { GROUP_COLUMNS = 64 }; // that are added up at a time

static void group_sum(const void *context, int64_t group) {
    const GroupSums *all = context;
    float *sums = (float *)cpu_shared_workspace() + group * all->count * all->stride;
    memset(sums, 0, all->count * all->stride * sizeof(float));
    Range tokens = range_part(all->tokens, 1, group, all->groups);
    for (int64_t i = 0; i < tokens.count; i++) all->add_token(sums, all->op, tokens.first + i);
}

static void groups_add_up(const void *context, int64_t strip) {
    const GroupSums *all = context;
    int64_t first = strip * GROUP_COLUMNS;
    int64_t columns = smaller(GROUP_COLUMNS, all->width - first);
    for (int64_t number = 0; number < all->count; number++) {
        const Gradient *to = &all->gradients[number];
        if (!to->array.data) continue;
        const float *sums = (float *)cpu_shared_workspace() + number * all->stride + first;
        float total[GROUP_COLUMNS];
        for (int64_t i = 0; i < columns; i += LANES) {
            Vector sum = {0};
            for (int64_t group = 0; group < all->groups; group++)
                sum += vector_load(sums + group * all->count * all->stride + i);
            vector_store(total + i, sum);
        }
        if (to->accumulate) span_add(total, array_from(to->array, first), columns);
        span_store(to->array, first, total, columns, &to->rounding);
    }
}

// Returns false, having done nothing, if a row is too wide for the workspace.
static bool group_sums_run(GroupSums all) {
    const int64_t fewest_tokens = 16;
    const int64_t most_groups = 64;
    all.stride = group_stride(all.width);
    int64_t fitting =
        CPU_SHARED_WORKSPACE_BYTES / (all.count * all.stride * (int64_t)sizeof(float));
    all.groups = smaller(divide_up(all.tokens, fewest_tokens), smaller(most_groups, fitting));
    if (!all.groups) return false;
    share_out(all.groups, group_sum, &all, all.tokens * all.width);
    share_out(divide_up(all.width, GROUP_COLUMNS), groups_add_up, &all, all.tokens * all.width);
    return true;
}

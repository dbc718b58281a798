// A gradient that is a sum over all tokens, in two stages and without atomics. The rows are cut
// into groups, and a first kernel leaves each group's sums in the workspace, in fp32. A second adds
// those up and rounds once. With a single group, the first kernel writes the gradient itself.
#pragma once

#include "cuda/elements.cuh"

struct ColumnSums {
    Gradient gradient; // [width]; may be absent
    Array partial;     // [groups, width]
    int64_t groups, group_rows, width;
};

// Cuts `rows` into groups of at least `fewest_rows`. The workspace is shared equally among `parts`
// such sums, of which this one is number `part`.
ColumnSums column_sums_plan(Gradient gradient, int64_t rows, int64_t width, int64_t fewest_rows,
                            int part, int parts);

// For the first kernel: one group's sums of the pack from `column` on.
DEVICE void column_sums_store(const ColumnSums &sums, int64_t group, int64_t column,
                              const Pack &pack) {
    if (sums.gradient.array.data == nullptr) return;
    if (sums.groups == 1)
        pack_store_gradient(sums.gradient, column, sums.width - column, pack);
    else
        pack_store(sums.partial, group * sums.width + column, sums.width - column, pack);
}

// Queues the second kernel, if one is needed.
void column_sums_finish(const ColumnSums *sums);

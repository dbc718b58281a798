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
                              int64_t available, const Pack &pack) {
    if (sums.gradient.array.data == nullptr) return;
    if (sums.groups == 1)
        pack_store_gradient(sums.gradient, column, available, pack);
    else
        pack_store(sums.partial, group * sums.width + column, available, pack);
}

// Queues the second kernel, if one is needed.
void column_sums_finish(const ColumnSums *sums);

// ---- The body of a first kernel that only sums
//
// A block owns a strip of columns in group number blockIdx.y. Its threads form a rectangle,
// `across` packs wide: each adds a few rows of its pack, and the rectangle is then folded in half
// until one line is left. The number of rows in a group alone decides the order of the additions.

constexpr int SUMS_THREADS = 256; // at most
constexpr int64_t SUMS_SHARED_BYTES = SUMS_THREADS * sizeof(Pack);
constexpr int SUMS_GROUP_ROWS = 256; // the `fewest_rows` to plan with

struct Strips {
    int64_t count;
    int across, threads; // of each one's block
};

// Cuts `columns` of the sums into strips.
Strips column_sums_strips(const ColumnSums *sums, int64_t columns);

// This thread's column, counted from the first strip's start.
DEVICE int64_t strip_column(int64_t strip, int across) {
    return (strip * across + static_cast<int>(threadIdx.x) % across) * PACK_SIZE;
}

// The whole block calls this, and its first line is left with the sums of all lines.
DEVICE void lines_fold(Pack &sum, int across) {
    int thread = static_cast<int>(threadIdx.x);
    int line = thread / across;
    int lines = static_cast<int>(blockDim.x) / across; // a power of two
    float *folded = shared_memory<float>() + thread;   // [PACK_SIZE, threads]: no bank conflicts
    for (int half = lines / 2; half > 0; half /= 2) {
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            if (line >= half && line < 2 * half) folded[i * SUMS_THREADS] = sum.value[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            if (line < half) sum.value[i] += folded[i * SUMS_THREADS + half * across];
    }
}

// The whole block calls this. add_row(sum, row) adds one row of this thread's pack, which starts at
// `column` of the sums. A spare thread has nothing available.
template <class AddRow>
DEVICE void strip_sum(const ColumnSums &sums, int64_t rows, int across, int64_t column,
                      int64_t available, AddRow add_row) {
    int line = static_cast<int>(threadIdx.x) / across;
    int lines = static_cast<int>(blockDim.x) / across;
    int64_t first_row = blockIdx.y * sums.group_rows;
    int64_t end_row = available > 0 ? smaller(first_row + sums.group_rows, rows) : 0;

    Pack sum = {};
    for (int64_t row = first_row + line; row < end_row; row += lines) add_row(sum, row);
    lines_fold(sum, across);
    if (line == 0 && available > 0) column_sums_store(sums, blockIdx.y, column, available, sum);
}

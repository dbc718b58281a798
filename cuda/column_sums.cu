// The sums of a matrix's columns: a bias's gradient, and the second stage of every ColumnSums.
//
// A block owns a strip of columns in one group of rows. Its threads form a rectangle, `across`
// packs wide: each adds a few rows of its pack, and the rectangle is then folded in half until one
// line is left. The shapes alone decide the order of the additions.
#include "cuda/column_sums.cuh"

#include "cuda/operations.cuh"

constexpr int SUMS_THREADS = 256;
constexpr int SUMS_ROWS_EACH = 8;      // for a thread, until the rectangle is as tall as it can be
constexpr int SUMS_MOST_LINES = 128;   // leaves two packs across, so that whole sectors are read
constexpr int SUMS_MOST_GROUPS = 1024; // fills any card, and keeps the second stage short
constexpr int BIAS_GROUP_ROWS = 256;

static __global__ void __launch_bounds__(SUMS_THREADS)
    column_sums_kernel(ColumnSums sums, Array matrix, int64_t rows, int across) {
    int thread = static_cast<int>(threadIdx.x);
    int line = thread / across;
    int lines = static_cast<int>(blockDim.x) / across; // a power of two
    int64_t column = (static_cast<int64_t>(blockIdx.x) * across + thread % across) * PACK_SIZE;
    int64_t available = sums.width - column;
    int64_t first_row = blockIdx.y * sums.group_rows;
    int64_t end_row = available > 0 ? smaller(first_row + sums.group_rows, rows) : 0;

    Pack sum = {};
    for (int64_t row = first_row + line; row < end_row; row += lines)
        pack_add(sum, pack_load(matrix, row * sums.width + column, available));

    float *folded = shared_memory<float>() + thread; // [PACK_SIZE, threads]: no bank conflicts
    for (int half = lines / 2; half > 0; half /= 2) {
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            if (line >= half && line < 2 * half) folded[i * SUMS_THREADS] = sum.value[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            if (line < half) sum.value[i] += folded[i * SUMS_THREADS + half * across];
    }
    if (line == 0 && available > 0) column_sums_store(sums, blockIdx.y, column, sum);
}

static void sum_groups(const ColumnSums *sums, Array matrix, int64_t rows) {
    int lines = 1;
    while (lines < SUMS_MOST_LINES && lines * SUMS_ROWS_EACH < sums->group_rows) lines *= 2;
    int64_t packs = divide_up(sums->width, PACK_SIZE);
    int64_t whole_warps = round_up(packs, divide_up(WARP_SIZE, lines));
    int across = static_cast<int>(smaller(whole_warps, SUMS_THREADS / lines));
    launch("column_sums", column_sums_kernel, {divide_up(packs, across), sums->groups},
           lines * across, SUMS_THREADS * sizeof(Pack), *sums, matrix, rows, across);
}

ColumnSums column_sums_plan(Gradient gradient, int64_t rows, int64_t width, int64_t fewest_rows,
                            int part, int parts) {
    int64_t room = CUDA_WORKSPACE_BYTES / format_bytes(FORMAT_FP32) / parts;
    int64_t most_groups = larger(1, smaller(room / width, SUMS_MOST_GROUPS));
    int64_t group_rows = larger(smaller(fewest_rows, rows), divide_up(rows, most_groups));
    Array partial = array_from({gpu.workspace, FORMAT_FP32}, part * room);
    return {gradient, partial, divide_up(rows, group_rows), group_rows, width};
}

void column_sums_finish(const ColumnSums *sums) {
    if (sums->gradient.array.data == nullptr || sums->groups == 1) return;
    ColumnSums total = {sums->gradient, {}, 1, sums->groups, sums->width};
    sum_groups(&total, sums->partial, sums->groups);
}

void cuda_bias_backward(const BiasBackward *op) {
    if (op->d_bias.array.data == nullptr) return;
    ColumnSums sums = column_sums_plan(op->d_bias, op->tokens, op->width, BIAS_GROUP_ROWS, 0, 1);
    sum_groups(&sums, op->d_out, op->tokens);
    column_sums_finish(&sums);
}

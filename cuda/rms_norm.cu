// RMS normalization, over each row: a token's C values, or the D values of one head.
//
//   forward    normal = in * rstd                   out = normal * weight
//   backward   d_normal = d_out * weight
//              d_in = rstd * (d_normal - normal * mean(d_normal * normal))
//              d_weight = the sum over rows of d_out * normal
//
// A thread keeps one pack of a row in registers, so each pass reads a row once. A wide row takes a
// whole block. A head takes only 8 or 16 lanes, so its block is a rectangle with a row in each of
// its lines. Backward, a block owns a group of rows, and its threads keep d_weight's sums too.
#include "cuda/column_sums.cuh"
#include "cuda/operations.cuh"
#include "cuda/row_sums.cuh"

constexpr int RMS_MOST_THREADS = 1024;
constexpr int RMS_GROUP_ROWS = 16;

// `across` threads share a row: a power of two within a warp, or else the whole block.
struct RmsBlock {
    int across, lines;
};

static RmsBlock rms_block(int64_t width) {
    if (width > WARP_SIZE * PACK_SIZE) return {row_threads(width, PACK_SIZE, RMS_MOST_THREADS), 1};
    int across = 1;
    while (across * PACK_SIZE < width) across *= 2;
    return {across, SUMS_THREADS / across};
}

// The whole block calls this, and each thread gets the sum along its own line.
DEVICE float line_sum(float value, int across) {
    if (across > WARP_SIZE) return row_sums(value, 0).x;
    for (int distance = across / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

// What does not fit in the block's registers, past column 8,192, is read again from the cache.
static __global__ void __launch_bounds__(RMS_MOST_THREADS)
    rms_norm_kernel(RmsNorm op, RmsBlock block) {
    int thread = static_cast<int>(threadIdx.x);
    int64_t row = static_cast<int64_t>(blockIdx.x) * block.lines + thread / block.across;
    int width = row < op.rows ? static_cast<int>(op.width) : 0;
    int column = thread % block.across * PACK_SIZE;
    int strip = block.across * PACK_SIZE;

    Pack pack = {};
    float squares = 0;
    for (int c = column; c < width; c += strip) {
        Pack next = pack_load(op.in, row * width + c, width - c);
        squares += pack_dot(next, next);
        if (c == column) pack = next;
    }
    float rstd =
        1 / sqrtf(line_sum(squares, block.across) / static_cast<float>(op.width) + op.epsilon);

    for (int c = column; c < width; c += strip) {
        if (c != column) pack = pack_load(op.in, row * width + c, width - c);
        Pack weight = pack_load(op.weight, c, width - c);
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++) pack.value[i] = pack.value[i] * rstd * weight.value[i];
        pack_store(op.out, row * width + c, width - c, pack);
    }
    if (column == 0 && width > 0) op.rstd[row] = rstd;
}

void cuda_rms_norm(const RmsNorm *op) {
    RmsBlock block = rms_block(op->width);
    launch("rms_norm", rms_norm_kernel, {divide_up(op->rows, block.lines)},
           block.across * block.lines, ROW_SUMS_SHARED_BYTES, *op, block);
}

// One pack of one row. Past the row's end, all are zero.
struct RmsTerms {
    Pack d_out, normal, d_normal;
};

DEVICE RmsTerms terms_load(const RmsNormBackward &op, int64_t row, int column) {
    int available = static_cast<int>(op.width) - column;
    float rstd = op.rstd[row];
    RmsTerms terms = {pack_load(op.d_out, row * op.width + column, available),
                      pack_load(op.in, row * op.width + column, available),
                      pack_load(op.weight, column, available)};
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) {
        terms.normal.value[i] *= rstd;
        terms.d_normal.value[i] *= terms.d_out.value[i];
    }
    return terms;
}

// A row too wide for one block is cut into strips along the grid's y. Each strip's block reads the
// other strips too, for the row's mean.
static __global__ void __launch_bounds__(RMS_MOST_THREADS)
    rms_norm_backward_kernel(RmsNormBackward op, ColumnSums d_weight, RmsBlock block) {
    int line = static_cast<int>(threadIdx.x) / block.across;
    int in_strip = static_cast<int>(threadIdx.x) % block.across * PACK_SIZE;
    int strip = block.across * PACK_SIZE;
    int column = static_cast<int>(blockIdx.y) * strip + in_strip;
    int64_t first_row = blockIdx.x * d_weight.group_rows;
    int64_t end_row = smaller(first_row + d_weight.group_rows, op.rows);

    Pack weight_sum = {};
    for (int64_t top = first_row; top < end_row; top += block.lines) {
        int64_t row = top + line;
        int width = row < end_row ? static_cast<int>(op.width) : 0;
        float dot = 0;
        for (int other = in_strip; other < width; other += strip) {
            if (other == column) continue;
            RmsTerms terms = terms_load(op, row, other);
            dot += pack_dot(terms.d_normal, terms.normal);
        }
        RmsTerms terms = column < width ? terms_load(op, row, column) : RmsTerms{};
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            weight_sum.value[i] += terms.d_out.value[i] * terms.normal.value[i];

        dot = line_sum(dot + pack_dot(terms.d_normal, terms.normal), block.across);
        if (column >= width) continue;
        float mean = dot / static_cast<float>(width);
        float rstd = op.rstd[row];
        Pack d_in;
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            d_in.value[i] = rstd * (terms.d_normal.value[i] - terms.normal.value[i] * mean);
        int64_t first = row * width + column;
        if (op.accumulate) pack_add(d_in, pack_load(op.d_in, first, width - column));
        pack_store(op.d_in, first, width - column, d_in);
    }
    lines_fold(weight_sum, block.across);
    if (line == 0 && column < op.width)
        column_sums_store(d_weight, blockIdx.x, column, op.width - column, weight_sum);
}

void cuda_rms_norm_backward(const RmsNormBackward *op) {
    RmsBlock block = rms_block(op->width);
    ColumnSums d_weight = column_sums_plan(op->d_weight, op->rows, op->width,
                                           larger(RMS_GROUP_ROWS, block.lines), 0, 1);
    Grid grid = {d_weight.groups, divide_up(divide_up(op->width, PACK_SIZE), block.across)};
    launch("rms_norm_backward", rms_norm_backward_kernel, grid, block.across * block.lines,
           block.lines > 1 ? SUMS_SHARED_BYTES : ROW_SUMS_SHARED_BYTES, *op, d_weight, block);
    column_sums_finish(&d_weight);
}

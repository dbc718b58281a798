// The margins of a matrix. Maxima may be taken in any order, so one pass with integer atomics finds
// those of rows and columns alike. Sums keep the order of optim/math/sums.h: some warps go along a
// row each, and others down a band of rows, with four columns to a lane.
#pragma once

#include "cuda/adamw/moments.cuh"
#include "cuda/adamw/norm.cuh"

// The squares of g, as the update will see it.
DEVICE Values gradient_squares(const Chunk &chunk, Coefficients c, Quad quad, Values gradient) {
    Values w = c.l2 != 0 ? master_values(chunk.recipe.master, master_fetch(chunk, quad)) : Values{};
    Values squares;
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++) {
        float g = adamw_gradient(c, gradient.value[i], w.value[i]);
        squares.value[i] = g * g;
    }
    return squares;
}

// Some rows of a chunk's matrix. A strip is 128 of their columns.
struct RowRange {
    int64_t first, end;
    int64_t strips;
};

// ---- Maxima of the new v. A warp owns a strip of TILE_ROWS rows.

constexpr int TILE_ROWS = 16;

// Numbers that are not negative order as their bits do.
DEVICE void margin_raise(float *margin, const Chunk &chunk, float v) {
    atomicMax(reinterpret_cast<unsigned *>(margin),
              float_to_bits(second_moment_margin(chunk.recipe.v, v)));
}

// A chunk may hold only a part of its first and last rows.
DEVICE Values new_v_in_strip(const Chunk &chunk, Coefficients c, int64_t row, int64_t strip) {
    int64_t column = strip * BLOCK_SIZE;
    int64_t first = row * chunk.columns + column - chunk.first;
    if (first <= -BLOCK_SIZE || first >= chunk.count) return {};
    Quad quad = quad_of_block(first, smaller(chunk.columns - column, chunk.count - first));
    quad.begin = static_cast<int>(larger(-quad.at, 0));
    if (quad.end <= quad.begin) return {};

    uint4 gradient = numbers_fetch(chunk.gradient, quad);
    uint4 codes = quad_fetch(chunk.state[STATE_V], encoding_bits(chunk.recipe.v), quad);
    Cell cell = {row, column + (quad.at - first)};
    Values scales = margins_spread(chunk, chunk.old_margins, cell, quad);
    Values v = moments_decode<second_moment_decode>(chunk.recipe.v, codes, scales, quad);
    Values squares =
        gradient_squares(chunk, c, quad, numbers_decode(gradient, chunk.gradient.format));
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++)
        v.value[i] = adamw_second_moment(c, v.value[i], squares.value[i]);
    return moments_flush(v);
}

static __global__ void __launch_bounds__(ADAMW_THREADS)
    adamw_maxima_kernel(const UpdateRule rule, const Chunk chunk, RowRange rows) {
    int64_t strip = grid_warp_number() % rows.strips;
    int64_t first_row = rows.first + grid_warp_number() / rows.strips * TILE_ROWS;
    if (first_row >= rows.end || adamw_skips_step(&rule)) return;
    Coefficients c = adamw_coefficients(&rule, &chunk);
    Values columns = {};
    for (int64_t row = first_row; row < smaller(first_row + TILE_ROWS, rows.end); row++) {
        Values v = new_v_in_strip(chunk, c, row, strip);
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            columns.value[i] = moment_larger(columns.value[i], v.value[i]);
        float largest = block_largest_magnitude(v);
        if (lane_number() == 0) margin_raise(&chunk.new_margins.row[row], chunk, largest);
    }
    Quad quad = quad_of_block(strip * BLOCK_SIZE, chunk.columns - strip * BLOCK_SIZE);
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++)
        if (quad_has(quad, i))
            margin_raise(&chunk.new_margins.column[quad.at + i], chunk, columns.value[i]);
}

// ---- Sums of g^2

constexpr int MOST_BANDS = 512; // in one launch, which is enough to fill any card

DEVICE void sum_along_row(const Chunk &chunk, Coefficients c, int64_t row) {
    int64_t start = row * chunk.columns - chunk.first;
    float sum = 0;
    for (int64_t column = 0; column < chunk.columns; column += SUM_SPAN)
        sum += tree_sum<float>(
            chunk.gradient, start + column, span_length(column, chunk.columns),
            [&](Quad quad, Values gradient) { return gradient_squares(chunk, c, quad, gradient); });
    if (lane_number() == 0) chunk.new_margins.row[row] = sum;
}

// The first band adds to the margins at once. The others wait their turn in `later_bands`.
DEVICE void sum_down_band(float *later_bands, const Chunk &chunk, Coefficients c, RowRange rows,
                          int64_t band, int64_t strip) {
    int64_t first_row = rows.first + band * BAND_ROWS;
    int64_t start = first_row * chunk.columns - chunk.first;
    Quad columns = quad_of_block(strip * BLOCK_SIZE, chunk.columns - strip * BLOCK_SIZE);
    if (columns.end <= 0) return;
    Values sums = {};
    numbers_walk(
        chunk.gradient, static_cast<int>(smaller(BAND_ROWS, rows.end - first_row)),
        [&](int row) {
            return Quad{start + row * chunk.columns + columns.at, 0, columns.end};
        },
        [&](Quad quad, Values gradient) {
            Values squares = gradient_squares(chunk, c, quad, gradient);
#pragma unroll
            for (int i = 0; i < QUAD_SIZE; i++) sums.value[i] += squares.value[i];
        });
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++) {
        if (!quad_has(columns, i)) return;
        if (band == 0)
            chunk.new_margins.column[columns.at + i] += sums.value[i];
        else
            later_bands[(band - 1) * chunk.columns + columns.at + i] = sums.value[i];
    }
}

// The warps that sum columns take longest, so they come first.
static __global__ void __launch_bounds__(ADAMW_THREADS, 4)
    adamw_sums_kernel(float *later_bands, const UpdateRule rule, const Chunk chunk, RowRange rows) {
    if (adamw_skips_step(&rule)) return;
    Coefficients c = adamw_coefficients(&rule, &chunk);
    int64_t warp = grid_warp_number();
    int64_t going_down = divide_up(rows.end - rows.first, BAND_ROWS) * rows.strips;
    int64_t row = rows.first + warp - going_down;
    if (warp < going_down)
        sum_down_band(later_bands, chunk, c, rows, warp / rows.strips, warp % rows.strips);
    else if (row < rows.end)
        sum_along_row(chunk, c, row);
}

// A thread owns a column.
static __global__ void __launch_bounds__(ADAMW_THREADS)
    adamw_add_bands_kernel(const UpdateRule rule, const Chunk chunk, const float *bands,
                           int count) {
    int64_t column = thread_number();
    if (column >= chunk.columns || adamw_skips_step(&rule)) return;
    float sum = chunk.new_margins.column[column];
#pragma unroll 16
    for (int band = 0; band < count; band++) sum += bands[band * chunk.columns + column];
    chunk.new_margins.column[column] = sum;
}

static void gather_sums(const UpdateRule *rule, const Chunk *chunk, RowRange all) {
    auto *later_bands = static_cast<float *>(gpu.workspace);
    int64_t bands_that_fit = CUDA_WORKSPACE_BYTES / (chunk->columns * format_bytes(FORMAT_FP32));
    int64_t most_rows = smaller(1 + bands_that_fit, MOST_BANDS) * BAND_ROWS;
    for (int64_t first = all.first; first < all.end; first += most_rows) {
        RowRange rows = {first, smaller(first + most_rows, all.end), all.strips};
        int64_t bands = divide_up(rows.end - first, BAND_ROWS);
        int64_t warps = bands * rows.strips + (rows.end - first);
        launch("adamw_sums", adamw_sums_kernel, {divide_up(warps, ADAMW_WARPS)}, ADAMW_THREADS, 0,
               later_bands, *rule, *chunk, rows);
        if (bands > 1)
            launch("adamw_add_bands", adamw_add_bands_kernel,
                   {divide_up(chunk->columns, ADAMW_THREADS)}, ADAMW_THREADS, 0, *rule, *chunk,
                   later_bands, static_cast<int>(bands - 1));
    }
}

static void adamw_gather(const UpdateRule *rule, const Chunk *chunk) {
    RowRange rows = {chunk->first / chunk->columns,
                     divide_up(chunk->first + chunk->count, chunk->columns),
                     divide_up(chunk->columns, BLOCK_SIZE)};
    if (chunk->recipe.v == ENCODING_FACTORED) return gather_sums(rule, chunk, rows);
    int64_t warps = divide_up(rows.end - rows.first, TILE_ROWS) * rows.strips;
    launch("adamw_maxima", adamw_maxima_kernel, {divide_up(warps, ADAMW_WARPS)}, ADAMW_THREADS, 0,
           *rule, *chunk, rows);
}

// ---- From sums to moving averages

// A thread owns a row and a column.
static __global__ void __launch_bounds__(ADAMW_THREADS)
    adamw_averages_kernel(const UpdateRule rule, const Chunk chunk) {
    if (adamw_skips_step(&rule)) return;
    Coefficients c = adamw_coefficients(&rule, &chunk);
    Margins old = chunk.old_margins;
    Margins next = chunk.new_margins;
    int64_t i = thread_number();
    if (i < chunk.rows) next.row[i] = factored_margin(c, old.row[i], next.row[i], chunk.columns);
    if (i < chunk.columns)
        next.column[i] = factored_margin(c, old.column[i], next.column[i], chunk.rows);
}

// A thread block for the old margins and one for the new. Its warps take the spans in turn.
static __global__ void __launch_bounds__(ADAMW_THREADS)
    adamw_row_mean_kernel(float *span_sums, const UpdateRule rule, const Chunk chunk) {
    if (adamw_skips_step(&rule)) return;
    Margins margins = blockIdx.x == 0 ? chunk.old_margins : chunk.new_margins;
    int64_t spans = divide_up(chunk.rows, SUM_SPAN);
    span_sums += blockIdx.x * spans;
    for (int64_t span = warp_number(); span < spans; span += ADAMW_WARPS) {
        int64_t first = span * SUM_SPAN;
        auto sum =
            tree_sum<float>({margins.row, FORMAT_FP32}, first, span_length(first, chunk.rows),
                            [](Quad, Values rows) { return rows; });
        if (lane_number() == 0) span_sums[span] = sum;
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    float sum = 0;
    for (int64_t span = 0; span < spans; span++) sum += span_sums[span];
    *margins.row_mean = sum / static_cast<float>(chunk.rows);
}

// The maxima of a 4-bit matrix are final as they were gathered.
static void adamw_conclude(const UpdateRule *rule, const Chunk *chunk) {
    if (chunk->recipe.v != ENCODING_FACTORED) return;
    launch("adamw_averages", adamw_averages_kernel,
           {divide_up(larger(chunk->rows, chunk->columns), ADAMW_THREADS)}, ADAMW_THREADS, 0, *rule,
           *chunk);
    launch("adamw_row_mean", adamw_row_mean_kernel, {2}, ADAMW_THREADS, 0,
           span_sums_for(2 * round_up(chunk->rows, SUM_SPAN)), *rule, *chunk);
}

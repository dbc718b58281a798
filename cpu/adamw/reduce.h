// The CPU's reductions: the gradient's norm, and the margins of a matrix. optim/math/sums.h fixes
// the order of every addition here.
#pragma once

#include "cpu/adamw/update.h"
#include "optim/math/sums.h"

// How many elements of a reduction take as long as one of the update.
enum { LIGHT_WORK = 4 };

// ---- The norm ----

INLINED float norm_of_span_as(Format format, const Chunk *tensor, int64_t first, float unscale) {
    int64_t end = smaller(first + SUM_SPAN, tensor->count);
    ALIGNED float strands[SUM_STRANDS] = {0};
    for (int64_t at = first; at < end; at += BLOCK_SIZE) {
        Block block = {NULL, tensor, at, (int)smaller(BLOCK_SIZE, end - at), NULL};
        Codes spare;
        Array g = block_source_as(&spare, format, &block, tensor->gradient.data);
        for (int i = 0; i < BLOCK_SIZE; i++) strands[i] += sum_term(array_load(g, i), unscale);
    }
    return sum_fold(strands);
}

static float norm_of_span(const Chunk *tensor, int64_t first, float unscale) {
    switch (tensor->gradient.format) {
    case FORMAT_FP32: return norm_of_span_as(FORMAT_FP32, tensor, first, unscale);
    case FORMAT_BF16: return norm_of_span_as(FORMAT_BF16, tensor, first, unscale);
    default: return norm_of_span_as(FORMAT_FP16, tensor, first, unscale);
    }
}

// Some of a tensor's spans, and their sums.
typedef struct {
    Chunk tensor;
    float unscale;
    int64_t first;
    float *sums;
} Spans;

static void sum_span(const void *context, int64_t i) {
    const Spans *spans = context;
    spans->sums[i] = norm_of_span(&spans->tensor, (spans->first + i) * SUM_SPAN, spans->unscale);
}

static double norm_of_tensor(Array gradient, int64_t count, float unscale) {
    float sums[8 * SUM_STRANDS];
    double strands[SUM_STRANDS] = {0};
    Spans spans = {{.count = count, .gradient = gradient}, unscale, .sums = sums};
    for (int64_t all = divide_up(count, SUM_SPAN); spans.first < all; spans.first += LENGTH(sums)) {
        int64_t some = smaller(LENGTH(sums), all - spans.first);
        team_for_if(count >= LIGHT_WORK * PARALLEL_ELEMENTS, some, sum_span, &spans);
        for (int64_t i = 0; i < some; i++) strands[i % SUM_STRANDS] += (double)sums[i];
    }
    return sum_fold_doubles(strands);
}

static void adamw_sum_squares(double *sums, const FlatGradient *gradients, int count,
                              float unscale) {
    for (int i = 0; i < count; i++)
        sums[i] = norm_of_tensor(gradients[i].array, gradients[i].count, unscale);
}

static void adamw_clip(Clip *clip, const double *sums, int count, float limit) {
    *clip = adamw_clip_of(sum_in_order(sums, count), limit);
}

// ---- The margins ----

// A band of rows by a span of columns, and its own margins: sums of g^2, or maxima of the new v.
typedef struct {
    ALIGNED float row[BAND_ROWS];
    float column[SUM_SPAN + BLOCK_SIZE]; // the padding of a short block may reach past the span
    int64_t first_row, rows, first_column, columns;
} Tile;

INLINED void gather_block(float *restrict strands, float *restrict columns, const Block *block,
                          Coefficients c) {
    const Chunk *chunk = block->chunk;
    ALIGNED float g[BLOCK_SIZE], spare[BLOCK_SIZE], v[BLOCK_SIZE];
    const float *gradient = block_load(g, block, chunk->gradient);
    if (c.l2 != 0.0F) {
        const float *w = block_load_master(spare, block);
        VECTORIZED
        for (int i = 0; i < BLOCK_SIZE; i++) g[i] = adamw_gradient(c, gradient[i], w[i]);
    } else {
        VECTORIZED
        for (int i = 0; i < BLOCK_SIZE; i++) g[i] = adamw_gradient(c, gradient[i], 0.0F);
    }
    if (chunk->recipe.v == ENCODING_FACTORED) {
        for (int i = 0; i < BLOCK_SIZE; i++) {
            strands[i] += g[i] * g[i];
            columns[i] += g[i] * g[i];
        }
        return;
    }
    if (chunk->recipe.v == ENCODING_4BIT_ROOT)
        block_decode_v_as(v, NULL, ENCODING_4BIT_ROOT, block, STATE_V);
    else
        block_decode_v_as(v, NULL, ENCODING_4BIT, block, STATE_V);
    for (int i = 0; i < BLOCK_SIZE; i++) {
        float new_v = adamw_second_moment(c, v[i], g[i] * g[i]);
        strands[i] = moment_larger(strands[i], new_v);
        columns[i] = moment_larger(columns[i], new_v);
    }
}

// A chunk of a 4-bit matrix may hold only a part of its first and last rows.
static void gather_tile(Tile *tile, const UpdateRule *rule, const Chunk *chunk) {
    Coefficients c = adamw_coefficients(rule, chunk);
    memset(tile->column, 0, (tile->columns + BLOCK_SIZE) * sizeof(float));
    int64_t start = tile->first_row * chunk->columns + tile->first_column - chunk->first;
    for (int64_t row = 0; row < tile->rows; row++, start += chunk->columns) {
        int64_t end = smaller(start + tile->columns, chunk->count);
        ALIGNED float strands[SUM_STRANDS] = {0};
        for (int64_t at = larger(start, 0); at < end; at += BLOCK_SIZE) {
            Block block = {rule, chunk, at, (int)smaller(BLOCK_SIZE, end - at), NULL};
            gather_block(strands, &tile->column[at - start], &block, c);
        }
        bool sums = chunk->recipe.v == ENCODING_FACTORED;
        tile->row[row] = sums ? sum_fold(strands) : block_largest_magnitude(strands);
    }
}

// Flushing the maximum gives the same result as flushing every element, with less work.
static void gather_merge(float *margin, const float *part, int64_t count, Encoding v) {
    for (int64_t i = 0; i < count; i++)
        margin[i] = v == ENCODING_FACTORED
                        ? margin[i] + part[i]
                        : moment_larger(margin[i], second_moment_margin(v, moment_flush(part[i])));
}

enum { TILES_AT_ONCE = 96 };

_Static_assert(sizeof(Tile[TILES_AT_ONCE]) <= CPU_SHARED_WORKSPACE_BYTES, "they fit the workspace");

// The tiles of a chunk, from number `first` on.
typedef struct {
    const UpdateRule *rule;
    const Chunk *chunk;
    int64_t first_row, end_row, spans, first;
} Tiles;

static void gather_nth_tile(const void *context, int64_t i) {
    const Tiles *all = context;
    Tile *tile = (Tile *)cpu_shared_workspace() + i;
    tile->first_row = all->first_row + (all->first + i) / all->spans * BAND_ROWS;
    tile->rows = smaller(BAND_ROWS, all->end_row - tile->first_row);
    tile->first_column = (all->first + i) % all->spans * SUM_SPAN;
    tile->columns = smaller(SUM_SPAN, all->chunk->columns - tile->first_column);
    gather_tile(tile, all->rule, all->chunk);
}

// Threads work on tiles side by side, which are then merged in order.
static void adamw_gather(const UpdateRule *rule, const Chunk *chunk) {
    if (adamw_skips_step(rule)) return;
    Margins margins = chunk->new_margins;
    Encoding v = chunk->recipe.v;
    Tiles all = {rule, chunk, .first_row = chunk->first / chunk->columns,
                 .end_row = divide_up(chunk->first + chunk->count, chunk->columns),
                 .spans = divide_up(chunk->columns, SUM_SPAN)};
    int64_t count = divide_up(all.end_row - all.first_row, BAND_ROWS) * all.spans;
    const Tile *tiles = cpu_shared_workspace();
    for (; all.first < count; all.first += TILES_AT_ONCE) {
        int64_t some = smaller(TILES_AT_ONCE, count - all.first);
        team_for_if(chunk->count >= LIGHT_WORK * PARALLEL_ELEMENTS, some, gather_nth_tile, &all);
        for (const Tile *tile = tiles; tile < tiles + some; tile++) {
            gather_merge(margins.row + tile->first_row, tile->row, tile->rows, v);
            gather_merge(margins.column + tile->first_column, tile->column, tile->columns, v);
        }
    }
}

static float conclude_mean(const float *values, int64_t count) {
    float sum = 0.0F;
    for (int64_t span = 0; span < count; span += SUM_SPAN) {
        float strands[SUM_STRANDS] = {0};
        for (int64_t i = span; i < smaller(span + SUM_SPAN, count); i++)
            strands[i % SUM_STRANDS] += values[i];
        sum += sum_fold(strands);
    }
    return sum / (float)count;
}

// The maxima of a 4-bit matrix are final as they were gathered.
static void adamw_conclude(const UpdateRule *rule, const Chunk *chunk) {
    if (adamw_skips_step(rule) || chunk->recipe.v != ENCODING_FACTORED) return;
    Coefficients c = adamw_coefficients(rule, chunk);
    Margins old = chunk->old_margins;
    Margins next = chunk->new_margins;
    for (int64_t i = 0; i < chunk->rows; i++)
        next.row[i] = factored_margin(c, old.row[i], next.row[i], chunk->columns);
    for (int64_t j = 0; j < chunk->columns; j++)
        next.column[j] = factored_margin(c, old.column[j], next.column[j], chunk->rows);
    *old.row_mean = conclude_mean(old.row, chunk->rows);
    *next.row_mean = conclude_mean(next.row, chunk->rows);
}

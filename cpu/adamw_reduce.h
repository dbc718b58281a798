// The CPU's reductions: the gradient's norm, and the margins of a matrix. optim/sums.h fixes the
// order of every addition here.
#pragma once

#include "cpu/adamw_update.h"
#include "optim/sums.h"

INLINED void norm_add_block(float *strands, Array gradient, int64_t at, float unscale, int count) {
    BLOCK_OF(float) g[BLOCK_SIZE];
    block_load(g, gradient, at, count);
    EACH(i, count) strands[i] += sum_term(g[i], unscale);
}

static float norm_of_span(Array gradient, int64_t count, float unscale) {
    BLOCK_OF(float) strands[SUM_STRANDS] = {0};
    int64_t at = 0;
    for (; at + BLOCK_SIZE <= count; at += BLOCK_SIZE)
        norm_add_block(strands, gradient, at, unscale, BLOCK_SIZE);
    norm_add_block(strands, gradient, at, unscale, (int)(count - at));
    return sum_fold(strands);
}

// A static schedule gives a strand to the same thread in every round, so rounds need no barrier.
static void adamw_sum_squares(double *sum, Array gradient, int64_t count, float unscale) {
    double strands[SUM_STRANDS] = {0};
    int64_t spans = divide_up(count, SUM_SPAN);
    int64_t used = smaller(spans, SUM_STRANDS);
#pragma omp parallel num_threads(cpu_thread_count()) if (count >= 4 * ADAMW_PARALLEL_ELEMENTS)
    for (int64_t round = 0; round < spans; round += SUM_STRANDS) {
#pragma omp for schedule(static) nowait
        for (int64_t strand = 0; strand < used; strand++) {
            int64_t at = (round + strand) * SUM_SPAN;
            if (at >= count) continue;
            int64_t length = smaller(SUM_SPAN, count - at);
            strands[strand] += (double)norm_of_span(array_from(gradient, at), length, unscale);
        }
    }
    *sum = sum_fold_doubles(strands);
}

static void adamw_clip(Clip *clip, const double *sums, int count, float limit) {
    *clip = rule_clip(sum_in_order(sums, count), limit);
}

// A band of rows by a span of columns, and its own margins: sums of g^2, or maxima of the new v.
typedef struct {
    BLOCK_OF(float) row[BAND_ROWS];
    float column[SUM_SPAN];
    int64_t first_row, rows, first_column, columns;
} Tile;

INLINED void gather_block(float *strands, float *columns, Coefficients c, const Chunk *chunk,
                          int64_t at, int count) {
    BLOCK_OF(float) g[BLOCK_SIZE], w[BLOCK_SIZE], v[BLOCK_SIZE];
    block_load(g, chunk->gradient, at, count);
    if (c.l2 != 0.0F) {
        block_load_master(w, chunk, at, count);
        EACH(i, count) g[i] = rule_gradient(c, g[i], w[i]);
    } else {
        EACH(i, count) g[i] = rule_gradient(c, g[i], 0.0F);
    }
    if (chunk->recipe.v == ENCODING_FACTORED) {
        EACH(i, count) {
            strands[i] += g[i] * g[i];
            columns[i] += g[i] * g[i];
        }
        return;
    }
    block_load_v_as(v, ENCODING_4BIT, chunk, STATE_V, at, count);
    EACH(i, count) {
        float new_v = moment_flush(rule_second_moment(c, v[i], g[i] * g[i]));
        strands[i] = moment_larger(strands[i], new_v);
        columns[i] = moment_larger(columns[i], new_v);
    }
}

// A chunk of a 4-bit matrix may hold only a part of its first and last rows.
static void gather_tile(Tile *tile, Coefficients c, const Chunk *chunk) {
    block_fill(tile->column, 0.0F, (int)tile->columns);
    for (int64_t row = 0; row < tile->rows; row++) {
        int64_t start =
            (tile->first_row + row) * chunk->columns + tile->first_column - chunk->first;
        int64_t end = smaller(start + tile->columns, chunk->count);
        BLOCK_OF(float) strands[SUM_STRANDS] = {0};
        int64_t at = larger(start, 0);
        for (; at + BLOCK_SIZE <= end; at += BLOCK_SIZE)
            gather_block(strands, &tile->column[at - start], c, chunk, at, BLOCK_SIZE);
        if (at < end)
            gather_block(strands, &tile->column[at - start], c, chunk, at, (int)(end - at));
        tile->row[row] = chunk->recipe.v == ENCODING_FACTORED
                             ? sum_fold(strands)
                             : block_largest_magnitude(strands, SUM_STRANDS);
    }
}

static void gather_merge(float *margin, const float *part, int64_t count, Encoding encoding) {
    if (encoding == ENCODING_FACTORED) {
        EACH(i, (int)count) margin[i] += part[i];
    } else {
        EACH(i, (int)count) margin[i] = moment_larger(margin[i], part[i]);
    }
}

// Threads work on tiles side by side, and merge them in order.
static void adamw_gather(const UpdateRule *rule, const Chunk *chunk) {
    if (rule_skips_step(rule)) return;
    Coefficients c = rule_coefficients(rule, chunk);
    int64_t first_row = chunk->first / chunk->columns;
    int64_t end_row = divide_up(chunk->first + chunk->count, chunk->columns);
    int64_t spans = divide_up(chunk->columns, SUM_SPAN);
    int64_t tiles = divide_up(end_row - first_row, BAND_ROWS) * spans;
#pragma omp parallel for ordered schedule(static, 1)                                               \
    num_threads(cpu_thread_count()) if (tiles > 1 && chunk->count >= ADAMW_PARALLEL_ELEMENTS)
    for (int64_t number = 0; number < tiles; number++) {
        Tile tile;
        tile.first_row = first_row + number / spans * BAND_ROWS;
        tile.rows = smaller(BAND_ROWS, end_row - tile.first_row);
        tile.first_column = number % spans * SUM_SPAN;
        tile.columns = smaller(SUM_SPAN, chunk->columns - tile.first_column);
        gather_tile(&tile, c, chunk);
#pragma omp ordered
        {
            Margins margins = chunk->new_margins;
            gather_merge(margins.row + tile.first_row, tile.row, tile.rows, chunk->recipe.v);
            gather_merge(margins.column + tile.first_column, tile.column, tile.columns,
                         chunk->recipe.v);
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
    Margins old = chunk->old_margins;
    Margins next = chunk->new_margins;
    if (rule_skips_step(rule)) {
        memcpy(next.row, old.row, (size_t)chunk->rows * sizeof(float));
        memcpy(next.column, old.column, (size_t)chunk->columns * sizeof(float));
    } else if (chunk->recipe.v == ENCODING_FACTORED) {
        Coefficients c = rule_coefficients(rule, chunk);
        for (int64_t i = 0; i < chunk->rows; i++)
            next.row[i] = factored_margin(c, old.row[i], next.row[i], chunk->columns);
        for (int64_t j = 0; j < chunk->columns; j++)
            next.column[j] = factored_margin(c, old.column[j], next.column[j], chunk->rows);
        *chunk->row_mean = conclude_mean(next.row, chunk->rows);
    }
}

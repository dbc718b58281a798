// A matmul of only a few rows, as in sampling. Its time goes into reading b, so it packs nothing
// and reads b once, in the order of memory.
#pragma once

#include "cpu/fast_epilogue.h"
#include "cpu/fast_threads.h"
#include "cpu/fast_tile.h"

enum {
    MATVEC_ROWS = 4,       // the most rows that come this way
    MATVEC_COLUMNS = 2048, // the most columns in a task
    MATVEC_STREAMS = 8,    // stored rows of b that are read side by side
};

// The dot products of a with `streams` rows of b. `streams` is a constant wherever this is inlined.
SHARED void matvec_dots(float *sums, const float *a, Array b, int64_t stride, int64_t k,
                        int streams) {
    Vector dots[MATVEC_STREAMS];
    UNROLLED for (int i = 0; i < streams; i++) dots[i] = vector_of(0);
    int64_t at = 0;
    for (; at + LANES <= k; at += LANES) {
        UNROLLED for (int i = 0; i < streams; i++) {
            prefetch_to_l2(array_from(b, (i + streams) * stride + at).data);
            dots[i] =
                vector_fma(vector_load(a + at), vector_load_array(b, i * stride + at), dots[i]);
        }
    }
    UNROLLED for (int i = 0; i < streams; i++) sums[i] = vector_sum(dots[i]);
    for (int i = 0; at < k && i < streams; i++)
        sums[i] +=
            vector_sum(vector_read(a, at, k) * vector_read_end(array_from(b, i * stride), at, k));
}

// Adds `streams` rows of b, each scaled by its element of a, to the sums.
SHARED void matvec_add_rows(float *sums, const float *a, Array b, int64_t stride, int64_t columns,
                            int streams) {
    int64_t at = 0;
    for (; at + LANES <= columns; at += LANES) {
        Vector sum = vector_load(sums + at);
        UNROLLED for (int i = 0; i < streams; i++) {
            prefetch_to_l2(array_from(b, (i + streams) * stride + at).data);
            sum = vector_fma(vector_of(a[i]), vector_load_array(b, i * stride + at), sum);
        }
        vector_store(sums + at, sum);
    }
    for (int i = 0; at < columns && i < streams; i++) {
        Vector end = vector_read_end(array_from(b, i * stride), at, columns);
        vector_store(sums + at, vector_fma(vector_of(a[i]), end, vector_load(sums + at)));
    }
}

// sums += a b for one row of a, or sums = a b^T if `dots`. b is [stored_rows, stored_columns].
static void matvec_multiply(float *sums, const float *a, Array b, int64_t stride, bool dots,
                            int64_t stored_rows, int64_t stored_columns) {
    for (int64_t at = 0; at < stored_rows;) {
        bool several = at + MATVEC_STREAMS <= stored_rows;
        Array rows = array_from(b, at * stride);
        if (dots && several)
            matvec_dots(sums + at, a, rows, stride, stored_columns, MATVEC_STREAMS);
        else if (dots)
            matvec_dots(sums + at, a, rows, stride, stored_columns, 1);
        else if (several)
            matvec_add_rows(sums, a + at, rows, stride, stored_columns, MATVEC_STREAMS);
        else
            matvec_add_rows(sums, a + at, rows, stride, stored_columns, 1);
        at += several ? MATVEC_STREAMS : 1;
    }
}

// Takes b's stored rows a few at a time, to every row of a while they are in the cache.
static void matvec_sum(float *sums, const Matmul *op, int64_t first_column, int64_t columns) {
    bool dots = op->layout == MATMUL_A_BT;
    int64_t stored_rows = dots ? columns : op->k;
    Array corner = array_from(op->b, dots ? first_column * op->b_stride : first_column);
    for (int64_t row = 0; row < op->m; row++)
        memset(sums + row * MATVEC_COLUMNS, 0, round_up(columns, LANES) * sizeof(float));
    for (int64_t at = 0; at < stored_rows; at += MATVEC_STREAMS) {
        for (int64_t row = 0; row < op->m; row++) {
            const float *a = (const float *)op->a.data + row * op->a_stride;
            matvec_multiply(sums + row * MATVEC_COLUMNS + (dots ? at : 0), a + (dots ? 0 : at),
                            array_from(corner, at * op->b_stride), op->b_stride, dots,
                            smaller(MATVEC_STREAMS, stored_rows - at), dots ? op->k : columns);
        }
    }
}

static void matvec_task(const Matmul *op, int64_t first_column, int64_t columns) {
    float *sums = cpu_thread_workspace(); // [m, MATVEC_COLUMNS]
    matvec_sum(sums, op, first_column, columns);
    for (int64_t row = 0; row < op->m; row++) {
        float *z = sums + row * MATVEC_COLUMNS;
        if (op->bias.data) span_add(z, array_from(op->bias, first_column), columns);
        for (int64_t at = 0; at < columns; at += SPAN)
            epilogue_finish(op, row, first_column + at, z + at, smaller(SPAN, columns - at));
    }
}

static void fast_matvec(const Matmul *op) {
    int threads = threads_for(op->n * op->k);
    int64_t tasks = round_up(divide_up(op->n, MATVEC_COLUMNS), threads);
    int64_t columns = round_up(divide_up(op->n, tasks), TILE_COLUMNS);
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t first = 0; first < op->n; first += columns)
        matvec_task(op, first, smaller(columns, op->n - first));
}

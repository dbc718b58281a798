// A matmul of only a few rows, as in sampling. Its time goes into reading b, so it packs nothing
// and reads b once, in the order of memory.
//
// Memory is fastest when each thread reads one unbroken run of it, so a task is a slab of b's
// stored rows. Under MATMUL_A_B, that cuts the sum over k: the slabs' depth then depends on k
// alone, and their partial sums are added in order, so the thread count changes no bit.
#pragma once

#include "cpu/fast/matmul/epilogue.h"
#include "cpu/fast/matmul/prefetch.h"
#include "cpu/fast/matmul/tasks.h"
#include "cpu/fast/threads.h"

enum {
    MATVEC_COLUMNS = 16384, // the most columns at a time
    MATVEC_SLABS = 16,      // the most parts of a sum
    MATVEC_DEPTH = 64,      // the fewest terms in a part
    MATVEC_STREAMS = 8,     // stored rows of b that are read side by side
};

_Static_assert(sizeof(float[MATVEC_SLABS][MATVEC_ROWS][MATVEC_COLUMNS]) <=
                   CPU_SHARED_WORKSPACE_BYTES,
               "the partial sums fit the workspace");

// The dot products of a with `streams` rows of b. `streams` is a constant wherever this is inlined.
//
// A row can be shorter than a page, which is too short for the processor's own prefetcher. So the
// rows that come next are requested here, in the order of memory and as fast as these are read.
SHARED void matvec_dots(float *sums, const float *a, Array b, int64_t stride, int64_t k,
                        int streams) {
    Vector dots[MATVEC_STREAMS];
    UNROLLED for (int i = 0; i < streams; i++) dots[i] = vector_of(0);
    int64_t at = 0;
    for (; at + LANES <= k; at += LANES) {
        Array next = array_from(b, streams * (stride + at));
        UNROLLED for (int64_t i = 0; i < streams; i++) {
            prefetch_to_l2(array_from(next, i * LANES).data);
            Vector row = vector_load_array(b, i * stride + at);
            dots[i] = vector_fma(vector_load(a + at), row, dots[i]);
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
    Vector scales[MATVEC_STREAMS];
    UNROLLED for (int i = 0; i < streams; i++) scales[i] = vector_of(a[i]);
    int64_t at = 0;
    for (; at + LANES <= columns; at += LANES) {
        Vector sum = vector_load(sums + at);
        UNROLLED for (int i = 0; i < streams; i++) {
            sum = vector_fma(scales[i], vector_load_array(b, i * stride + at), sum);
        }
        vector_store(sums + at, sum);
    }
    for (int i = 0; at < columns && i < streams; i++) {
        Vector end = vector_read_end(array_from(b, i * stride), at, columns);
        vector_store(sums + at, vector_fma(vector_of(a[i]), end, vector_load(sums + at)));
    }
}

SHARED void matvec_through(float *sums, const float *a, Array b, int64_t stride, bool dots,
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

// sums += a b for one row of a, or sums = a b^T if `dots`. b is [rows, columns] as it is stored.
// Each format gets its own loops: the shorter they are, the more loads are in flight.
static void matvec_multiply(float *sums, const float *a, Array b, int64_t stride, bool dots,
                            int64_t rows, int64_t columns) {
    if (b.format == FORMAT_FP32)
        matvec_through(sums, a, (Array){b.data, FORMAT_FP32}, stride, dots, rows, columns);
    else if (b.format == FORMAT_BF16)
        matvec_through(sums, a, (Array){b.data, FORMAT_BF16}, stride, dots, rows, columns);
    else
        matvec_through(sums, a, (Array){b.data, FORMAT_FP16}, stride, dots, rows, columns);
}

// Some columns of a product, and their partial sums.
typedef struct {
    const Matmul *op;
    Range columns;
    int64_t slabs, parts; // of the sum, and of the columns
    float *sums;          // [slabs, m, stride]
    int64_t stride;
} Matvec;

// Takes b's stored rows a few at a time, and multiplies every row of a by them while they are in
// the cache.
static void matvec_sum(const void *context, int64_t task) {
    const Matvec *product = context;
    int64_t slab = task / product->parts;
    Range part = range_part(product->columns.count, LANES, task % product->parts, product->parts);
    if (part.count <= 0) return;
    const Matmul *op = product->op;
    bool dots = op->layout == MATMUL_A_BT;
    Range depth = range_part(op->k, MATVEC_STREAMS, slab, product->slabs);
    Range columns = {product->columns.first + part.first, part.count};
    Range down = dots ? columns : depth, across = dots ? depth : columns; // in b, as it is stored
    float *sums = product->sums + slab * op->m * product->stride + part.first;
    for (int64_t row = 0; row < op->m; row++)
        memset(sums + row * product->stride, 0, round_up(part.count, LANES) * sizeof(float));
    for (int64_t at = 0; at < down.count; at += MATVEC_STREAMS) {
        Array b = array_from(op->b, (down.first + at) * op->b_stride + across.first);
        for (int64_t row = 0; row < op->m; row++) {
            const float *a = (const float *)op->a.data + row * op->a_stride + depth.first;
            matvec_multiply(sums + row * product->stride + (dots ? at : 0), a + (dots ? 0 : at), b,
                            op->b_stride, dots, smaller(MATVEC_STREAMS, down.count - at),
                            across.count);
        }
    }
}

// Adds up the slabs for a span of one row.
static void matvec_finish(const void *context, int64_t task) {
    const Matvec *product = context;
    int64_t spans = divide_up(product->columns.count, SPAN);
    int64_t row = task / spans, first = task % spans * SPAN;
    const Matmul *op = product->op;
    int64_t column = product->columns.first + first;
    int64_t count = smaller(SPAN, product->columns.count - first);
    float *z = product->sums + row * product->stride + first;
    for (int64_t slab = 1; slab < product->slabs; slab++)
        span_add(z, array_of_floats(z + slab * op->m * product->stride), count);
    if (op->bias.data) span_add(z, array_from(op->bias, column), count);
    epilogue_finish(op, row, column, z, count);
}

static void matvec_columns(const Matmul *op, Range columns) {
    int64_t slabs = op->layout == MATMUL_A_BT ? 1 : divide_up(op->k, MATVEC_DEPTH);
    Matvec product = {op, columns, .slabs = smaller(slabs, MATVEC_SLABS),
                      .sums = cpu_shared_workspace(), .stride = round_up(columns.count, LANES)};
    int64_t elements = columns.count * op->k;
    product.parts = larger(1, threads_for(elements) / product.slabs); // if slabs are too few
    share_out(product.slabs * product.parts, matvec_sum, &product, elements);
    share_out(op->m * divide_up(columns.count, SPAN), matvec_finish, &product, elements);
}

static void fast_matvec(const Matmul *op) {
    for (int64_t first = 0; first < op->n; first += MATVEC_COLUMNS)
        matvec_columns(op, (Range){first, smaller(MATVEC_COLUMNS, op->n - first)});
}

// The register tile under every product (Goto and van de Geijn, "Anatomy of High-Performance Matrix
// Multiplication", 2008).
//
// A tile keeps TILE_ROWS x TILE_COLUMNS sums in registers. Each step along the depth loads a row of
// b as vectors, broadcasts a column of a, and does one FMA for each register of sums. A strip is a
// row of tiles. Only b must be packed: a is read one float at a time, so any layout will do.
//
// In a bf16 product, each float of a and b is really a pair of bf16 (pairs.h), and a step adds two
// terms to each sum.
#pragma once

#include "cpu/fast/math.h"
#include "cpu/fast/matmul/prefetch.h"

enum { TILE_COLUMNS = TILE_VECTORS * LANES };

// Element (row, step) is data[row * row_stride + step * step_stride].
typedef struct {
    const float *data;
    int64_t row_stride, step_stride;
} Strided;

// b as [panels, depth, TILE_COLUMNS]. Its rows are padded with zeros to whole vectors.
typedef struct {
    const float *data;
    int64_t panel_stride;
} Panels;

// An optional matrix that is added to a product. A stride of 0 repeats one row.
typedef struct {
    const float *data;
    int64_t stride;
} Term;

// out = a b + terms[0] + terms[1], added in that order. A term may be out itself.
typedef struct {
    float *out; // [rows, columns]
    int64_t out_stride;
    Strided a; // [rows, depth], with at most TILE_ROWS rows
    Panels b;  // [depth, columns]
    Term terms[2];
    int64_t rows, columns, depth;
    PrefetchQueue *prefetch; // optional
    bool has_pairs;
} Strip;

typedef Vector TileSums[TILE_ROWS][TILE_VECTORS];

SHARED void tile_step(TileSums sums, const float *const a[TILE_ROWS], int64_t a_at, const float *b,
                      int vectors, bool has_pairs) {
    Vector b_row[TILE_VECTORS];
    UNROLLED for (int64_t v = 0; v < TILE_VECTORS; v++) {
        b_row[v] = v < vectors ? vector_load(b + v * LANES) : vector_of(0);
    }
    UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        Vector element = vector_of(a[row][a_at]);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            if (v >= vectors) continue;
            sums[row][v] = has_pairs ? pairs_dot(element, b_row[v], sums[row][v])
                                     : vector_fma(element, b_row[v], sums[row][v]);
        }
    }
}

// The sums that a short strip drops take its last row again, so nothing past it is read.
SHARED void tile_add(TileSums sums, Term term, int64_t column, int64_t rows, int vectors) {
    if (!term.data) return;
    const float *from = term.data + column;
    UNROLLED for (int row = 0; row < TILE_ROWS; row++, from += row < rows ? term.stride : 0) {
        UNROLLED for (int64_t v = 0; v < TILE_VECTORS; v++) {
            if (v < vectors) sums[row][v] += vector_load(from + v * LANES);
        }
    }
}

SHARED void tile_store(TileSums sums, const Strip *strip, int64_t column, int vectors) {
    tile_add(sums, strip->terms[0], column, strip->rows, vectors);
    tile_add(sums, strip->terms[1], column, strip->rows, vectors);
    float *to = strip->out + column;
    UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        if (row >= strip->rows) return;
        UNROLLED for (int64_t v = 0; v < TILE_VECTORS; v++) {
            if (v < vectors) vector_store(to + row * strip->out_stride + v * LANES, sums[row][v]);
        }
    }
}

// The tile at `column`. The last three arguments are constants wherever this is inlined.
// `known_stride` is a's step_stride, or 0. With it, two steps at a time share their addressing.
SHARED void tile_multiply_fixed(const Strip *strip, int64_t column, int vectors, bool has_pairs,
                                int64_t known_stride) {
    TileSums sums;
    const float *a[TILE_ROWS]; // a short strip repeats its last row, and drops the copies
    UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        a[row] = strip->a.data + smaller(row, strip->rows - 1) * strip->a.row_stride;
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[row][v] = vector_of(0);
    }
    int64_t a_at = 0;
    const float *b = strip->b.data + column / TILE_COLUMNS * strip->b.panel_stride;
    const float *b_end = b + strip->depth * TILE_COLUMNS;

    int64_t stride = known_stride ? known_stride : strip->a.step_stride;
    int64_t steps = known_stride ? 2 : 1;

    int64_t turns = strip->depth / STEPS_PER_PIECE, pieces = 0;
    const char *const *piece = prefetch_take(&pieces, strip->prefetch, turns);
    for (int64_t turn = 0; turn < turns; turn++) {
        if (turn < pieces) prefetch_piece(piece[turn]);
#pragma GCC unroll 1
        for (int64_t left = STEPS_PER_PIECE; left > 0; left -= steps) {
            tile_step(sums, a, a_at, b, vectors, has_pairs);
            if (steps == 2) tile_step(sums, a, a_at + stride, b + TILE_COLUMNS, vectors, has_pairs);
            b += steps * TILE_COLUMNS, a_at += steps * stride;
        }
    }
    for (; b < b_end; b += TILE_COLUMNS, a_at += stride)
        tile_step(sums, a, a_at, b, vectors, has_pairs);
    tile_store(sums, strip, column, vectors);
}

// The compiler makes a copy of the tile for each width, and of the widest for both layouts of a.
SHARED void tile_choose(const Strip *strip, int64_t column, int64_t vectors, bool has_pairs) {
    if (vectors == TILE_VECTORS && strip->a.step_stride == 1)
        tile_multiply_fixed(strip, column, TILE_VECTORS, has_pairs, 1);
    else if (vectors == TILE_VECTORS && strip->a.step_stride == TILE_ROWS)
        tile_multiply_fixed(strip, column, TILE_VECTORS, has_pairs, TILE_ROWS);
    else
        UNROLLED for (int fixed = 1; fixed <= TILE_VECTORS; fixed++) {
            if (vectors == fixed) tile_multiply_fixed(strip, column, fixed, has_pairs, 0);
        }
}

static __attribute__((noinline)) void tile_multiply(const Strip *strip, int64_t column,
                                                    int64_t vectors) {
    if (strip->has_pairs)
        tile_choose(strip, column, vectors, true);
    else
        tile_choose(strip, column, vectors, false);
}

// A last tile that ends inside a vector is computed aside, and copied to its place.
static void tile_multiply_ragged(const Strip *strip, int64_t column) {
    float sums[TILE_ROWS][TILE_COLUMNS];
    int64_t columns = strip->columns - column;
    Strip aside = *strip;
    aside.out = sums[0];
    aside.out_stride = TILE_COLUMNS;
    aside.b.data += column / TILE_COLUMNS * strip->b.panel_stride;
    aside.terms[0].data = aside.terms[1].data = NULL;
    tile_multiply(&aside, 0, divide_up(columns, LANES));
    for (int64_t row = 0; row < strip->rows; row++) {
        for (int i = 0; i < LENGTH(strip->terms); i++) {
            Term term = strip->terms[i];
            if (!term.data) continue;
            span_add(sums[row], array_of_floats(term.data + row * term.stride + column), columns);
        }
        memcpy(strip->out + row * strip->out_stride + column, sums[row], columns * sizeof(float));
    }
}

static void strip_multiply(const Strip *strip) {
    for (int64_t column = 0; column < strip->columns; column += TILE_COLUMNS) {
        int64_t columns = smaller(TILE_COLUMNS, strip->columns - column);
        if (columns % LANES == 0)
            tile_multiply(strip, column, columns / LANES);
        else
            tile_multiply_ragged(strip, column);
    }
}

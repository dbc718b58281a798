// Packing for a product in bf16. Two neighbours along k are rounded and share a float's 32 bits, so
// the tile sees a product of half the depth. An odd k is padded with a zero.
#pragma once

#include "cpu/fast/matmul/pack.h"

enum { PAIR_DEPTH = 320 }; // the most pairs in a block of k

// The `count` elements of a row that runs along k, padded to a whole vector.
SHARED void row_pair_along(float *to, Array row, int64_t count) {
    const int64_t both = 2 * LANES;
    int64_t at = 0;
    if (row.format == FORMAT_BF16)
        for (; at + both <= count; at += both)
            memcpy(to + at / 2, array_from(row, at).data, sizeof(Vector));
    for (; at + both <= count; at += both)
        vector_store(to + at / 2,
                     pairs_along(vector_load_array(row, at), vector_load_array(row, at + LANES)));
    if (at < count)
        vector_store(to + at / 2, pairs_along(vector_read_array(row, at, count),
                                              vector_read_array(row, at + LANES, count)));
}

// A vector from `column` on, out of the pair of stored rows from `row` on.
SHARED Vector region_pair_across(Region region, int64_t row, int64_t column) {
    Array earlier = array_from(region.corner, row * region.stride);
    Array later = array_from(earlier, region.stride);
    if (row + 1 == region.rows || column + LANES > region.columns)
        return pairs_across(
            vector_read_array(earlier, column, region.columns),
            vector_read_array(later, column, row + 1 < region.rows ? region.columns : 0));
    if (earlier.format != FORMAT_BF16)
        return pairs_across(vector_load_array(earlier, column), vector_load_array(later, column));
    return (Vector)(words_load_halves(array_from(earlier, column).data) |
                    words_load_halves(array_from(later, column).data) << 16);
}

// b [k, columns]
static Panels panels_pair(float *packed, Region b) {
    int64_t depth = divide_up(b.rows, 2);
    for (int64_t step = 0; step < depth; step++) {
        for (int i = 0; i < 2; i++) prefetch_row(b, 2 * (step + PREFETCH_ROWS) + i);
        for (int64_t panel = 0; panel < b.columns; panel += TILE_COLUMNS) {
            float *to = packed + panel * depth + step * TILE_COLUMNS;
            UNROLLED for (int at = 0; at < TILE_COLUMNS; at += LANES) {
                if (panel + at < b.columns)
                    vector_store(to + at, region_pair_across(b, 2 * step, panel + at));
            }
        }
    }
    return (Panels){packed, depth * TILE_COLUMNS};
}

// Stored rows that run along k, as [rows, PAIR_DEPTH].
static Strided rows_pair(float *packed, Region region) {
    for (int64_t row = 0; row < region.rows; row++)
        row_pair_along(packed + row * PAIR_DEPTH, array_from(region.corner, row * region.stride),
                       region.columns);
    return (Strided){packed, PAIR_DEPTH, 1};
}

// b [columns, k], a vector's worth of columns at a time: they are paired, and then transposed.
static Panels panels_pair_transposed(float *packed, Region b) {
    _Alignas(Vector) float paired[LANES * PAIR_DEPTH];
    int64_t depth = divide_up(b.columns, 2);
    for (int64_t column = 0; column < b.rows; column += LANES) {
        Range some = {column, smaller(LANES, b.rows - column)};
        rows_pair(paired, region_of(b.corner, b.stride, some, (Range){0, b.columns}));
        int64_t inside = column % TILE_COLUMNS;
        panels_pack_transposed(packed + (column - inside) * depth + inside, array_of_floats(paired),
                               PAIR_DEPTH, depth, some.count);
    }
    return (Panels){packed, depth * TILE_COLUMNS};
}

// a [k, rows], as strips_pack would leave it.
static void strips_pair(float *packed, Region a) {
    enum { STRIDE = TASK_ROWS + LANES };
    _Alignas(Vector) float paired[STRIP_GROUP * STRIDE];
    int64_t depth = divide_up(a.rows, 2);
    for (int64_t first = 0; first < depth; first += STRIP_GROUP) {
        int64_t steps = smaller(STRIP_GROUP, depth - first);
        for (int i = 0; i < 2 * STRIP_GROUP; i++) prefetch_row(a, 2 * (first + PREFETCH_ROWS) + i);
        for (int64_t step = 0; step < steps; step++)
            for (int64_t row = 0; row < a.columns; row += LANES)
                vector_store(paired + step * STRIDE + row,
                             region_pair_across(a, 2 * (first + step), row));
        strips_pack_group(packed + first * TILE_ROWS, depth,
                          (Region){array_of_floats(paired), STRIDE, steps, a.columns});
    }
}

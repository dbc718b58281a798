// Packing: copies of a and b in the order in which a tile reads them. It also widens 16-bit numbers
// and transposes, so one tile serves every format and layout.
#pragma once

#include "cpu/fast/matmul/tasks.h"
#include "cpu/fast/matmul/tile.h"

enum { TASK_ROWS = TASK_STRIPS * TILE_ROWS }; // at most

// Packs b [depth, columns], widening it to fp32.
static Panels panels_pack(float *packed, Array b, int64_t stride, int64_t depth, int64_t columns) {
    for (int64_t step = 0; step < depth; step++) {
        Array row = array_from(b, step * stride);
        prefetch_row((Region){b, stride, depth, columns}, step + PREFETCH_ROWS);
        for (int64_t panel = 0; panel < columns; panel += TILE_COLUMNS) {
            float *to = packed + panel * depth + step * TILE_COLUMNS;
            UNROLLED for (int at = 0; at < TILE_COLUMNS; at += LANES) {
                if (panel + at < columns)
                    vector_store(to + at, vector_read_array(row, panel + at, columns));
            }
        }
    }
    return (Panels){packed, depth * TILE_COLUMNS};
}

// Transposes LANES x LANES elements in registers.
SHARED void square_pack(float *to, Array b, int64_t stride) {
    Vector square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = vector_load_array(b, i * stride);
    vector_transpose(square);
    UNROLLED for (int64_t i = 0; i < LANES; i++) vector_store(to + i * TILE_COLUMNS, square[i]);
}

// A square that the edge of b cuts short.
static void square_pack_ragged(float *to, Array b, int64_t stride, int64_t steps, int64_t columns) {
    for (int64_t step = 0; step < steps; step++) {
        vector_store(to + step * TILE_COLUMNS, vector_of(0));
        for (int64_t i = 0; i < columns; i++)
            to[step * TILE_COLUMNS + i] = array_load(b, i * stride + step);
    }
}

// Packs the transpose of b [columns, depth], widening it to fp32.
static Panels panels_pack_transposed(float *packed, Array b, int64_t stride, int64_t depth,
                                     int64_t columns) {
    for (int64_t column = 0; column < columns; column += LANES) {
        int64_t inside = column % TILE_COLUMNS;
        for (int64_t step = 0; step < depth; step += LANES) {
            float *to = packed + (column - inside) * depth + step * TILE_COLUMNS + inside;
            Array from = array_from(b, column * stride + step);
            if (step + LANES <= depth && column + LANES <= columns)
                square_pack(to, from, stride);
            else
                square_pack_ragged(to, from, stride, smaller(LANES, depth - step),
                                   smaller(LANES, columns - column));
        }
    }
    return (Panels){packed, depth * TILE_COLUMNS};
}

SHARED void strip_copy(float *to, const float *from, int64_t stride, int64_t steps, int64_t rows) {
    for (int64_t step = 0; step < steps; step++)
        memcpy(to + step * TILE_ROWS, from + step * stride, rows * sizeof(float));
}

enum { STRIP_GROUP = 8 }; // steps that are copied together, to fill whole lines of each strip

// Up to STRIP_GROUP steps of a, into strips that are `depth` steps apart.
SHARED void strips_pack_group(float *packed, int64_t depth, Region a) {
    for (int64_t row = 0; row < a.columns; row += TILE_ROWS) {
        float *to = packed + row * depth;
        const float *from = (const float *)a.corner.data + row;
        int64_t rows = smaller(TILE_ROWS, a.columns - row);
        if (a.rows == STRIP_GROUP && rows == TILE_ROWS)
            strip_copy(to, from, a.stride, STRIP_GROUP, TILE_ROWS); // constants, so plain moves
        else
            strip_copy(to, from, a.stride, a.rows, rows);
    }
}

// Packs a [depth, rows] as [strips, depth, TILE_ROWS]. Read in place, each step would be in a cache
// line of its own, in only a few cache sets.
static void strips_pack(float *packed, Region a) {
    for (int64_t first = 0; first < a.rows; first += STRIP_GROUP) {
        Range steps = {first, smaller(STRIP_GROUP, a.rows - first)};
        for (int i = 0; i < STRIP_GROUP; i++) prefetch_row(a, first + i + PREFETCH_ROWS);
        strips_pack_group(packed + first * TILE_ROWS, a.rows,
                          region_of(a.corner, a.stride, steps, (Range){0, a.columns}));
    }
}

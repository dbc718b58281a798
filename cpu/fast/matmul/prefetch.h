// Memory that will soon be needed. The tiles ask for it a piece at a time, between their FMAs, so
// that it arrives while they compute; asked for all at once, it would stall them.
#pragma once

#include "cpu/fast/threads.h"
#include "cpu/fast/vector.h"

// A rectangle of a matrix, as it is stored.
typedef struct {
    Array corner;
    int64_t stride, rows, columns;
} Region;

SHARED Region region_of(Array matrix, int64_t stride, Range rows, Range columns) {
    Array corner = array_from(matrix, rows.first * stride + columns.first);
    return (Region){corner, stride, rows.count, columns.count};
}

enum { CACHE_LINE = 64 };
enum { PREFETCH_PIECE = TILE_VECTORS * CACHE_LINE, PREFETCH_CAPACITY = 256, STEPS_PER_PIECE = 8 };

typedef struct {
    int count, next;
    const char *pieces[PREFETCH_CAPACITY];
} PrefetchQueue;

// Queues `rows` x `columns` elements from `corner`, as far as there is room.
SHARED void prefetch_add(PrefetchQueue *queue, Array corner, int64_t stride, int64_t rows,
                         int64_t columns) {
    if (!corner.data) return;
    int count = queue->count;
    int64_t bytes = format_bytes(corner.format);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t at = 0; at < columns * bytes && count < PREFETCH_CAPACITY;
             at += PREFETCH_PIECE)
            queue->pieces[count++] = (const char *)corner.data + row * stride * bytes + at;
    queue->count = count;
}

// Takes up to `most` pieces off a queue, which may be absent.
SHARED const char *const *prefetch_take(int64_t *taken, PrefetchQueue *queue, int64_t most) {
    if (!queue) return NULL;
    *taken = smaller(most, queue->count - queue->next);
    queue->next += (int)*taken;
    return queue->pieces + queue->next - *taken;
}

SHARED void prefetch_to_l2(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

SHARED void prefetch_piece(const char *piece) {
    UNROLLED for (int at = 0; at < PREFETCH_PIECE; at += CACHE_LINE) prefetch_to_l2(piece + at);
}

enum { PREFETCH_ROWS = 8 };

// Asks at once for a row that packing will reach PREFETCH_ROWS from now. No tile has asked for the
// first block of a product, and the processor does not follow a stride of pages.
SHARED void prefetch_row(Region region, int64_t row) {
    if (row >= region.rows) return;
    const char *first = array_from(region.corner, row * region.stride).data;
    for (int64_t at = 0; at < region.columns * format_bytes(region.corner.format); at += CACHE_LINE)
        prefetch_to_l2(first + at);
}

SHARED void prefetch_region(PrefetchQueue *queue, Region region) {
    prefetch_add(queue, region.corner, region.stride, region.rows, region.columns);
}

// Takes the first `rows` rows off a region, and queues them.
SHARED void prefetch_some(PrefetchQueue *queue, Region *region, int64_t rows) {
    rows = smaller(rows, region->rows);
    prefetch_add(queue, region->corner, region->stride, rows, region->columns);
    region->rows -= rows;
    if (region->rows) region->corner = array_from(region->corner, rows * region->stride);
}

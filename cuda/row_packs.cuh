// A grid in which each thread owns one pack of one row of a matrix.
#pragma once

#include "cuda/elements.cuh"

constexpr int ROW_PACK_THREADS = 128;

struct RowPack {
    int64_t row, column, available;
};

// This thread's pack, in a grid from grid_of_packs. A spare thread gets a row past the end.
DEVICE RowPack row_pack(int64_t width) {
    int64_t packs = divide_up(width, PACK_SIZE);
    int64_t row = thread_number() / packs;
    int64_t column = (thread_number() - row * packs) * PACK_SIZE;
    return {row, column, width - column};
}

static inline Grid grid_of_packs(int64_t rows, int64_t width) {
    return {divide_up(rows * divide_up(width, PACK_SIZE), ROW_PACK_THREADS)};
}

// What a running thread can ask of the emulator. include/cuda/ gives these their CUDA names.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

struct EmulatorPlace {
    uint3 thread, block;
    dim3 block_size, grid_size;
};

extern EmulatorPlace emulator_place; // of the running thread

// A line of a kernel. As a default argument, `Site site = Site::here()`, it is the caller's.
struct Site {
    const char *file;
    int line;

    static Site here(const char *file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line};
    }
};

// ---- schedule.cpp

// Waits for the whole block, and returns how many of its threads voted true.
int emulator_barrier(bool vote, Site site);

// ---- warp.cpp. Each waits for the whole warp, and `mask` must name all of it.

void emulator_sync_warp(unsigned mask, Site site);
uint64_t emulator_shuffle(unsigned mask, uint64_t bits, int source_lane, Site site);
unsigned emulator_ballot(unsigned mask, bool vote, Site site);
void emulator_load_matrices(uint32_t *out, const void *row, bool transposed, Site site);
void emulator_multiply_matrices(float *sum, const uint32_t *a, uint32_t b0, uint32_t b1, bool bf16,
                                Site site);

// ---- shared_memory.cpp

void *emulator_shared_memory();
void emulator_copy_async(void *shared, const void *global, int bytes);
void emulator_copy_async_commit();
void emulator_copy_async_wait(int pending_groups);

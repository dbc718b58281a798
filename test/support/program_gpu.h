// For tests that run the program on a GPU, real or emulated.
#pragma once

#include "cuda/cuda.h"
#include "test/support/device.h"
#include "test/support/program.h"

// A head of 32 and a width of 64 reach the tensor cores; the rows are no multiple of any tile.
#define GPU_MODEL                                                                                  \
    "--data text.txt --layers 2 --heads 2 --width 64 --context 21 --batch 2 --sample-every 0 "     \
    "--eval-batches 1 "

// After GPU_MODEL, these make it Llama-style, with two query heads for one key head. Qwen's heads
// are normed, and keep their size of 128.
#define AS_LLAMA "--model llama-tiny --kv-heads 1 --mlp-width 104 "
#define AS_QWEN "--model qwen3-0.6b --kv-heads 1 --mlp-width 104 --vocab 257 "

static inline void need_gpu(void) {
    Error error;
    if (cuda_device_count(&error) == 0) test_skip("needs a GPU; make test-emulated runs it");
    program_write_text("text.txt", 20000, 1);
}

static inline void need_emulator(void) {
    device_need_emulator();
    need_gpu();
}

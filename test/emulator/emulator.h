// What a test can ask of the CUDA emulator, from C.
#pragma once

#include <stdint.h>

// Chooses the order of blocks, warps, lanes and streams from here on. It starts as EMULATOR_SEED in
// the environment, or 1.
void emulator_set_seed(uint64_t seed);

// What each instruction set adds to the CPU's table. A file named for a target, such as
// kernels_avx2.c, is the only code compiled for it, so the binary runs on any processor.
#pragma once

#include "optim/math/kernels.h"

// Fills in every operation.
void cpu_install_plain(Backend *table);

// Replace the hot operations.
void cpu_install_avx2(Backend *table);
void cpu_install_avx512(Backend *table);
void cpu_install_avx512bf16(Backend *table); // only the matmul
void cpu_install_neon(Backend *table);

// The optimizer's loops, compiled once for each target. NEON is part of Arm's baseline.
extern const AdamWKernels cpu_adamw_portable;
extern const AdamWKernels cpu_adamw_avx2;
extern const AdamWKernels cpu_adamw_avx512;

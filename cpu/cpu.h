// The CPU back end. Its table starts with the plain kernels, and the chosen instruction set
// replaces the hot ones. Operations run at once on the calling thread and its team (core/team.h).
#pragma once

#include "core/backend.h"

// In order of speed on each architecture.
typedef enum { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_NEON, ISA_COUNT } Isa;

extern const char *const isa_names[ISA_COUNT];

// Whether this build has the kernels, and this processor the instructions.
bool cpu_has_isa(Isa isa);
Isa cpu_best_isa(void);

// Whether those kernels multiply in bf16 with this processor's instructions, or only emulate them.
bool cpu_has_bf16_products(Isa isa);

// `isa` must be one that cpu_has_isa accepts. Close the table before opening another.
const Backend *cpu_open(Isa isa, int threads);

// From now on, the matmuls of the open table and its twin are `in_bf16`. Call it only once.
void cpu_multiply_in_bf16(void);

// A second table for the CPU that is open, with only the plain kernels. It needs no close.
const Backend *cpu_plain_twin(void);

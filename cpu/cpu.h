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

// `isa` must be one that cpu_has_isa accepts. Close the table before opening another.
const Backend *cpu_open(Isa isa, int threads);

// A second table for the CPU that is open, with only the plain kernels. It needs no close.
const Backend *cpu_plain_twin(void);

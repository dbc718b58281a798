// The CPU's memory. Device, pinned and host memory are all the same RAM.
#pragma once

#include "core/backend.h"

void *cpu_allocate(Space space, int64_t bytes);
void cpu_release(Space space, void *memory, int64_t bytes);
void cpu_zero(void *memory, int64_t bytes);

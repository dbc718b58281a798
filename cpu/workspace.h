// The threads that a kernel runs on, and their scratch memory. It holds nothing between operations.
#pragma once

#include "core/backend.h"

int cpu_thread_count(void);

// From 0; 0 outside a parallel region.
int cpu_thread_number(void);

// CPU_SHARED_WORKSPACE_BYTES for the whole team, and CPU_THREAD_WORKSPACE_BYTES for the calling
// thread alone. Both are page-aligned.
void *cpu_shared_workspace(void);
void *cpu_thread_workspace(void);

void cpu_workspace_open(int threads);
void cpu_workspace_close(void);

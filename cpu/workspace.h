// The scratch memory of the team's threads. It holds nothing between operations.
#pragma once

#include "core/backend.h"

// CPU_SHARED_WORKSPACE_BYTES for the whole team, and CPU_THREAD_WORKSPACE_BYTES for the calling
// thread alone. Both are page-aligned.
void *cpu_shared_workspace(void);
void *cpu_thread_workspace(void);

void cpu_workspace_open(void);
void cpu_workspace_close(void);

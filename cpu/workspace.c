#include "cpu/workspace.h"

#include "core/error.h"
#include "core/team.h"
#include "cpu/memory.h"

static char *workspace; // the shared part, then each thread's
static int64_t workspace_bytes;

void *cpu_shared_workspace(void) {
    return workspace;
}

void *cpu_thread_workspace(void) {
    return workspace + CPU_SHARED_WORKSPACE_BYTES +
           team_thread_number() * CPU_THREAD_WORKSPACE_BYTES;
}

void cpu_workspace_open(void) {
    workspace_bytes = device_traits(DEVICE_CPU, team_size()).workspace_bytes;
    workspace = cpu_allocate(SPACE_DEVICE, workspace_bytes);
    if (!workspace)
        fail("out of memory: cannot allocate %d MiB of workspace for %d threads; lower --threads",
             (int)(workspace_bytes / MIB), team_size());
}

void cpu_workspace_close(void) {
    cpu_release(SPACE_DEVICE, workspace, workspace_bytes);
    workspace = NULL;
}

#include "cpu/workspace.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#include "core/error.h"
#include "cpu/cpu.h"
#include "cpu/memory.h"

static int thread_count = 1;
static char *workspace; // the shared part, then each thread's

#ifdef _OPENMP
int cpu_available_threads(void) {
    return omp_get_num_procs();
}

int cpu_thread_number(void) {
    return omp_get_thread_num();
}

static int start_threads(int threads) {
    omp_set_dynamic(0);
    threads = (int)smaller(threads, omp_get_thread_limit());
    omp_set_num_threads(threads);
    return threads;
}
#else
int cpu_available_threads(void) {
    return 1;
}

int cpu_thread_number(void) {
    return 0;
}

static int start_threads(int threads) {
    if (threads > 1) warning("this build has no OpenMP, so it uses 1 thread, not %d", threads);
    return 1;
}
#endif

int cpu_thread_count(void) {
    return thread_count;
}

void *cpu_shared_workspace(void) {
    return workspace;
}

void *cpu_thread_workspace(void) {
    return workspace + CPU_SHARED_WORKSPACE_BYTES +
           cpu_thread_number() * CPU_THREAD_WORKSPACE_BYTES;
}

static int64_t workspace_bytes(void) {
    return device_traits(DEVICE_CPU, thread_count).workspace_bytes;
}

void cpu_workspace_open(int threads) {
    thread_count = start_threads(threads);
    workspace = cpu_allocate(SPACE_DEVICE, workspace_bytes());
    if (!workspace)
        fail("out of memory: cannot allocate %d MiB of workspace for %d threads; lower --threads",
             (int)(workspace_bytes() / MIB), thread_count);
}

void cpu_workspace_close(void) {
    cpu_release(SPACE_DEVICE, workspace, workspace_bytes());
    workspace = NULL;
}

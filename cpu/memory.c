#include "cpu/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)

// Huge pages spare a matmul most of its TLB misses: each row of a wide matrix is a small page away
// from the last.
void *cpu_allocate(Space space, int64_t bytes) {
    (void)space;
    bool is_huge = bytes >= HUGE_PAGE_BYTES;
    void *memory;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : PAGE_BYTES, (size_t)larger(bytes, 1)))
        return NULL;
#ifdef MADV_HUGEPAGE
    if (is_huge) madvise(memory, (size_t)bytes, MADV_HUGEPAGE); // only a hint
#endif
    return memory;
}

void cpu_release(Space space, void *memory, int64_t bytes) {
    (void)space, (void)bytes;
    free(memory);
}

void cpu_zero(void *memory, int64_t bytes) {
#pragma omp parallel for if (bytes > MIB)
    for (int64_t first = 0; first < bytes; first += MIB)
        memset((char *)memory + first, 0, (size_t)smaller(MIB, bytes - first));
}

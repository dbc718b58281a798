#include "cpu/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/team.h"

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

typedef struct {
    char *memory;
    int64_t bytes;
} Zeroing;

static void zero_huge_page(const void *context, int64_t page) {
    const Zeroing *all = context;
    int64_t first = page * HUGE_PAGE_BYTES;
    memset(all->memory + first, 0, (size_t)smaller(HUGE_PAGE_BYTES, all->bytes - first));
}

void cpu_zero(void *memory, int64_t bytes) {
    team_for(divide_up(bytes, HUGE_PAGE_BYTES), zero_huge_page, &(Zeroing){memory, bytes});
}

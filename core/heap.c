#include "core/heap.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// Left alone, glibc raises this threshold to the largest block that has been freed.
void heap_prepare(void) {
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, MIB);
#endif
}

void heap_trim(void) {
#ifdef M_TRIM_THRESHOLD
    malloc_trim(0);
#endif
}

static void *checked(void *items, int64_t count, size_t item_bytes) {
    if (!items)
        fail("out of memory: cannot allocate %.0f bytes", (double)count * (double)item_bytes);
    return items;
}

void *heap_allocate(int64_t count, size_t item_bytes) {
    return checked(calloc((size_t)larger(count, 1), item_bytes), count, item_bytes);
}

void *heap_resize(void *items, int64_t count, size_t item_bytes) {
    size_t bytes;
    bool overflows = __builtin_mul_overflow((size_t)larger(count, 1), item_bytes, &bytes);
    return checked(overflows ? NULL : realloc(items, bytes), count, item_bytes);
}

char *heap_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = heap_allocate((int64_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

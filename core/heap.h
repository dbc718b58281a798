// Small host allocations: names, tables and file buffers. Tensors come from core/arena.h.
// Running out of memory ends the program with a message, so no result is NULL. Release with free().
#pragma once

#include "core/error.h"

// Makes free() return blocks of 1 MiB or more to the system, so that peak resident memory does not
// depend on heap fragmentation.
void heap_prepare(void);

// Returns to the system what many small blocks have left free.
void heap_trim(void);

// `count` zeroed items.
void *heap_allocate(int64_t count, size_t item_bytes);

// Like realloc: the items added are not zeroed.
void *heap_resize(void *items, int64_t count, size_t item_bytes);

// A new string, as printf would write it.
PRINTF_LIKE(1) char *heap_format(const char *format, ...);

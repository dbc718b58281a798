#include "data/chat/jinja/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// The fuzzer makes this 0, so that the sanitizer sees each allocation on its own.
#ifndef JINJA_BLOCK_BYTES
#define JINJA_BLOCK_BYTES (128 * KIB)
#endif

enum { ALIGNMENT = 8, REASON_BYTES = 600 };

typedef struct JinjaBlock {
    struct JinjaBlock *older;
    int64_t capacity;
    _Alignas(ALIGNMENT) char bytes[];
} Block;

void job_memory_clear(JinjaMemory *memory) {
    while (memory->block && memory->block->older) {
        Block *older = memory->block->older;
        free(memory->block);
        memory->block = older;
    }
    memory->used = 0;
}

void job_memory_free(JinjaMemory *memory) {
    job_memory_clear(memory);
    free(memory->block);
    memory->block = NULL;
}

void job_fail(Job *job, const char *format, ...) {
    char reason[REASON_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    // It may quote a stranger's text, which must not steer the terminal.
    for (char *at = reason; *at; at++)
        if ((uint8_t)*at < ' ' || *at == '\x7f') *at = ' ';
    error_set(job->error, "%s: line %d: %s", job->origin, job->line, reason);
    longjmp(job->exit, 1);
}

void *job_allocate(Job *job, int64_t count, size_t item_bytes) {
    int64_t left = job->bytes.limit - job->bytes.used, bytes;
    if (__builtin_mul_overflow(count, (int64_t)item_bytes, &bytes) || bytes > left)
        job_fail(job, "the template needs more than %lld MiB of memory",
                 (long long)(job->bytes.limit / MIB));
    bytes = round_up(bytes, ALIGNMENT);
    job->bytes.used += bytes;

    JinjaMemory *memory = job->memory;
    if (!memory->block || memory->used + bytes > memory->block->capacity) {
        int64_t capacity = larger(bytes, JINJA_BLOCK_BYTES);
        Block *block = heap_resize(NULL, (int64_t)sizeof *block + capacity, 1);
        block->older = memory->block;
        block->capacity = capacity;
        *memory = (JinjaMemory){block, 0};
    }
    memory->used += bytes;
    return memory->block->bytes + memory->used - bytes;
}

void *job_grow(Job *job, const void *items, int64_t count, int64_t capacity, size_t item_bytes) {
    void *copy = job_allocate(job, capacity, item_bytes);
    if (count > 0) memcpy(copy, items, count * item_bytes);
    return copy;
}

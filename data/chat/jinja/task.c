#include "data/chat/jinja/task.h"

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

void task_memory_clear(JinjaMemory *memory) {
    while (memory->block && memory->block->older) {
        Block *older = memory->block->older;
        free(memory->block);
        memory->block = older;
    }
    memory->used = 0;
}

void task_memory_free(JinjaMemory *memory) {
    task_memory_clear(memory);
    free(memory->block);
    memory->block = NULL;
}

void task_fail(Task *task, const char *format, ...) {
    char reason[REASON_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    // It may quote a stranger's text, which must not steer the terminal.
    for (char *at = reason; *at; at++)
        if ((uint8_t)*at < ' ' || *at == '\x7f') *at = ' ';
    error_set(task->error, "%s: line %d: %s", task->origin, task->line, reason);
    longjmp(task->exit, 1);
}

void *task_allocate(Task *task, int64_t count, size_t item_bytes) {
    int64_t left = task->bytes.limit - task->bytes.used, bytes;
    if (__builtin_mul_overflow(count, (int64_t)item_bytes, &bytes) || bytes > left)
        task_fail(task, "the template needs more than %lld MiB of memory",
                  (long long)(task->bytes.limit / MIB));
    bytes = round_up(bytes, ALIGNMENT);
    task->bytes.used += bytes;

    JinjaMemory *memory = task->memory;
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

void *task_grow(Task *task, const void *items, int64_t count, int64_t capacity, size_t item_bytes) {
    void *copy = task_allocate(task, capacity, item_bytes);
    if (count > 0) memcpy(copy, items, count * item_bytes);
    return copy;
}

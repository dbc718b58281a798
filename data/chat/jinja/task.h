// One parse or one rendering: its memory, its bounds, and its way out.
//
// All memory comes from an arena and is released at once. So nothing needs cleaning up after an
// error, and task_fail can jump straight back to jinja_parse or jinja_render.
#pragma once

#include <setjmp.h>

#include "data/tokenizer/span.h"

enum { TASK_MAX_DEPTH = 100 };     // of the syntax, and of values within values
enum { TASK_BYTES_PER_STEP = 16 }; // what one step copies, compares or searches

// Start from {0}.
typedef struct JinjaMemory {
    struct JinjaBlock *block; // the newest
    int64_t used;             // of that block, in bytes
} JinjaMemory;

// Keeps the first block, which is all that a short chat needs.
void task_memory_clear(JinjaMemory *memory);
void task_memory_free(JinjaMemory *memory);

typedef struct {
    int64_t used, limit;
} Allowance;

typedef struct {
    JinjaMemory *memory;
    Allowance steps, bytes;
    int depth;
    const char *origin; // with the line, for messages
    int line;
    Error *error;
    jmp_buf exit;
} Task;

// Sets the error to "ORIGIN: line N: ...", and jumps to `exit`.
PRINTF_LIKE(2) __attribute__((noreturn)) void task_fail(Task *task, const char *format, ...);

// The arguments of a "%.*s" that shows the start of a Span in a message.
#define SHOWN(span) (int)smaller((span).bytes, 60), (span).start

// `count` items with no defined contents.
void *task_allocate(Task *task, int64_t count, size_t item_bytes);
// A copy of `count` items, with room for `capacity`. The old ones stay valid.
void *task_grow(Task *task, const void *items, int64_t count, int64_t capacity, size_t item_bytes);

// A step is about the work of evaluating one name or operator.
static inline void task_spend(Task *task, int64_t steps) {
    task->steps.used += steps;
    if (task->steps.used > task->steps.limit)
        task_fail(task, "the template takes more than %lld steps", (long long)task->steps.limit);
}

static inline void task_spend_on_bytes(Task *task, int64_t bytes) {
    task_spend(task, 1 + bytes / TASK_BYTES_PER_STEP);
}

// These enclose each recursion whose depth the template decides.
static inline void task_enter(Task *task) {
    if (++task->depth > TASK_MAX_DEPTH)
        task_fail(task, "the template nests more than %d deep", TASK_MAX_DEPTH);
}

static inline void task_leave(Task *task) {
    task->depth--;
}

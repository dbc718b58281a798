// One parse or one rendering: its memory, its bounds, and its way out.
//
// All memory comes from an arena and is released at once. So nothing needs cleaning up after an
// error, and job_fail can jump straight back to jinja_parse or jinja_render.
#pragma once

#include <setjmp.h>

#include "data/tokenizer/span.h"

enum { JOB_MAX_DEPTH = 100 };     // of the syntax, and of values within values
enum { JOB_BYTES_PER_STEP = 16 }; // what one step copies, compares or searches

// Start from {0}.
typedef struct JinjaMemory {
    struct JinjaBlock *block; // the newest
    int64_t used;             // of that block, in bytes
} JinjaMemory;

// Keeps the first block, which is all that a short chat needs.
void job_memory_clear(JinjaMemory *memory);
void job_memory_free(JinjaMemory *memory);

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
} Job;

// Sets the error to "ORIGIN: line N: ...", and jumps to `exit`.
PRINTF_LIKE(2) __attribute__((noreturn)) void job_fail(Job *job, const char *format, ...);

// The arguments of a "%.*s" that shows the start of a Span in a message.
#define SHOWN(span) (int)smaller((span).bytes, 60), (span).start

// `count` items with no defined contents.
void *job_allocate(Job *job, int64_t count, size_t item_bytes);
// A copy of `count` items, with room for `capacity`. The old ones stay valid.
void *job_grow(Job *job, const void *items, int64_t count, int64_t capacity, size_t item_bytes);

// A step is about the work of evaluating one name or operator.
static inline void job_spend(Job *job, int64_t steps) {
    job->steps.used += steps;
    if (job->steps.used > job->steps.limit)
        job_fail(job, "the template takes more than %lld steps", (long long)job->steps.limit);
}

static inline void job_spend_on_bytes(Job *job, int64_t bytes) {
    job_spend(job, 1 + bytes / JOB_BYTES_PER_STEP);
}

// These enclose each recursion whose depth the template decides.
static inline void job_enter(Job *job) {
    if (++job->depth > JOB_MAX_DEPTH)
        job_fail(job, "the template nests more than %d deep", JOB_MAX_DEPTH);
}

static inline void job_leave(Job *job) {
    job->depth--;
}

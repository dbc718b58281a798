// The way in, and the bounds. A template goes from lexer.c through the parser to a tree (syntax.h),
// which execute.c and evaluate.c walk for each chat.
#include "data/chat/jinja/jinja.h"

#include <stdlib.h>

#include "data/chat/jinja/execute.h"
#include "data/chat/jinja/parser.h"

#define MAX_SOURCE_BYTES (256 * KIB)

// The fuzzer lowers this, since its instruments make each step far slower.
#ifndef JINJA_BASE_STEPS
#define JINJA_BASE_STEPS 10000000
#endif

// A bound grows with the variables, so that a long chat has as much room as a short one.
typedef struct {
    int64_t base, per_value, per_byte;
} Bound;

static const Bound step_bound = {JINJA_BASE_STEPS, 2000, 32};
static const Bound memory_bound = {64 * MIB, 4 * KIB, 64};
static const Bound output_bound = {4 * MIB, KIB, 16};

typedef struct {
    int64_t values, bytes;
} InputSize;

struct Jinja {
    char *origin;
    JinjaMemory memory;
    Syntax syntax;
};

static bool try_to_parse(Task *task, Syntax *syntax, Span source) {
    if (setjmp(task->exit)) return false;
    parse_template(syntax, task, source);
    return true;
}

Jinja *jinja_parse(const char *source, int64_t bytes, const char *origin, Error *error) {
    if (bytes > MAX_SOURCE_BYTES) {
        error_set(error, "%s: the template has %lld bytes, but may have at most %lld", origin,
                  (long long)bytes, (long long)MAX_SOURCE_BYTES);
        return NULL;
    }
    Jinja *jinja = heap_allocate(1, sizeof *jinja);
    jinja->origin = heap_format("%s", origin);
    Task task = {.memory = &jinja->memory,
                 .steps.limit = step_bound.base,
                 .bytes.limit = memory_bound.base,
                 .origin = origin,
                 .line = 1,
                 .error = error};
    if (try_to_parse(&task, &jinja->syntax, (Span){source, bytes})) return jinja;
    jinja_free(jinja);
    return NULL;
}

void jinja_free(Jinja *jinja) {
    if (!jinja) return;
    task_memory_free(&jinja->memory);
    free(jinja->origin);
    free(jinja);
}

bool jinja_reads_date(const Jinja *jinja) {
    return jinja->syntax.reads_date;
}

static void measure(InputSize *size, const Json *value) {
    size->values++;
    size->bytes += value->key_bytes + value->text_bytes;
    for (int64_t i = 0; i < value->count; i++) measure(size, &value->items[i]);
}

static int64_t limit_for(Bound bound, InputSize size) {
    return bound.base + bound.per_value * size.values + bound.per_byte * size.bytes;
}

static bool try_to_render(JinjaOutput *output, Task *task, const Syntax *syntax,
                          const JinjaInput *input, int64_t max_bytes) {
    if (setjmp(task->exit)) return false;
    Text text = execute_template(task, syntax, input, max_bytes);
    text_buffer_append(&output->text, text_span(text));
    if (text.store) {
        output->marks = text.store->marks;
        output->mark_count = text.store->mark_count;
    }
    return true;
}

bool jinja_render(JinjaOutput *output, const Jinja *jinja, const JinjaInput *input, Error *error) {
    if (!output->memory) output->memory = heap_allocate(1, sizeof *output->memory);
    task_memory_clear(output->memory);
    output->text.bytes = output->mark_count = 0;
    output->marks = NULL;

    InputSize size = {0};
    for (int i = 0; i < input->count; i++)
        if (input->variables[i].value) measure(&size, input->variables[i].value);
    Task task = {.memory = output->memory,
                 .steps.limit = limit_for(step_bound, size),
                 .bytes.limit = limit_for(memory_bound, size),
                 .origin = jinja->origin,
                 .line = 1,
                 .error = error};
    return try_to_render(output, &task, &jinja->syntax, input, limit_for(output_bound, size));
}

void jinja_output_free(JinjaOutput *output) {
    if (output->memory) task_memory_free(output->memory);
    free(output->memory);
    free(output->text.start);
    *output = (JinjaOutput){0};
}

// A string whose bytes remember where they came from.
//
// A Text is a range of a store of bytes and marks. A slice shares its store. Stores only grow, so
// a text that ends where its store ends is extended in place, and a + b + ... takes linear time.
#pragma once

#include "data/chat/jinja/jinja.h"
#include "data/chat/jinja/task.h"

typedef struct {
    Span span;
    char *room; // span.start again, or NULL if the bytes are borrowed and so may not grow
    JinjaMark *marks;
    int64_t capacity, mark_count, mark_capacity;
} TextStore;

// {0} is the empty text.
typedef struct {
    TextStore *store;
    int64_t start, bytes;
} Text;

// It stays valid when the text grows.
static inline Span text_span(Text text) {
    return (Span){text.store ? text.store->span.start + text.start : "", text.bytes};
}

static inline Text text_slice(Text text, int64_t start, int64_t end) {
    return (Text){text.store, text.start + start, end - start};
}

// Here and below, a `source` of NULL means the template. The bytes are not copied.
Text text_borrow(Task *task, Span span, const Json *source);

void text_add(Task *task, Text *text, Span span, const Json *source);
void text_append(Task *task, Text *text, Text more);

// Where the byte at `at` came from.
const Json *text_source(Text text, int64_t at);

// What the stages hand to each other: views of text, and text and ids that grow.
#pragma once

#include <string.h>

#include "core/heap.h"

enum { BYTE_VALUES = 256 };
enum { TOKEN_NONE = -1 }; // in place of an id

// What lies before a text. Stages that put a space or a token at the start need to know.
typedef enum {
    START_OF_DOCUMENT,
    START_AFTER_TOKEN, // an added token, or a word that an earlier step split off
    START_MIDWAY,      // more of the same text, which was cut here
} TextStart;

typedef struct {
    const char *start;
    int64_t bytes;
} Span;

static inline Span span_of(const char *string) {
    return (Span){string, (int64_t)strlen(string)};
}

static inline Span span_before(Span text, int64_t at) {
    return (Span){text.start, at};
}

static inline Span span_from(Span text, int64_t at) {
    return (Span){text.start + at, text.bytes - at};
}

static inline uint8_t span_first(Span text) {
    return (uint8_t)text.start[0];
}

static inline uint8_t span_last(Span text) {
    return (uint8_t)text.start[text.bytes - 1];
}

static inline bool span_starts_with(Span text, Span part) {
    return part.bytes <= text.bytes && memcmp(text.start, part.start, part.bytes) == 0;
}

static inline bool span_ends_with(Span text, Span part) {
    return part.bytes <= text.bytes &&
           span_starts_with(span_from(text, text.bytes - part.bytes), part);
}

static inline bool span_equal(Span a, Span b) {
    return a.bytes == b.bytes && span_starts_with(a, b);
}

// Where `part` first stands, or the text's length.
static inline int64_t span_find(Span text, Span part) {
    for (int64_t at = 0; at < text.bytes; at++) {
        const char *first = memchr(text.start + at, part.start[0], text.bytes - at);
        if (!first) break;
        at = first - text.start;
        if (span_starts_with(span_from(text, at), part)) return at;
    }
    return text.bytes;
}

// The text on both sides of a place. Neither is empty.
typedef struct {
    Span before, after;
} Sides;

// A set of the pairs of bytes that something may hold together. Start from {0}.
typedef struct {
    uint8_t bits[BYTE_VALUES][BYTE_VALUES / 8];
} BytePairs;

static inline void byte_pairs_add(BytePairs *pairs, Sides sides) {
    uint8_t second = span_first(sides.after);
    pairs->bits[span_last(sides.before)][second / 8] |= (uint8_t)(1U << second % 8);
}

static inline bool byte_pairs_have(const BytePairs *pairs, Sides sides) {
    uint8_t second = span_first(sides.after);
    return (pairs->bits[span_last(sides.before)][second / 8] >> second % 8 & 1) != 0;
}

// Start from {0}, and free `start`.
typedef struct {
    char *start;
    int64_t bytes, capacity;
} TextBuffer;

static inline Span text_buffer_span(const TextBuffer *buffer) {
    return (Span){buffer->start ? buffer->start : "", buffer->bytes};
}

static inline void text_buffer_append(TextBuffer *buffer, Span text) {
    if (!buffer->start || buffer->bytes + text.bytes > buffer->capacity) {
        buffer->capacity = larger(2 * buffer->capacity, buffer->bytes + text.bytes);
        buffer->start = heap_resize(buffer->start, buffer->capacity, 1);
    }
    memcpy(buffer->start + buffer->bytes, text.start, text.bytes);
    buffer->bytes += text.bytes;
}

// Appends the text with `to` in place of each `from`.
static inline void text_buffer_replace(TextBuffer *buffer, Span text, Span from, Span to) {
    for (int64_t at; (at = span_find(text, from)) < text.bytes;) {
        text_buffer_append(buffer, span_before(text, at));
        text_buffer_append(buffer, to);
        text = span_from(text, at + from.bytes);
    }
    text_buffer_append(buffer, text);
}

// Start from {0}, and free `ids`.
typedef struct {
    int32_t *ids;
    int64_t count, capacity;
} TokenList;

// Makes room for `count` more ids, and returns it.
static inline int32_t *token_list_reserve(TokenList *list, int64_t count) {
    if (!list->ids || list->count + count > list->capacity) {
        list->capacity = larger(2 * list->capacity, list->count + count);
        list->ids = heap_resize(list->ids, list->capacity, sizeof *list->ids);
    }
    return list->ids + list->count;
}

// TOKEN_NONE adds nothing.
static inline void token_list_add(TokenList *list, int32_t id) {
    if (id == TOKEN_NONE) return;
    *token_list_reserve(list, 1) = id;
    list->count++;
}

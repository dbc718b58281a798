#include "data/chat/jinja/text.h"

enum { FIRST_BYTES = 64, FIRST_MARKS = 2 };

Text text_borrow(Task *task, Span span, const Json *source) {
    if (span.bytes == 0) return (Text){0};
    TextStore *store = task_allocate(task, 1, sizeof *store);
    *store = (TextStore){.span = span};
    if (source) {
        store->marks = task_allocate(task, 1, sizeof *store->marks);
        store->marks[store->mark_count++] = (JinjaMark){0, span.bytes, source};
    }
    return (Text){store, 0, span.bytes};
}

// The index of the first mark that ends after `at`.
static int64_t find_mark(const TextStore *store, int64_t at) {
    int64_t low = 0, high = store->mark_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (store->marks[middle].end > at)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const Json *text_source(Text text, int64_t at) {
    const TextStore *store = text.store;
    int64_t i = find_mark(store, text.start + at);
    bool is_marked = i < store->mark_count && store->marks[i].start <= text.start + at;
    return is_marked ? store->marks[i].source : NULL;
}

static void store_mark(Task *task, TextStore *store, JinjaMark mark) {
    int64_t count = store->mark_count;
    task_spend(task, 1);
    if (count > 0 && store->marks[count - 1].end == mark.start &&
        store->marks[count - 1].source == mark.source) {
        store->marks[count - 1].end = mark.end;
        return;
    }
    if (count == store->mark_capacity) {
        store->mark_capacity = larger(2 * count, FIRST_MARKS);
        store->marks = task_grow(task, store->marks, count, store->mark_capacity, sizeof mark);
    }
    store->marks[store->mark_count++] = mark;
}

static void store_bytes(Task *task, TextStore *store, Span span) {
    int64_t bytes = store->span.bytes;
    task_spend_on_bytes(task, span.bytes);
    if (!store->room || bytes + span.bytes > store->capacity) {
        store->capacity = larger(bytes + span.bytes + FIRST_BYTES, 2 * store->capacity);
        store->room = task_grow(task, store->room, bytes, store->capacity, 1);
    }
    memcpy(store->room + bytes, span.start, span.bytes);
    store->span = (Span){store->room, bytes + span.bytes};
}

// The text may lie in this same store.
static void store_text(Task *task, TextStore *store, Text text) {
    if (text.bytes == 0) return;
    const TextStore from = *text.store;
    int64_t shift = store->span.bytes - text.start, end = text.start + text.bytes;
    store_bytes(task, store, text_span(text));
    for (int64_t i = find_mark(&from, text.start); i < from.mark_count; i++) {
        JinjaMark mark = from.marks[i];
        if (mark.start >= end) break;
        mark.start = larger(mark.start, text.start) + shift;
        mark.end = smaller(mark.end, end) + shift;
        store_mark(task, store, mark);
    }
}

// Returns the text's store, after moving the text to a new one unless it can grow where it is.
static TextStore *open_end(Task *task, Text *text) {
    TextStore *store = text->store;
    if (store && store->room && text->start + text->bytes == store->span.bytes) return store;
    store = task_allocate(task, 1, sizeof *store);
    *store = (TextStore){0};
    store_text(task, store, *text);
    *text = (Text){store, 0, text->bytes};
    return store;
}

void text_add(Task *task, Text *text, Span span, const Json *source) {
    if (span.bytes == 0) return;
    TextStore *store = open_end(task, text);
    int64_t start = store->span.bytes;
    store_bytes(task, store, span);
    if (source) store_mark(task, store, (JinjaMark){start, start + span.bytes, source});
    text->bytes += span.bytes;
}

void text_append(Task *task, Text *text, Text more) {
    if (more.bytes == 0) return;
    store_text(task, open_end(task, text), more);
    text->bytes += more.bytes;
}

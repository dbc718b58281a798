// The `tokenizers` package normalizes by Unicode 9, and utf8proc by a later version, in which more
// marks are reordered and composed. A character's normalization never changes once it is assigned,
// so utf8proc is given only the clusters that the package would touch: a base and its marks.
#include "data/tokenizer/nfc.h"

#ifdef HAVE_UTF8PROC

#include <stdlib.h>
#include <utf8proc.h>

#include "core/io/utf8.h"
#include "data/tokenizer/unicode.h"

#define OPTIONS (UTF8PROC_STABLE | UTF8PROC_COMPOSE)
enum { MAX_DECOMPOSED = 4, CODE_BITS = 21, CLASS_SHIFT = 56 };

bool nfc_is_built_in(void) {
    return true;
}

static uint64_t combining_class(int32_t code_point) {
    return (uint64_t)utf8proc_get_property(code_point)->combining_class;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

// A stable sort by combining class. utf8proc's own takes quadratic time.
static void sort_marks(int32_t *marks, int64_t count) {
    uint64_t *keys = heap_allocate(count, sizeof *keys);
    for (int64_t i = 0; i < count; i++)
        keys[i] = combining_class(marks[i]) << CLASS_SHIFT | (uint64_t)i << CODE_BITS | marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (int64_t i = 0; i < count; i++) marks[i] = (int32_t)(keys[i] % (1U << CODE_BITS));
    free(keys);
}

// `points` is working memory, for code points.
static void compose_cluster(TextBuffer *out, TokenList *points, Span cluster) {
    points->count = 0;
    for (int bytes; cluster.bytes > 0; cluster = span_from(cluster, bytes)) {
        bytes = utf8_length(cluster.start, cluster.bytes);
        points->count += utf8proc_decompose_char((int32_t)unicode_code_point(cluster.start, bytes),
                                                 token_list_reserve(points, MAX_DECOMPOSED),
                                                 MAX_DECOMPOSED, OPTIONS, NULL);
    }
    for (int64_t first = 0, end = 0; first < points->count; first = ++end) {
        while (end < points->count && combining_class(points->ids[end]) > 0) end++;
        if (end - first > 1) sort_marks(points->ids + first, end - first);
    }
    int64_t count = utf8proc_normalize_utf32(points->ids, points->count, OPTIONS);
    for (int64_t i = 0; i < count; i++) {
        char character[UTF8_MAX_BYTES];
        text_buffer_append(out, (Span){character, utf8_encode(character, points->ids[i])});
    }
}

// The length of the characters at the start that are NFC_ACTIVE, or of those that are not.
static int64_t run_bytes(Span text, bool is_active) {
    int64_t at = 0;
    for (Character next; at < text.bytes; at += next.bytes) {
        next = unicode_first(span_from(text, at));
        if ((next.nfc_role == NFC_ACTIVE) != is_active) break;
    }
    return at;
}

void nfc_append(TextBuffer *out, Span text) {
    TokenList points = {0};
    token_list_reserve(&points, MAX_DECOMPOSED);
    for (int64_t start; (start = run_bytes(text, false)) < text.bytes;) {
        int64_t end = start + run_bytes(span_from(text, start), true);
        Character before = start > 0 ? unicode_last(span_before(text, start)) : (Character){0};
        if (before.nfc_role == NFC_BASE) start -= before.bytes;
        text_buffer_append(out, span_before(text, start));
        compose_cluster(out, &points, (Span){text.start + start, end - start});
        text = span_from(text, end);
    }
    text_buffer_append(out, text);
    free(points.ids);
}

#else

bool nfc_is_built_in(void) {
    return false;
}

void nfc_append(TextBuffer *out, Span text) {
    (void)out, (void)text;
    fail("NFC needs utf8proc, which this build lacks");
}

#endif

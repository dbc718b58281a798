#include "data/chat/jinja/str.h"

#include "core/io/utf8.h"
#include "data/tokenizer/unicode.h"

int str_width(Span span, int64_t at) {
    if ((uint8_t)span.start[at] < 0x80) return 1;
    return (int)larger(utf8_length(span.start + at, span.bytes - at), 1);
}

int64_t str_length(Task *task, Span span) {
    int64_t count = 0;
    for (int64_t at = 0; at < span.bytes; at += str_width(span, at)) count++;
    task_spend(task, 1 + count / 4);
    return count;
}

int64_t str_skip(Task *task, Span span, int64_t at, int64_t count) {
    int64_t skipped = 0;
    for (; skipped < count && at < span.bytes; skipped++) at += str_width(span, at);
    task_spend(task, 1 + skipped / 4);
    return at;
}

int64_t str_find(Task *task, Span span, int64_t from, Span part) {
    if (part.bytes == 0) return from;
    int64_t end = span.bytes - part.bytes + 1; // of the places where it could start
    for (int64_t at = from; at < end; at++) {
        const char *first = memchr(span.start + at, part.start[0], end - at);
        int64_t next = first ? first - span.start : end;
        task_spend_on_bytes(task, next - at + part.bytes);
        at = next;
        if (first && span_starts_with(span_from(span, at), part)) return at;
    }
    return -1;
}

bool str_is_space(Span span) {
    bool is_separator = span_first(span) >= 0x1c && span_first(span) <= 0x1f;
    return is_separator || unicode_first(span).kind == UNICODE_SPACE;
}

static bool is_stripped(Task *task, Span character, const Span *set) {
    task_spend(task, 1 + (set ? set->bytes : 0));
    if (!set) return str_is_space(character);
    for (int64_t at = 0; at < set->bytes; at += str_width(*set, at))
        if (span_equal(character, (Span){set->start + at, str_width(*set, at)})) return true;
    return false;
}

Span str_strip(Task *task, Span span, StripSides sides, const Span *set) {
    while ((sides & STRIP_LEFT) && span.bytes > 0) {
        int width = str_width(span, 0);
        if (!is_stripped(task, span_before(span, width), set)) break;
        span = span_from(span, width);
    }
    while ((sides & STRIP_RIGHT) && span.bytes > 0) {
        int64_t last = span.bytes - unicode_last(span).bytes;
        if (!is_stripped(task, span_from(span, last), set)) break;
        span = span_before(span, last);
    }
    return span;
}

Text str_replace(Task *task, Text text, Span old, Text replacement, int64_t count) {
    Span span = text_span(text);
    Text result = {0};
    int64_t copied = 0, at = 0;
    for (; count != 0 && (at = str_find(task, span, at, old)) >= 0; count -= count > 0) {
        text_append(task, &result, text_slice(text, copied, at));
        text_append(task, &result, replacement);
        copied = at += old.bytes;
        if (at == span.bytes) break;
        if (old.bytes == 0) at += str_width(span, at); // "" stands between any two characters
    }
    if (copied == 0 && result.bytes == 0) return text;
    text_append(task, &result, text_slice(text, copied, span.bytes));
    return result;
}

Text str_change_case(Task *task, Text text, LetterCase wanted) {
    Text result = {0};
    text_append(task, &result, text); // a copy, which nothing else sees yet
    task_spend(task, text.bytes / 4);
    for (int64_t at = 0; at < text.bytes; at++) {
        char *letter = &result.store->room[at];
        bool is_upper = wanted == CASE_UPPER || (wanted == CASE_CAPITALIZE && at == 0);
        if ((uint8_t)*letter >= 0x80)
            task_fail(task, "changing the case of text that is not ASCII is not supported");
        if (is_upper && *letter >= 'a' && *letter <= 'z') *letter = (char)(*letter - 'a' + 'A');
        if (!is_upper && *letter >= 'A' && *letter <= 'Z') *letter = (char)(*letter - 'A' + 'a');
    }
    return result;
}

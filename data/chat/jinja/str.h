// What Python's str does, on UTF-8 and with the marks kept. A character is a code point, or a byte
// that belongs to none.
#pragma once

#include "data/chat/jinja/text.h"

// The bytes of the character at `at`.
int str_width(Span span, int64_t at);
int64_t str_length(Task *task, Span span); // in characters
// The place `count` characters after `at`, or the end.
int64_t str_skip(Task *task, Span span, int64_t at, int64_t count);

// Where `part` first stands at or after `from`, or -1.
int64_t str_find(Task *task, Span span, int64_t from, Span part);

// Whether the character that starts the span is white space to Python.
bool str_is_space(Span span);

typedef enum { STRIP_LEFT = 1, STRIP_RIGHT = 2, STRIP_BOTH = 3 } StripSides;

// Takes off the characters in `set`, or white space if it is NULL.
Span str_strip(Task *task, Span span, StripSides sides, const Span *set);

// At most `count` times, unless that is negative. What is put in keeps its own marks.
Text str_replace(Task *task, Text text, Span old, Text replacement, int64_t count);

typedef enum { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZE } LetterCase;

// Text that is not ASCII is refused.
Text str_change_case(Task *task, Text text, LetterCase wanted);

// The four classes of character that GPT-2 tells apart when it splits a text into words.
#pragma once

#include "core/shared.h"

typedef enum {
    UNICODE_OTHER,
    UNICODE_LETTER, // \p{L}
    UNICODE_NUMBER, // \p{N}
    UNICODE_SPACE,  // \s
} UnicodeClass;

typedef struct {
    UnicodeClass kind;
    int16_t bytes; // so that a Character fits one register
    bool is_word;  // \w, which has marks and '_', and of the numbers only digits and letters
} Character;

// The first and the last character of a UTF-8 text of at least one byte. A byte that belongs to no
// valid character counts as a character of its own, of UNICODE_OTHER.
Character unicode_first(const char *text, int64_t bytes);
Character unicode_last(const char *text, int64_t bytes);

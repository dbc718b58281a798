// What the stages ask about a character. The answers are those of the `tokenizers` package, whose
// parts follow three versions of Unicode, so they do not depend on the libraries installed here.
#pragma once

#include "data/tokenizer/span.h"

typedef enum {
    UNICODE_OTHER,
    UNICODE_LETTER, // \p{L}
    UNICODE_NUMBER, // \p{N}
    UNICODE_SPACE,  // \s
} UnicodeClass;

typedef enum {
    NFC_INERT,  // normalization neither changes it nor reaches across it
    NFC_BASE,   // it stays as it is, unless what follows is NFC_ACTIVE
    NFC_ACTIVE, // it may be replaced, reordered, or composed with what precedes it
} NfcRole;

// It fits one register.
typedef struct {
    uint8_t kind, nfc_role; // a UnicodeClass and an NfcRole
    uint8_t bytes;
    bool is_valid;
    bool is_word;  // \w, which has marks and '_', and of the numbers only digits and letters
    bool is_digit; // to a "Digits" step: \p{N}, in a later version of Unicode
} Character;

// The first and the last character of a UTF-8 text that is not empty. A byte that belongs to no
// valid character counts as a character of its own, of UNICODE_OTHER.
Character unicode_first(Span text);
Character unicode_last(Span text);

// Of a valid character.
uint32_t unicode_code_point(const char *character, int bytes);

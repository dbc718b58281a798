#include "data/tokenizer/unicode.h"

#include "core/io/utf8.h"
#include "data/tokenizer/unicode_table.h"

enum { FLAG_BITS = 8, KIND_MASK = 3, WORD_BIT = 4, DIGIT_BIT = 8, NFC_SHIFT = 4, NFC_MASK = 3 };

static const Character invalid_byte = {.kind = UNICODE_OTHER, .nfc_role = NFC_INERT, .bytes = 1};

static Character classify(uint32_t code_point, int bytes) {
    const uint32_t *run = unicode_runs;
    for (int count = LENGTH(unicode_runs); count > 1; count -= count / 2)
        run += run[count / 2] >> FLAG_BITS <= code_point ? count / 2 : 0;
    return (Character){.kind = *run & KIND_MASK,
                       .nfc_role = *run >> NFC_SHIFT & NFC_MASK,
                       .bytes = (uint8_t)bytes,
                       .is_valid = true,
                       .is_word = (*run & WORD_BIT) != 0,
                       .is_digit = (*run & DIGIT_BIT) != 0};
}

static Character ascii[0x80]; // spares most text the search

__attribute__((constructor)) static void classify_ascii(void) {
    for (int byte = 0; byte < LENGTH(ascii); byte++) ascii[byte] = classify(byte, 1);
}

uint32_t unicode_code_point(const char *character, int bytes) {
    uint32_t code_point = (uint8_t)character[0] & (bytes == 1 ? 0x7fU : 0x7fU >> bytes);
    for (int i = 1; i < bytes; i++) code_point = code_point << 6 | ((uint8_t)character[i] & 0x3fU);
    return code_point;
}

Character unicode_first(Span text) {
    if (span_first(text) < LENGTH(ascii)) return ascii[span_first(text)];
    int bytes = utf8_length(text.start, text.bytes);
    return bytes > 0 ? classify(unicode_code_point(text.start, bytes), bytes) : invalid_byte;
}

Character unicode_last(Span text) {
    for (int bytes = 1; bytes <= smaller(text.bytes, UTF8_MAX_BYTES); bytes++) {
        Span tail = span_from(text, text.bytes - bytes);
        if (utf8_length(tail.start, bytes) == bytes) return unicode_first(tail);
    }
    return invalid_byte;
}

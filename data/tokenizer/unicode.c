#include "data/tokenizer/unicode.h"

#include "core/io/utf8.h"
#include "data/tokenizer/unicode_table.h"

enum { CLASS_BITS = 4, KIND_MASK = 3, WORD_BIT = 4, ASCII_RUNS = 16 };

static const Character invalid_byte = {.kind = UNICODE_OTHER, .bytes = 1};

static Character classify(uint32_t code_point, int bytes) {
    const uint32_t *run = unicode_runs;
    int count = code_point < 0x80 ? ASCII_RUNS : LENGTH(unicode_runs);
    for (; count > 1; count -= count / 2)
        run += run[count / 2] >> CLASS_BITS <= code_point ? count / 2 : 0;
    return (Character){(UnicodeClass)(*run & KIND_MASK), (int16_t)bytes, (*run & WORD_BIT) != 0};
}

Character unicode_first(const char *text, int64_t bytes) {
    uint32_t code_point = (unsigned char)text[0];
    if (code_point < 0x80) return classify(code_point, 1);
    int length = utf8_length(text, bytes);
    if (length == 0) return invalid_byte;
    code_point &= 0x7fU >> length;
    for (int i = 1; i < length; i++) code_point = code_point << 6 | ((uint8_t)text[i] & 0x3fU);
    return classify(code_point, length);
}

Character unicode_last(const char *text, int64_t bytes) {
    for (int length = 1; length <= smaller(bytes, UTF8_MAX_BYTES); length++) {
        const char *start = text + bytes - length;
        if (utf8_length(start, length) == length) return unicode_first(start, length);
    }
    return invalid_byte;
}

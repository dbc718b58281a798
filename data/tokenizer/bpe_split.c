// GPT-2's pre-tokenizer. No token crosses the edge of a word, and a word is a match of
//
//     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
//
// which is a contraction, or a run of one class of character, with the space before it if any.
#include <string.h>

#include "data/tokenizer/bpe.h"
#include "data/tokenizer/unicode.h"

static int64_t contraction_bytes(const char *text, int64_t bytes) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (int i = 0; text[0] == '\'' && i < LENGTH(contractions); i++) {
        int64_t length = (int64_t)strlen(contractions[i]);
        if (length <= bytes && memcmp(text, contractions[i], length) == 0) return length;
    }
    return 0;
}

int64_t bpe_word_bytes(const char *text, int64_t bytes) {
    int64_t contraction = contraction_bytes(text, bytes);
    if (contraction > 0) return contraction;
    int64_t last = text[0] == ' ' && bytes > 1; // where the last character so far starts
    Character first = unicode_first(text + last, bytes - last);
    for (int64_t end = last + first.bytes; end < bytes;) {
        Character next = unicode_first(text + end, bytes - end);
        // A run of white space leaves its last character, which may start the next word.
        if (next.kind != first.kind) return first.kind == UNICODE_SPACE && last > 0 ? last : end;
        last = end;
        end += next.bytes;
    }
    return bytes;
}

// A word ends where the class changes, except within a contraction, and after white space, whose
// words depend on what follows.
bool bpe_can_cut(const Bpe *bpe, const char *text, int64_t bytes, int64_t at) {
    const char *rest = text + at;
    bool is_whole = utf8_length(rest, bytes - at) > 0;
    if (!is_whole && bytes - at < UTF8_MAX_BYTES) return false; // it may be cut short
    UnicodeClass before = unicode_last(text, at).kind;
    UnicodeClass after = unicode_first(rest, bytes - at).kind;
    if (before == UNICODE_SPACE) return false;
    bool ends_word = is_whole && before != after && (rest[-1] != '\'' || after != UNICODE_LETTER);
    return added_can_cut(&bpe->added, text, bytes, at, ends_word);
}

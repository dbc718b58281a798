// What the three kinds of tokenizer do, each in its own way.
#include "data/tokenizer/tokenizer.h"

#include <string.h>

#include "data/tokenizer/bpe.h"

Tokenizer tokenizer_of_bytes(void) {
    return (Tokenizer){.kind = TOKENIZER_BYTES, .vocab = BYTE_VALUES, .end_of_text = TOKEN_NONE};
}

Tokenizer tokenizer_of_palette(const Palette *palette) {
    int32_t start = palette_start_token(palette);
    return (Tokenizer){
        .kind = TOKENIZER_PALETTE, .vocab = start + 1, .end_of_text = start, .palette = *palette};
}

void tokenizer_free(Tokenizer *tokenizer) {
    bpe_free(tokenizer->bpe);
    file_copies_free(&tokenizer->files);
    *tokenizer = (Tokenizer){0};
}

bool tokenizer_shrink(Tokenizer *tokenizer, int64_t vocab) {
    Bpe *bpe = tokenizer->bpe;
    if (!bpe || vocab >= bpe->vocab || vocab < bpe->listed) return false;
    tokenizer->vocab = bpe->vocab = (int32_t)vocab;
    added_keep_below(&bpe->added, bpe->vocab);
    if (tokenizer->end_of_text >= vocab) tokenizer->end_of_text = TOKEN_NONE;
    return true;
}

bool tokenizer_equal(const Tokenizer *a, const Tokenizer *b) {
    if (a->kind != b->kind || a->vocab != b->vocab) return false;
    if (a->kind == TOKENIZER_BYTES) return true;
    if (a->kind == TOKENIZER_BPE) return bpe_equal(a->bpe, b->bpe);
    return a->palette.side == b->palette.side &&
           memcmp(a->palette.colors, b->palette.colors,
                  a->palette.count * sizeof a->palette.colors[0]) == 0;
}

int64_t tokenizer_encode(int32_t *ids, const Tokenizer *tokenizer, const char *text,
                         int64_t bytes) {
    if (tokenizer->kind == TOKENIZER_PALETTE) return 0;
    if (tokenizer->kind == TOKENIZER_BPE) return bpe_encode(ids, tokenizer->bpe, text, bytes);
    for (int64_t i = 0; i < bytes; i++) ids[i] = (unsigned char)text[i];
    return bytes;
}

int64_t tokenizer_safe_cut(const Tokenizer *tokenizer, const char *text, int64_t bytes) {
    if (tokenizer->kind != TOKENIZER_BPE) return bytes;
    for (int64_t at = bytes - 1; at > 0; at--)
        if (bpe_can_cut(tokenizer->bpe, text, bytes, at)) return at;
    return 0;
}

bool tokenizer_is_stop(const Tokenizer *tokenizer, int32_t id) {
    for (int i = 0; i < tokenizer->stop_count; i++)
        if (tokenizer->stops[i] == id) return true;
    return id == tokenizer->end_of_text;
}

const char *tokenizer_decode(int64_t *bytes, const Tokenizer *tokenizer, int32_t id) {
    static char every_byte[BYTE_VALUES];
    *bytes = id >= 0 && id < tokenizer->vocab && tokenizer->kind != TOKENIZER_PALETTE;
    if (*bytes == 0) return "";
    if (tokenizer->kind == TOKENIZER_BPE) return bpe_token(bytes, tokenizer->bpe, id);
    every_byte[id] = (char)id;
    return &every_byte[id];
}

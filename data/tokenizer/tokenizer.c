// What the three kinds of tokenizer do, each in its own way.
#include "data/tokenizer/tokenizer.h"

#include "data/tokenizer/cut.h"
#include "data/tokenizer/encode.h"

Tokenizer tokenizer_of_bytes(void) {
    return (Tokenizer){.kind = TOKENIZER_BYTES, .vocab = BYTE_VALUES, .end_of_text = TOKEN_NONE};
}

Tokenizer tokenizer_of_palette(const Palette *palette) {
    int32_t start = palette_start_token(palette);
    return (Tokenizer){
        .kind = TOKENIZER_PALETTE, .vocab = start + 1, .end_of_text = start, .palette = *palette};
}

void tokenizer_free(Tokenizer *tokenizer) {
    stages_free(tokenizer->stages);
    file_copies_free(&tokenizer->files);
    *tokenizer = (Tokenizer){0};
}

bool tokenizer_shrink(Tokenizer *tokenizer, int64_t vocab) {
    Stages *stages = tokenizer->stages;
    if (!stages || vocab >= stages->bpe.vocab || vocab < stages->bpe.listed) return false;
    tokenizer->vocab = vocab;
    if (tokenizer->end_of_text >= vocab) tokenizer->end_of_text = TOKEN_NONE;
    stages_shrink(stages, (int32_t)vocab);
    stages_prepare(stages, tokenizer->end_of_text);
    return true;
}

bool tokenizer_equal(const Tokenizer *a, const Tokenizer *b) {
    if (a->kind != b->kind || a->vocab != b->vocab) return false;
    if (a->kind == TOKENIZER_BYTES) return true;
    if (a->kind == TOKENIZER_BPE) return stages_equal(a->stages, b->stages);
    return a->palette.side == b->palette.side &&
           memcmp(a->palette.colors, b->palette.colors,
                  a->palette.count * sizeof a->palette.colors[0]) == 0;
}

Specials tokenizer_specials(const Tokenizer *tokenizer) {
    return tokenizer->stages ? tokenizer->stages->specials : SPECIALS_NONE;
}

bool tokenizer_parts_documents(const Tokenizer *tokenizer) {
    return tokenizer->stages && tokenizer->stages->parts_documents;
}

void tokenizer_encode(TokenList *out, const Tokenizer *tokenizer, Span text, TextStart start) {
    if (tokenizer->kind == TOKENIZER_BPE) encode_text(out, tokenizer->stages, text, start);
    if (tokenizer->kind != TOKENIZER_BYTES) return;
    int32_t *ids = token_list_reserve(out, text.bytes);
    for (int64_t i = 0; i < text.bytes; i++) ids[i] = (uint8_t)text.start[i];
    out->count += text.bytes;
}

TokenList tokenizer_encode_prompt(const Tokenizer *tokenizer, const char *prompt) {
    TokenList list = {0};
    int32_t begin = tokenizer_specials(tokenizer).begin;
    tokenizer_encode(&list, tokenizer, span_of(prompt), START_OF_DOCUMENT);
    if (list.count >= 2 && list.ids[0] == begin && list.ids[1] == begin)
        memmove(list.ids, list.ids + 1, --list.count * sizeof *list.ids);
    if (list.count == 0) token_list_add(&list, begin);
    if (list.count == 0) token_list_add(&list, tokenizer->end_of_text);
    if (list.count == 0) tokenizer_encode(&list, tokenizer, span_of("\n"), START_OF_DOCUMENT);
    if (list.count == 0) token_list_add(&list, 0);
    return list;
}

TextCut tokenizer_safe_cut(const Tokenizer *tokenizer, Span text) {
    TextCut cut = {text.bytes, START_MIDWAY};
    if (tokenizer->kind == TOKENIZER_BPE)
        cut.at = cut_find_last(&cut.start, tokenizer->stages, text);
    return cut;
}

bool tokenizer_is_stop(const Tokenizer *tokenizer, int32_t id) {
    for (int i = 0; i < tokenizer->stop_count; i++)
        if (tokenizer->stops[i] == id) return true;
    return id == tokenizer->end_of_text;
}

Span tokenizer_token(const Tokenizer *tokenizer, int32_t id) {
    static char every_byte[BYTE_VALUES];
    if (id < 0 || id >= tokenizer->vocab || tokenizer->kind == TOKENIZER_PALETTE)
        return span_of("");
    if (tokenizer->kind == TOKENIZER_BPE) return bpe_token(&tokenizer->stages->bpe, id);
    every_byte[id] = (char)id;
    return (Span){&every_byte[id], 1};
}

void tokenizer_decode(TextBuffer *text, const Tokenizer *tokenizer, int32_t id, bool is_first) {
    const Stages *stages = tokenizer->stages;
    Span token = tokenizer_token(tokenizer, id);
    if (!stages || stages->bpe.is_byte_level || token.bytes == 0) {
        text_buffer_append(text, token);
        return;
    }
    const AddedToken *added = added_with_id(&stages->normalized_tokens, id);
    decode_token(text, &stages->decoder, added ? added_text(added) : token, is_first);
}

#include "test/support/tokenizer_checks.h"

TokenList encode_whole(const Tokenizer *tokenizer, const char *text, int64_t bytes) {
    TokenList list = {0};
    tokenizer_encode(&list, tokenizer, (Span){text, bytes}, START_OF_DOCUMENT);
    TokenList kept = {test_allocate(list.count + 1, sizeof *list.ids), list.count, list.count};
    for (int64_t i = 0; i < list.count; i++) kept.ids[i] = list.ids[i];
    free(list.ids);
    return kept;
}

void check_ids(TokenList found, const int32_t *wanted, int64_t count) {
    CHECK_EQUAL(found.count, count);
    for (int64_t i = 0; i < count; i++) CHECK_EQUAL(found.ids[i], wanted[i]);
}

void check_tokens(const Tokenizer *tokenizer, const char *text, const char *wanted) {
    TokenList list = encode_whole(tokenizer, text, (int64_t)strlen(text));
    TextBuffer shown = {0};
    for (int64_t i = 0; i < list.count; i++) {
        text_buffer_append(&shown, tokenizer_token(tokenizer, list.ids[i]));
        text_buffer_append(&shown, span_of("|"));
    }
    Span found = text_buffer_span(&shown);
    CHECK_THAT(span_equal(found, span_of(wanted)), "\"%s\" became %.*s, but should be %s", text,
               (int)found.bytes, found.start, wanted);
    free(shown.start);
}

int check_cuts(const Tokenizer *tokenizer, const char *text, int64_t bytes) {
    Span whole = {text, bytes};
    TokenList wanted = encode_whole(tokenizer, text, bytes), parts = {0};
    int places = 0;
    for (int64_t seen = 0, last = 0; seen <= bytes; seen++) {
        TextCut cut = tokenizer_safe_cut(tokenizer, span_before(whole, seen));
        if (cut.at == 0 || cut.at == last) continue;
        test_note("at byte %d of \"%s\"", (int)cut.at, text);
        parts.count = 0;
        tokenizer_encode(&parts, tokenizer, span_before(whole, cut.at), START_OF_DOCUMENT);
        tokenizer_encode(&parts, tokenizer, span_from(whole, cut.at), cut.start);
        check_ids(parts, wanted.ids, wanted.count);
        last = cut.at;
        places++;
    }
    free(parts.ids);
    return places;
}

// The input is the files of a model's folder, in the order below with a NUL after each, and then a
// text. An empty part is a missing file. A tokenizer that loads must give the same ids when the
// text is cut, and if it is byte-level and changes no byte, give the text back.
#include <stdio.h>

#include "data/tokenizer/listing.h"
#include "data/tokenizer/stages.h"
#include "test/fuzz/fuzz.h"

static const char *const file_names[] = {TOKENIZER_FILE,        "vocab.json",        "merges.txt",
                                         TOKENIZER_CONFIG_FILE, "added_tokens.json", PALETTE_FILE};

static bool holds(Span text, Span part) {
    return span_find(text, part) < text.bytes;
}

static bool keeps_every_byte(const Stages *stages, Span text) {
    bool keeps = stages->bpe.is_byte_level && stages->normalizer.count == 0 &&
                 stages->specials.begin == TOKEN_NONE && !holds(text, span_of(DOCUMENT_BREAK));
    for (int i = 0; i < stages->splitter.count; i++) {
        const SplitStep *step = &stages->splitter.steps[i];
        keeps &= step->prefix == PREFIX_NEVER && step->kind != SPLIT_METASPACE && !step->drops_gaps;
    }
    for (int64_t i = 0; i < text.bytes; i++)
        keeps &= stages->bpe.byte_ids[(uint8_t)text.start[i]] != TOKEN_NONE;
    for (int32_t i = 0; i < stages->added.count; i++) {
        const AddedToken *token = &stages->added.tokens[i];
        bool is_lossy = token->lstrip || token->rstrip ||
                        !span_equal(bpe_token(&stages->bpe, token->id), added_text(token));
        keeps &= !is_lossy || !holds(text, added_text(token));
    }
    return keeps;
}

static void demand_same_when_cut(const Tokenizer *tokenizer, Span text, TokenList whole) {
    TokenList parts = {0};
    TextStart start = START_OF_DOCUMENT;
    for (int64_t seen = 1; seen < text.bytes; seen++) {
        TextCut cut = tokenizer_safe_cut(tokenizer, span_before(text, seen));
        if (cut.at == 0) {
            seen += seen / 8;
            continue;
        }
        tokenizer_encode(&parts, tokenizer, span_before(text, cut.at), start);
        text = span_from(text, cut.at);
        start = cut.start;
        seen = 0;
    }
    tokenizer_encode(&parts, tokenizer, text, start);
    DEMAND(parts.count == whole.count);
    for (int64_t i = 0; i < whole.count; i++) DEMAND(parts.ids[i] == whole.ids[i]);
    free(parts.ids);
}

static void demand_round_trip(const Tokenizer *tokenizer, Span text) {
    TokenList list = {0};
    TextBuffer decoded = {0};
    tokenizer_encode(&list, tokenizer, text, START_OF_DOCUMENT);
    for (int64_t i = 0; i < list.count; i++) {
        DEMAND(list.ids[i] >= 0 && list.ids[i] < tokenizer->vocab);
        tokenizer_decode(&decoded, tokenizer, list.ids[i], i == 0);
    }
    if (!tokenizer->stages || keeps_every_byte(tokenizer->stages, text))
        DEMAND(span_equal(text_buffer_span(&decoded), text));
    demand_same_when_cut(tokenizer, text, list);
    free(decoded.start);
    free(list.ids);

    TokenListing listing = token_listing_create(tokenizer);
    DEMAND(listing.token_count == tokenizer->vocab && listing.end < listing.token_count);
    token_listing_free(&listing);
}

static void remove_files(void) {
    for (int i = 0; i < LENGTH(file_names); i++) remove(file_names[i]);
}

static void demand_same_when_saved(const Tokenizer *tokenizer) {
    Tokenizer copy;
    remove_files();
    DEMAND(tokenizer_save(tokenizer, ".", &fuzz_error) && tokenizer_load(&copy, ".", &fuzz_error));
    DEMAND(tokenizer_equal(tokenizer, &copy));
    tokenizer_free(&copy);
}

void fuzz_one(Bytes input) {
    remove_files();
    for (int i = 0; i < LENGTH(file_names); i++) {
        Bytes part = fuzz_take_part(&input);
        if (part.bytes > 0) fuzz_write_file(file_names[i], part);
    }
    Tokenizer tokenizer;
    if (!fuzz_accepted(tokenizer_load(&tokenizer, ".", &fuzz_error))) return;
    if (tokenizer.kind != TOKENIZER_PALETTE)
        demand_round_trip(&tokenizer, (Span){input.start, input.bytes});
    if (tokenizer.kind != TOKENIZER_BYTES) demand_same_when_saved(&tokenizer);
    tokenizer_free(&tokenizer);
}

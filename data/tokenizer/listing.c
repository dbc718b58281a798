#include "data/tokenizer/listing.h"

#include <stdlib.h>

#include "data/tokenizer/stages.h"

#define METASPACE "\xe2\x96\x81" // U+2581

// ---- The scheme

static TokenScheme find_byte_level_scheme(const Stages *stages) {
    const Splitter *splitter = &stages->splitter;
    const SplitStep *first = splitter->steps, *last = &splitter->steps[splitter->count - 1];
    if (splitter->count > 2 || last->prefix != PREFIX_NEVER) return SCHEME_OTHER;
    bool is_as_written = stages->normalizer.count == 0, merges_all = !stages->bpe.keeps_whole_words;
    if (first->known == PATTERN_LLAMA3 && !last->splits && is_as_written) return SCHEME_LLAMA3;
    if (first->known == PATTERN_QWEN2 && !last->splits && merges_all &&
        (is_as_written ||
         normalizer_equal(&stages->normalizer, &(Normalizer){{{.kind = NORMALIZE_NFC}}, 1})))
        return SCHEME_QWEN2;
    if (!is_as_written || !merges_all || (!last->splits && stages->bpe.merge_count > 0))
        return SCHEME_OTHER;
    if (first == last) return SCHEME_GPT2;
    return first->kind == SPLIT_DIGITS && first->splits ? SCHEME_SMOLLM : SCHEME_OTHER;
}

static TokenScheme find_sentencepiece_scheme(const Stages *stages) {
    static const Normalizer plain = {{{NORMALIZE_REPLACE, " ", METASPACE}}, 1};
    static const Normalizer prefixed = {
        {{NORMALIZE_PREPEND, "", METASPACE}, {NORMALIZE_REPLACE, " ", METASPACE}}, 2};
    const Splitter *splitter = &stages->splitter;
    const SplitStep *step = splitter->steps;
    if (!stages->bpe.has_full_fallback || stages->bpe.keeps_whole_words) return SCHEME_OTHER;
    if (splitter->count == 0 && normalizer_equal(&stages->normalizer, &plain))
        return SCHEME_SENTENCEPIECE;
    if (splitter->count == 0 && normalizer_equal(&stages->normalizer, &prefixed))
        return SCHEME_SENTENCEPIECE_PREFIXED;
    if (splitter->count != 1 || stages->normalizer.count > 0 || step->kind != SPLIT_METASPACE ||
        step->splits || strcmp(step->space, METASPACE) != 0)
        return SCHEME_OTHER;
    return step->prefix == PREFIX_NEVER ? SCHEME_SENTENCEPIECE : SCHEME_SENTENCEPIECE_PREFIXED;
}

// ---- The lists

static ListedToken list_token(Span token, bool is_byte_level, TokenKind kind) {
    ListedToken listed = {heap_allocate(2 * token.bytes + 1, 1), token.bytes, kind};
    if (is_byte_level)
        listed.bytes = bpe_spell(listed.spelling, token.start, token.bytes);
    else
        memcpy(listed.spelling, token.start, token.bytes);
    return listed;
}

static void mark_kinds(ListedToken *tokens, const Stages *stages) {
    for (int32_t i = 0; i < stages->added.count; i++) {
        const AddedToken *token = &stages->added.tokens[i];
        free(tokens[token->id].spelling);
        tokens[token->id] =
            list_token(added_text(token), false, token->is_special ? TOKEN_SPECIAL : TOKEN_ADDED);
    }
    const Bpe *bpe = &stages->bpe;
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        if (bpe->fallback_ids[byte] != TOKEN_NONE)
            tokens[bpe->fallback_ids[byte]].kind = TOKEN_BYTE;
    if (bpe->unknown != TOKEN_NONE) tokens[bpe->unknown].kind = TOKEN_UNKNOWN;
}

static void list_stages(TokenListing *listing, const Stages *stages) {
    const Bpe *bpe = &stages->bpe;
    listing->scheme =
        bpe->is_byte_level ? find_byte_level_scheme(stages) : find_sentencepiece_scheme(stages);
    mark_kinds(listing->tokens, stages);
    listing->merges = heap_allocate(bpe->merge_count, sizeof(ListedMerge));
    for (int32_t rank = 0; rank < bpe->merge_count; rank++) {
        Merge merge = bpe->merges[rank];
        if (*bpe_rank_slot(bpe, merge.left, merge.right) == rank) // or else it is repeated later
            listing->merges[listing->merge_count++] =
                (ListedMerge){merge.left, merge.right, merge.merged};
    }
    listing->adds_begin = stages->specials.begin != TOKEN_NONE;
    listing->adds_end = stages->specials.end != TOKEN_NONE;
    listing->begin = listing->adds_begin ? stages->specials.begin : stages->named_begin;
    listing->unknown = bpe->unknown != TOKEN_NONE ? bpe->unknown : stages->named_unknown;
    listing->padding = stages->named_padding;
}

TokenListing token_listing_create(const Tokenizer *tokenizer) {
    TokenListing listing = {.begin = TOKEN_NONE,
                            .end = tokenizer->end_of_text,
                            .unknown = TOKEN_NONE,
                            .padding = TOKEN_NONE};
    if (tokenizer->kind == TOKENIZER_PALETTE) return listing;
    const Stages *stages = tokenizer->stages;
    listing.scheme = SCHEME_BYTES;
    listing.token_count = tokenizer->vocab;
    listing.tokens = heap_allocate(listing.token_count, sizeof(ListedToken));
    for (int32_t id = 0; id < listing.token_count; id++)
        listing.tokens[id] = list_token(tokenizer_token(tokenizer, id),
                                        !stages || stages->bpe.is_byte_level, TOKEN_NORMAL);
    if (stages) list_stages(&listing, stages);
    return listing;
}

void token_listing_free(TokenListing *listing) {
    for (int64_t id = 0; id < listing->token_count; id++) free(listing->tokens[id].spelling);
    free(listing->tokens);
    free(listing->merges);
    *listing = (TokenListing){0};
}

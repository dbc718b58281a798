#include "data/tokenizer/stages.h"

#include <stdlib.h>

bool stages_are_gpt2(const Stages *stages) {
    const SplitStep *step = stages->splitter.steps;
    return stages->normalizer.count == 0 && stages->splitter.count == 1 &&
           step->kind == SPLIT_BYTE_LEVEL && stages->specials.begin == TOKEN_NONE &&
           stages->specials.end == TOKEN_NONE;
}

// With no normalizer and one kind of token, one pass finds them all.
static bool needs_two_passes(const Stages *stages) {
    for (int32_t i = 0; i < stages->added.count; i++)
        if (!stages->added.tokens[i].is_normalized) return true;
    return stages->normalizer.count > 0;
}

void stages_prepare(Stages *stages, int32_t end_of_text) {
    added_free(&stages->raw_tokens);
    added_free(&stages->normalized_tokens);
    bool has_two_passes = needs_two_passes(stages);
    NormalizeWork work = {0};
    for (int32_t i = 0; i < stages->added.count; i++) {
        AddedToken token = stages->added.tokens[i];
        if (token.is_normalized && has_two_passes) {
            Span text =
                normalize(&work, &stages->normalizer, added_text(&token), START_OF_DOCUMENT);
            token.text = (char *)text.start;
            token.bytes = text.bytes;
            added_put(&stages->normalized_tokens, token);
        } else {
            added_put(&stages->raw_tokens, token);
        }
    }
    normalize_work_free(&work);

    // If one token both begins and ends a text, a document's beginning is the last one's end.
    Specials specials = stages->specials;
    bool is_shared = specials.begin == end_of_text && specials.end == TOKEN_NONE;
    stages->separator = is_shared ? TOKEN_NONE : end_of_text;
    stages->parts_documents = end_of_text != TOKEN_NONE || !stages_are_gpt2(stages) ||
                              stages->splitter.steps[0].prefix != PREFIX_NEVER;
}

void stages_shrink(Stages *stages, int32_t vocab) {
    AddedTokens kept = {0};
    for (int32_t i = 0; i < stages->added.count; i++)
        if (stages->added.tokens[i].id < vocab) added_put(&kept, stages->added.tokens[i]);
    added_free(&stages->added);
    stages->added = kept;
    stages->bpe.vocab = vocab;
    int32_t *roles[] = {&stages->specials.begin, &stages->specials.end, &stages->named_begin,
                        &stages->named_unknown, &stages->named_padding};
    for (int i = 0; i < LENGTH(roles); i++)
        if (*roles[i] >= vocab) *roles[i] = TOKEN_NONE;
}

bool stages_equal(const Stages *a, const Stages *b) {
    return added_equal(&a->raw_tokens, &b->raw_tokens) &&
           normalizer_equal(&a->normalizer, &b->normalizer) &&
           added_equal(&a->normalized_tokens, &b->normalized_tokens) &&
           splitter_equal(&a->splitter, &b->splitter) && bpe_equal(&a->bpe, &b->bpe) &&
           a->specials.begin == b->specials.begin && a->specials.end == b->specials.end &&
           a->separator == b->separator;
}

void stages_free(Stages *stages) {
    if (!stages) return;
    added_free(&stages->raw_tokens);
    added_free(&stages->normalized_tokens);
    added_free(&stages->added);
    splitter_free(&stages->splitter);
    bpe_free(&stages->bpe);
    free(stages);
}

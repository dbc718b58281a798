#include "data/tokenizer/listing.h"

#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "data/tokenizer/bpe.h"

TokenListing token_listing_create(const Tokenizer *tokenizer) {
    int32_t end = tokenizer->end_of_text;
    TokenListing listing = {.begin = end, .end = end, .unknown = TOKEN_NONE, .padding = TOKEN_NONE};
    if (tokenizer->kind == TOKENIZER_PALETTE) return listing;
    const Bpe *bpe = tokenizer->bpe;
    listing.scheme = !bpe ? SCHEME_BYTES : bpe->splits_digits ? SCHEME_SMOLLM : SCHEME_GPT2;
    listing.token_count = tokenizer->vocab;
    listing.tokens = heap_allocate(listing.token_count, sizeof(ListedToken));
    for (int32_t id = 0; id < listing.token_count; id++) {
        int64_t bytes = 0;
        const char *text = tokenizer_decode(&bytes, tokenizer, id);
        ListedToken *token = &listing.tokens[id];
        token->spelling = heap_allocate(2 * bytes + 1, 1);
        token->bytes = bpe_spell(token->spelling, text, bytes);
        const AddedToken *added = bpe ? added_find(&bpe->added, text, bytes) : NULL;
        if (!added || added->id != id) continue;
        *token = (ListedToken){strcpy(token->spelling, added->text), bytes, TOKEN_SPECIAL};
    }
    listing.merge_count = bpe ? bpe->merge_count : 0;
    listing.merges = heap_allocate(listing.merge_count, sizeof(ListedMerge));
    if (listing.merge_count > 0)
        memcpy(listing.merges, bpe->merges, listing.merge_count * sizeof(ListedMerge));
    return listing;
}

void token_listing_free(TokenListing *listing) {
    for (int64_t id = 0; id < listing->token_count; id++) free(listing->tokens[id].spelling);
    free(listing->tokens);
    free(listing->merges);
    *listing = (TokenListing){0};
}

// A tokenizer as plain lists, for writing it in another program's format.
#pragma once

#include "data/tokenizer/tokenizer.h"

// The well-known tokenizer whose stages these amount to.
typedef enum {
    SCHEME_OTHER, // also a palette, whose lists are empty
    SCHEME_BYTES, // 256 tokens in GPT-2's spelling, and no merges
    SCHEME_GPT2,
    SCHEME_SMOLLM,
    SCHEME_LLAMA3,
    SCHEME_QWEN2,
    SCHEME_SENTENCEPIECE,          // U+2581 for a space, byte fallback, and no split
    SCHEME_SENTENCEPIECE_PREFIXED, // the same, with a space before the text
} TokenScheme;

typedef enum {
    TOKEN_NORMAL,
    TOKEN_SPECIAL,
    TOKEN_ADDED, // but not special
    TOKEN_BYTE,  // "<0x0A>", under byte fallback
    TOKEN_UNKNOWN,
} TokenKind;

typedef struct {
    char *spelling; // as the files have it. It ends in a NUL, but may hold one too
    int64_t bytes;
    TokenKind kind;
} ListedToken;

typedef struct {
    int32_t left, right, merged; // ids
} ListedMerge;

typedef struct {
    TokenScheme scheme;
    ListedToken *tokens; // by id
    ListedMerge *merges; // by rank
    int64_t token_count, merge_count;
    int32_t begin, end, unknown, padding; // ids, or TOKEN_NONE
    bool adds_begin, adds_end;            // to every text
} TokenListing;

TokenListing token_listing_create(const Tokenizer *tokenizer);
void token_listing_free(TokenListing *listing);

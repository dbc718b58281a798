// The stage "model", which turns a word into tokens.
#pragma once

#include "data/tokenizer/bpe.h"

typedef struct Symbol Symbol;
typedef struct CachedWord CachedWord;

// One thread's working memory.
typedef struct {
    const Bpe *bpe;
    CachedWord *cache;    // by a word's hash; the latest word wins
    int64_t cached_words; // a power of two
    TokenList units;      // the word before any merge
    uint16_t *widths;     // of each token so far, in units
    Symbol *symbols;
    uint64_t *heap;
    int64_t width_capacity, symbol_capacity, heap_count;
} Merger;

// `bytes` is about how much text it will see.
Merger merger_create(const Bpe *bpe, int64_t bytes);
void merger_free(Merger *merger);

// Appends the tokens of a word that is not empty.
void merge_word(TokenList *out, Merger *merger, Span word);

// Whether the two sides of a place between characters of a word can be merged apart.
bool merge_can_part(const Bpe *bpe, Sides sides);

// The tokens and merges of a byte-pair encoding (Sennrich et al., "Neural Machine Translation of
// Rare Words with Subword Units", 2016). A word starts as one token for each unit, and then the
// adjacent pair that comes first in a list of merges becomes one token, until no pair is listed.
// The units are bytes, as in GPT-2 (Radford et al., 2019), or characters, as in SentencePiece.
#pragma once

#include "core/io/utf8.h"
#include "data/tokenizer/span.h"

enum {
    BPE_MAX_VOCAB = 1 << 19,
    BPE_MAX_MERGES = 1 << 20,
    BPE_MAX_TOKEN_BYTES = 1024,
    BPE_SPELLING_BYTES = 2 * BPE_MAX_TOKEN_BYTES + 1,
    RANK_NONE = -1,
};

typedef struct {
    int32_t left, right, merged;
} Merge;

// An open-addressing table of indices, with linear probing. A free slot holds -1.
typedef struct {
    int32_t *slots;
    uint64_t mask; // the number of slots, less 1
} HashTable;

typedef struct {
    int32_t vocab;   // with the added tokens
    int32_t listed;  // the ids below this are in the vocabulary's file, and the rest only added
    char *bytes;     // of every token, in the order of the ids
    int64_t *starts; // [vocab + 1], in `bytes`
    Merge *merges;   // a merge's index is its rank
    int32_t merge_count;
    HashTable ids, ranks; // by a token's bytes, and by a merge's pair
    BytePairs seams;      // the bytes that meet in some merge

    bool is_byte_level;
    bool keeps_whole_words; // "ignore_merges": a word that is a token is not merged
    // Any of these ids may be TOKEN_NONE. A unit with no token becomes its bytes' fallback tokens,
    // or else the unknown token, or else nothing.
    int32_t byte_ids[BYTE_VALUES];
    int32_t fallback_ids[BYTE_VALUES]; // of "<0x00>" to "<0xFF>", under "byte_fallback"
    int32_t unknown;
    bool fuses_unknown;     // a run of such units is one unknown token
    bool has_full_fallback; // every byte has a fallback token, and no merge takes one
} Bpe;

static inline Span bpe_token(const Bpe *bpe, int32_t id) {
    return (Span){bpe->bytes + bpe->starts[id], bpe->starts[id + 1] - bpe->starts[id]};
}

HashTable bpe_table_for(int64_t count);
uint64_t bpe_hash(Span text);

// The slot that holds a token's id, or a merge's rank, or else the free one that would.
int32_t *bpe_id_slot(const Bpe *bpe, Span token);
int32_t *bpe_rank_slot(const Bpe *bpe, int32_t left, int32_t right);

// Of a token in the vocabulary's file, or TOKEN_NONE.
static inline int32_t bpe_find(const Bpe *bpe, Span token) {
    return *bpe_id_slot(bpe, token);
}

bool bpe_equal(const Bpe *a, const Bpe *b);
void bpe_free(Bpe *bpe);

// Writes a byte-level token as the files spell it, and a NUL. Returns the spelling's length.
int64_t bpe_spell(char *spelling, const char *token, int64_t bytes);
// The inverse. Returns the token's length, or 0 if this spells none of at most BPE_MAX_TOKEN_BYTES.
int64_t bpe_unspell(char *token, Span spelling);

// GPT-2's byte-level byte-pair encoding (Sennrich et al., "Neural Machine Translation of Rare Words
// with Subword Units", 2016; Radford et al., "Language Models are Unsupervised Multitask Learners",
// 2019). A text is split into words. A word starts as one token for each byte, and then the
// adjacent pair that comes first in a list of merges becomes one token, until no pair is listed.
#pragma once

#include "core/io/json.h"
#include "core/io/utf8.h"
#include "data/tokenizer/added.h"

enum {
    BPE_MAX_VOCAB = 1 << 19,
    BPE_MAX_MERGES = 1 << 20,
    BPE_MAX_TOKEN_BYTES = 1024,
    BPE_SPELLING_BYTES = 2 * BPE_MAX_TOKEN_BYTES + 1,
    END_OF_TEXT_BYTES = sizeof END_OF_TEXT - 1,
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

typedef struct Bpe {
    int32_t vocab;   // with the added tokens
    int32_t listed;  // the ids below this are in the vocabulary's file, and the rest only added
    char *bytes;     // of every token, in the order of the ids
    int64_t *starts; // [vocab + 1], in `bytes`
    int32_t byte_ids[BYTE_VALUES];
    Merge *merges; // a merge's index is its rank
    int32_t merge_count;
    HashTable ids, ranks; // by a token's bytes, and by a merge's pair
    AddedTokens added;
    bool splits_digits;
} Bpe;

static inline const char *bpe_token(int64_t *bytes, const Bpe *bpe, int32_t id) {
    *bytes = bpe->starts[id + 1] - bpe->starts[id];
    return bpe->bytes + bpe->starts[id];
}

// bpe_vocabulary.c. Each reader adds to a zeroed Bpe, which is to be freed whatever the outcome.

// `vocab` maps spellings to ids. It numbers the tokens already in `added` too: one that it spells
// has that id, and the others follow it.
bool bpe_read_vocab(Bpe *bpe, const Json *vocab, Error *error);
// After the vocabulary: an array of "left right" or of ["left", "right"], or merges.txt's lines.
bool bpe_read_merges(Bpe *bpe, const Json *merges, Error *error);
bool bpe_read_merge_lines(Bpe *bpe, const char *text, int64_t bytes, const char *origin,
                          Error *error);
void bpe_free(Bpe *bpe); // and the Bpe itself, which may be NULL

bool bpe_equal(const Bpe *a, const Bpe *b);
int32_t bpe_find(const Bpe *bpe, const char *token); // in the vocabulary's file, or TOKEN_NONE
int32_t bpe_rank(const Bpe *bpe, int32_t left, int32_t right); // or RANK_NONE
uint64_t bpe_hash(const char *text, int64_t bytes);

// Writes a token as the files spell it, and a NUL. Returns the spelling's length.
int64_t bpe_spell(char *spelling, const char *token, int64_t bytes);

// bpe_split.c

// The length of the first word of a text that is not empty.
int64_t bpe_word_bytes(const char *text, int64_t bytes);
// Whether the text before `at` (above 0, below `bytes`) and the rest can be encoded apart, however
// the text goes on.
bool bpe_can_cut(const Bpe *bpe, const char *text, int64_t bytes, int64_t at);

// bpe_merge.c

typedef struct Symbol Symbol;

// One thread's working memory. Start with all but `bpe` zeroed.
typedef struct {
    const Bpe *bpe;
    Symbol *symbols;
    uint64_t *heap;
    int64_t capacity, heap_count;
} Merger;

// Returns the number of ids. `ids` has room for one for each byte.
int64_t bpe_merge_word(int32_t *ids, Merger *merger, const char *word, int64_t bytes);
void bpe_merger_free(Merger *merger);

// bpe_encode.c

int64_t bpe_encode(int32_t *ids, const Bpe *bpe, const char *text, int64_t bytes);

// Added tokens, such as "<|endoftext|>" or "[PAD]": texts that become one id wherever they stand.
// They are taken out before the text is split into words, as in Hugging Face's `tokenizers`: stage
// by stage, and within a stage the leftmost match first, and of those the longest.
#pragma once

#include "core/shared.h"
#include "data/tokenizer/special.h"

enum { BYTE_VALUES = 256 };

typedef enum {
    ADDED_BREAK,      // DOCUMENT_BREAK alone
    ADDED_RAW,        // "normalized": false, as special tokens usually are
    ADDED_NORMALIZED, // with no normalizer, these differ only in being looked for later
    ADDED_STAGE_COUNT,
} AddedStage;

typedef struct {
    char *text;
    int64_t bytes;
    int32_t id;
    AddedStage stage;
    bool single_word;    // it is not matched next to a \w
    bool lstrip, rstrip; // it swallows the white space before it, or after it

    // While the tokenizer is loaded: the id that a file states, or TOKEN_NONE, and that file.
    int32_t stated_id;
    const char *origin;
} AddedToken;

typedef struct TrieNode TrieNode;

// Start from {0}.
typedef struct {
    AddedToken *tokens;
    int32_t count;

    TrieNode *nodes; // one for each byte, and then one for each longer prefix of a token
    int32_t node_count;
    int64_t longest; // in bytes
    bool has_stage[ADDED_STAGE_COUNT];
    // What a byte may be, to pass over most of a text quickly.
    bool starts[ADDED_STAGE_COUNT][BYTE_VALUES], starts_single_word[BYTE_VALUES], ends[BYTE_VALUES];
} AddedTokens;

// These copy the text. A token with the same text is replaced by the first, and kept by the second.
void added_put(AddedTokens *added, AddedToken token);
void added_put_plain(AddedTokens *added, const char *text, AddedStage stage, int32_t id);
void added_keep_below(AddedTokens *added, int32_t first_dropped_id);
void added_free(AddedTokens *added);

AddedToken *added_find(const AddedTokens *added, const char *text, int64_t bytes); // or NULL
bool added_equal(const AddedTokens *a, const AddedTokens *b);

// One stage's way through a text. Start with `at` and `taken` zeroed.
typedef struct {
    AddedStage stage;
    const char *text;
    int64_t bytes;
    int64_t at;    // where the search goes on
    int64_t taken; // the end of the last match, with the white space that it swallowed
} AddedSearch;

typedef struct {
    const char *before; // the text since the last match
    int64_t before_bytes;
    int32_t id; // TOKEN_NONE at the end of the text
} AddedMatch;

AddedMatch added_next(AddedSearch *search, const AddedTokens *added);

// The added tokens' part of bpe_can_cut, for a place that does not follow white space. `ends_word`
// says whether it could be cut if there were none.
bool added_can_cut(const AddedTokens *added, const char *text, int64_t bytes, int64_t at,
                   bool ends_word);

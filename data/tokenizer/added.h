// The stage "added_tokens": texts such as "<|endoftext|>" or "[PAD]" that become one id wherever
// they stand. They are taken out before the text is split into words: the leftmost match first, and
// of those the longest.
#pragma once

#include "data/tokenizer/span.h"

typedef struct {
    char *text;
    int64_t bytes;
    int32_t id;
    bool is_special;
    bool is_normalized;  // it is looked for after the normalizer, in its own normalized form
    bool single_word;    // it is not matched next to a \w
    bool lstrip, rstrip; // it swallows the white space before it, or after it

    // While the tokenizer is loaded: the id that a file states, or TOKEN_NONE, and that file.
    int32_t stated_id;
    const char *origin;
} AddedToken;

static inline Span added_text(const AddedToken *token) {
    return (Span){token->text, token->bytes};
}

typedef struct TrieNode TrieNode;

// Start from {0}.
typedef struct {
    AddedToken *tokens;
    int32_t count;

    TrieNode *nodes; // one for each byte, and then one for each longer prefix of a token
    int32_t node_count;
    int64_t longest; // in bytes
    bool has_strips;
    // Whether some token starts or ends with a byte, to pass over most of a text quickly.
    bool starts[BYTE_VALUES], starts_single_word[BYTE_VALUES], ends[BYTE_VALUES];
    BytePairs pairs; // that stand within some token
} AddedTokens;

// Both copy the text. If a token has that text already, added_put replaces it, and
// added_put_special does nothing.
void added_put(AddedTokens *added, AddedToken token);
void added_put_special(AddedTokens *added, const char *text, int32_t id);
void added_free(AddedTokens *added);

AddedToken *added_find(const AddedTokens *added, Span text);           // or NULL
const AddedToken *added_with_id(const AddedTokens *added, int32_t id); // or NULL
bool added_equal(const AddedTokens *a, const AddedTokens *b);

// Whether a token that is spelled at `start` of the text counts as that token.
typedef bool AddedFilter(const void *context, const AddedToken *token, int64_t start);

// The state of a search for added tokens. Start with `at` and `taken` zeroed.
typedef struct {
    Span text;
    int64_t at;           // where the search goes on
    int64_t taken;        // the end of the last match, with the white space that it swallowed
    AddedFilter *accepts; // NULL accepts every token
    const void *context;
} AddedSearch;

typedef struct {
    Span before; // the text since the last match
    int32_t id;  // TOKEN_NONE at the end of the text
} AddedMatch;

AddedMatch added_next(AddedSearch *search, const AddedTokens *added);

typedef enum {
    ADDED_CLEAR,   // no token reaches the place
    ADDED_ENDS,    // one is sure to end there
    ADDED_MAY_SPAN // the two sides might match otherwise if they were apart
} AddedEdge;

// Whether an added token touches a place in a text, whatever text is still to come.
AddedEdge added_edge(const AddedTokens *added, Span text, int64_t at);
// A cruder test for ADDED_CLEAR, which needs only the two characters beside the place.
bool added_is_clear(const AddedTokens *added, Sides sides);

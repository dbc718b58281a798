#include "data/tokenizer/added.h"

#include <stdlib.h>
#include <string.h>

#include "core/list.h"
#include "data/tokenizer/unicode.h"

// ---- The trie

// Nodes and tokens are counted from 1, so that 0 is none. As a parent, 0 is the empty prefix.
struct TrieNode {
    int32_t child, sibling, token;
    char byte;
};

static int32_t child_of(const AddedTokens *added, int32_t parent, char byte) {
    if (parent == 0) return added->nodes ? 1 + (uint8_t)byte : 0;
    int32_t node = added->nodes[parent - 1].child;
    while (node && added->nodes[node - 1].byte != byte) node = added->nodes[node - 1].sibling;
    return node;
}

static int32_t add_child(AddedTokens *added, int32_t parent, char byte) {
    added->nodes = list_grow(added->nodes, added->node_count, sizeof(TrieNode));
    int32_t *first = &added->nodes[parent - 1].child;
    added->nodes[added->node_count++] = (TrieNode){.sibling = *first, .byte = byte};
    return *first = added->node_count;
}

static AddedToken *token_at(const AddedTokens *added, int32_t node) {
    int32_t token = node ? added->nodes[node - 1].token : 0;
    return token ? &added->tokens[token - 1] : NULL;
}

AddedToken *added_find(const AddedTokens *added, const char *text, int64_t bytes) {
    int32_t node = 0;
    for (int64_t i = 0; i < bytes && (i == 0 || node); i++) node = child_of(added, node, text[i]);
    return token_at(added, node);
}

void added_put(AddedTokens *added, AddedToken token) {
    if (!added->nodes) {
        added->node_count = BYTE_VALUES;
        added->nodes = heap_allocate(BYTE_VALUES, sizeof(TrieNode));
    }
    int32_t node = child_of(added, 0, token.text[0]);
    for (int64_t i = 1; i < token.bytes; i++) {
        int32_t child = child_of(added, node, token.text[i]);
        node = child ? child : add_child(added, node, token.text[i]);
    }
    AddedToken *place = token_at(added, node);
    if (place) {
        token.text = place->text;
    } else {
        token.text = heap_format("%s", token.text);
        added->tokens = list_grow(added->tokens, added->count, sizeof token);
        place = &added->tokens[added->count++];
        added->nodes[node - 1].token = added->count;
    }
    *place = token;

    uint8_t first = (uint8_t)token.text[0];
    added->longest = larger(added->longest, token.bytes);
    added->has_stage[token.stage] = added->starts[token.stage][first] = true;
    added->starts_single_word[first] |= token.single_word;
    added->ends[(uint8_t)token.text[token.bytes - 1]] = true;
}

void added_put_plain(AddedTokens *added, const char *text, AddedStage stage, int32_t id) {
    int64_t bytes = (int64_t)strlen(text);
    if (added_find(added, text, bytes)) return;
    added_put(added, (AddedToken){(char *)text, bytes, id, stage, .stated_id = TOKEN_NONE});
}

void added_keep_below(AddedTokens *added, int32_t first_dropped_id) {
    AddedTokens kept = {0};
    for (int32_t i = 0; i < added->count; i++)
        if (added->tokens[i].id < first_dropped_id) added_put(&kept, added->tokens[i]);
    added_free(added);
    *added = kept;
}

void added_free(AddedTokens *added) {
    for (int32_t i = 0; i < added->count; i++) free(added->tokens[i].text);
    free(added->tokens);
    free(added->nodes);
    *added = (AddedTokens){0};
}

// The stages matter only if there are tokens in both.
static bool has_both_stages(const AddedTokens *added) {
    return added->has_stage[ADDED_RAW] && added->has_stage[ADDED_NORMALIZED];
}

bool added_equal(const AddedTokens *a, const AddedTokens *b) {
    bool equal = a->count == b->count && has_both_stages(a) == has_both_stages(b);
    for (int32_t i = 0; equal && i < a->count; i++) {
        const AddedToken *x = &a->tokens[i], *y = added_find(b, x->text, x->bytes);
        equal = y && x->id == y->id && x->single_word == y->single_word && x->lstrip == y->lstrip &&
                x->rstrip == y->rstrip && (x->stage == y->stage || !has_both_stages(a));
    }
    return equal;
}

// ---- Matching

// The longest token of the search's stage that starts where the search is, or NULL.
static const AddedToken *longest_here(const AddedSearch *search, const AddedTokens *added) {
    const AddedToken *longest = NULL;
    int32_t node = 0;
    for (int64_t i = search->at; i < search->bytes; i++) {
        node = child_of(added, node, search->text[i]);
        if (!node) break;
        const AddedToken *token = token_at(added, node);
        if (token && token->stage == search->stage) longest = token;
    }
    return longest;
}

static bool touches_word(const AddedSearch *search, int64_t start, int64_t end) {
    return (start > 0 && unicode_last(search->text, start).is_word) ||
           (end < search->bytes && unicode_first(search->text + end, search->bytes - end).is_word);
}

static int64_t strip_left(const AddedSearch *search, int64_t start) {
    while (start > search->taken) {
        Character last = unicode_last(search->text, start);
        if (last.kind != UNICODE_SPACE) break;
        start -= last.bytes;
    }
    return larger(start, search->taken);
}

// White space that is taken is not read again, as it would be after each token made of it.
static int64_t strip_right(const AddedSearch *search, int64_t end) {
    for (end = larger(end, search->taken); end < search->bytes;) {
        Character next = unicode_first(search->text + end, search->bytes - end);
        if (next.kind != UNICODE_SPACE) break;
        end += next.bytes;
    }
    return end;
}

AddedMatch added_next(AddedSearch *search, const AddedTokens *added) {
    const char *before = search->text + search->taken;
    const bool *starts = added->starts[search->stage];
    while (added->has_stage[search->stage] && search->at < search->bytes) {
        int64_t start = search->at;
        while (start < search->bytes && !starts[(uint8_t)search->text[start]]) start++;
        search->at = start;
        const AddedToken *token = longest_here(search, added);
        int64_t end = search->at += token ? token->bytes : 1;
        if (!token || (token->single_word && touches_word(search, start, end))) continue;
        if (token->lstrip) start = strip_left(search, start);
        if (token->rstrip) end = strip_right(search, end);
        if (start >= end) continue; // the last match swallowed it
        AddedMatch match = {before, larger(start - search->taken, 0), token->id};
        search->taken = end;
        return match;
    }
    return (AddedMatch){before, search->bytes - search->taken, TOKEN_NONE};
}

// ---- Cutting

// Whether some token's text lies on both sides of `at`, or may when more text has been read.
static bool is_spanned(const AddedTokens *added, const char *text, int64_t bytes, int64_t at) {
    for (int64_t start = larger(at - added->longest + 1, 0); start < at; start++) {
        int32_t node = 0;
        for (int64_t i = start; i < bytes && (i == start || node); i++) {
            node = child_of(added, node, text[i]);
            if (node && i >= at && (token_at(added, node) || i == bytes - 1)) return true;
        }
    }
    return false;
}

// Whether the token's text at `start` is sure to be matched, given that nothing spans its end.
static bool is_certain(const AddedTokens *added, const AddedToken *token, const char *text,
                       int64_t bytes, int64_t start) {
    bool may_hold_another = token->stage == ADDED_NORMALIZED && added->has_stage[ADDED_RAW];
    return !token->single_word && !may_hold_another && !is_spanned(added, text, bytes, start);
}

bool added_can_cut(const AddedTokens *added, const char *text, int64_t bytes, int64_t at,
                   bool ends_word) {
    bool may_end_token = added->ends[(uint8_t)text[at - 1]];
    if (!(ends_word || may_end_token) || is_spanned(added, text, bytes, at)) return false;
    if (added->starts_single_word[(uint8_t)text[at]] && unicode_last(text, at).is_word)
        return false;
    Character next = unicode_first(text + at, bytes - at);
    for (int64_t start = larger(at - added->longest, 0); may_end_token && start < at; start++) {
        const AddedToken *token = added_find(added, text + start, at - start);
        if (!token) continue;
        if ((token->single_word && next.is_word) || (token->rstrip && next.kind == UNICODE_SPACE))
            return false;
        ends_word = ends_word || is_certain(added, token, text, bytes, start);
    }
    return ends_word;
}

#include "data/tokenizer/added.h"

#include <stdlib.h>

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

AddedToken *added_find(const AddedTokens *added, Span text) {
    int32_t node = 0;
    for (int64_t i = 0; i < text.bytes && (i == 0 || node); i++)
        node = child_of(added, node, text.start[i]);
    return token_at(added, node);
}

const AddedToken *added_with_id(const AddedTokens *added, int32_t id) {
    for (int32_t i = 0; i < added->count; i++)
        if (added->tokens[i].id == id) return &added->tokens[i];
    return NULL;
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
        byte_pairs_add(&added->pairs, (Sides){{token.text, i}, {token.text + i, 1}});
    }
    AddedToken *place = token_at(added, node);
    if (place) {
        token.text = place->text;
    } else {
        token.text = heap_format("%.*s", (int)token.bytes, token.text);
        added->tokens = list_grow(added->tokens, added->count, sizeof token);
        place = &added->tokens[added->count++];
        added->nodes[node - 1].token = added->count;
    }
    *place = token;

    uint8_t first = (uint8_t)token.text[0];
    added->longest = larger(added->longest, token.bytes);
    added->has_strips |= token.lstrip || token.rstrip;
    added->starts[first] = true;
    added->starts_single_word[first] |= token.single_word;
    added->ends[(uint8_t)token.text[token.bytes - 1]] = true;
}

void added_put_special(AddedTokens *added, const char *text, int32_t id) {
    if (added_find(added, span_of(text))) return;
    added_put(added, (AddedToken){(char *)text, span_of(text).bytes, id, .is_special = true,
                                  .stated_id = TOKEN_NONE});
}

void added_free(AddedTokens *added) {
    for (int32_t i = 0; i < added->count; i++) free(added->tokens[i].text);
    free(added->tokens);
    free(added->nodes);
    *added = (AddedTokens){0};
}

bool added_equal(const AddedTokens *a, const AddedTokens *b) {
    bool equal = a->count == b->count;
    for (int32_t i = 0; equal && i < a->count; i++) {
        const AddedToken *x = &a->tokens[i], *y = added_find(b, added_text(x));
        equal = y && x->id == y->id && x->single_word == y->single_word && x->lstrip == y->lstrip &&
                x->rstrip == y->rstrip;
    }
    return equal;
}

// ---- Matching

// The longest token that starts the text, or NULL.
static const AddedToken *longest_at_start(const AddedTokens *added, Span text) {
    const AddedToken *longest = NULL;
    int32_t node = 0;
    for (int64_t i = 0; i < text.bytes && (node = child_of(added, node, text.start[i])); i++)
        if (token_at(added, node)) longest = token_at(added, node);
    return longest;
}

static bool touches_word(Span text, int64_t start, int64_t end) {
    return (start > 0 && unicode_last(span_before(text, start)).is_word) ||
           (end < text.bytes && unicode_first(span_from(text, end)).is_word);
}

static int64_t strip_left(const AddedSearch *search, int64_t start) {
    while (start > search->taken) {
        Character last = unicode_last(span_before(search->text, start));
        if (last.kind != UNICODE_SPACE) break;
        start -= last.bytes;
    }
    return larger(start, search->taken);
}

// White space that is taken is not read again, as it would be after each token made of it.
static int64_t strip_right(const AddedSearch *search, int64_t end) {
    for (end = larger(end, search->taken); end < search->text.bytes;) {
        Character next = unicode_first(span_from(search->text, end));
        if (next.kind != UNICODE_SPACE) break;
        end += next.bytes;
    }
    return end;
}

AddedMatch added_next(AddedSearch *search, const AddedTokens *added) {
    Span text = search->text, rest = span_from(text, search->taken);
    while (added->count > 0 && search->at < text.bytes) {
        int64_t start = search->at;
        while (start < text.bytes && !added->starts[(uint8_t)text.start[start]]) start++;
        const AddedToken *token = longest_at_start(added, span_from(text, start));
        int64_t end = search->at = start + (token ? token->bytes : 1);
        if (!token || (token->single_word && touches_word(text, start, end))) continue;
        if (search->accepts && !search->accepts(search->context, token, start)) continue;
        if (token->lstrip) start = strip_left(search, start);
        if (token->rstrip) end = strip_right(search, end);
        if (start >= end) continue; // the last match swallowed it
        AddedMatch match = {span_before(rest, larger(start - search->taken, 0)), token->id};
        search->taken = end;
        return match;
    }
    return (AddedMatch){rest, TOKEN_NONE};
}

// ---- Cutting

// Whether some token's text lies on both sides of `at`, or may when more text has been read.
static bool is_spanned(const AddedTokens *added, Span text, int64_t at) {
    for (int64_t start = larger(at - added->longest + 1, 0); start < at; start++) {
        int32_t node = 0;
        for (int64_t i = start; i < text.bytes && (i == start || node); i++) {
            node = child_of(added, node, text.start[i]);
            if (node && i >= at && (token_at(added, node) || i == text.bytes - 1)) return true;
        }
    }
    return false;
}

// Whether a token could swallow the character before a place, or be kept from matching by it.
static bool looks_back(const AddedTokens *added, Sides sides) {
    Character last = unicode_last(sides.before);
    return (added->has_strips && last.kind == UNICODE_SPACE) ||
           (added->starts_single_word[span_first(sides.after)] && last.is_word);
}

AddedEdge added_edge(const AddedTokens *added, Span text, int64_t at) {
    Sides sides = {span_before(text, at), span_from(text, at)};
    if (looks_back(added, sides) || is_spanned(added, text, at)) return ADDED_MAY_SPAN;
    if (!added->ends[span_last(sides.before)]) return ADDED_CLEAR;
    // Of the tokens that end here, the longest hides the others.
    for (int64_t start = larger(at - added->longest, 0); start < at; start++) {
        const AddedToken *token = added_find(added, span_from(sides.before, start));
        if (!token) continue;
        bool looks_ahead = token->single_word ||
                           (token->rstrip && unicode_first(sides.after).kind == UNICODE_SPACE);
        return looks_ahead || is_spanned(added, text, start) ? ADDED_MAY_SPAN : ADDED_ENDS;
    }
    return ADDED_CLEAR;
}

// Before a space it does not matter whether a token ends, since no step puts another space there.
bool added_is_clear(const AddedTokens *added, Sides sides) {
    bool is_plain_space = span_first(sides.after) == ' ' && !added->has_strips;
    return !byte_pairs_have(&added->pairs, sides) && !looks_back(added, sides) &&
           (is_plain_space || !added->ends[span_last(sides.before)]);
}

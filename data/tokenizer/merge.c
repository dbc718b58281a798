// The tokens so far form a linked list, and the merges that they allow wait in a heap: the lowest
// rank first, and of equal ranks the leftmost.
//
// A long word is merged a window at a time, in linear time, to the same tokens. That rests on one
// fact: a list of tokens is a word's encoding exactly if each two neighbours are the encoding of
// their own units. So the last tokens are merged again along with the next window. If the first of
// them comes out as it was, every pair of neighbours is known to be right.
#include "data/tokenizer/merge.h"

#include <stdlib.h>

#include "data/tokenizer/unicode.h"

enum { WINDOW_UNITS = 128, PLACE_BITS = 40, MAX_CACHED_WORDS = 1 << 15 };

// A token, kept at the place of its first unit.
struct Symbol {
    int32_t id;
    int32_t rank; // of its merge with the next one, or RANK_NONE
    int64_t previous, next;
};

// Most words are short, and have been seen before.
struct CachedWord {
    uint8_t bytes, count;
    char text[30];
    int32_t ids[8];
};

Merger merger_create(const Bpe *bpe, int64_t bytes) {
    int64_t words = MAX_CACHED_WORDS;
    while (words > 1 && words > bytes / 8) words /= 2;
    return (Merger){bpe, heap_allocate(words, sizeof(CachedWord)), .cached_words = words};
}

void merger_free(Merger *merger) {
    free(merger->cache);
    free(merger->units.ids);
    free(merger->widths);
    free(merger->symbols);
    free(merger->heap);
}

// ---- From a word to its units

static Span first_unit(const Bpe *bpe, Span text) {
    return span_before(text,
                       bpe->is_byte_level ? 1 : larger(utf8_length(text.start, text.bytes), 1));
}

static int32_t find_unit(const Bpe *bpe, Span unit) {
    return unit.bytes == 1 ? bpe->byte_ids[span_first(unit)] : bpe_find(bpe, unit);
}

static bool add_fallback(TokenList *units, const Bpe *bpe, Span unit) {
    int32_t *ids = token_list_reserve(units, unit.bytes);
    for (int64_t i = 0; i < unit.bytes; i++)
        if ((ids[i] = bpe->fallback_ids[(uint8_t)unit.start[i]]) == TOKEN_NONE) return false;
    units->count += unit.bytes;
    return true;
}

// As in the `tokenizers` package, an unknown token is held back until the next unit that has no
// fallback, so byte tokens that follow it in the text come out before it.
static void list_units(TokenList *units, const Bpe *bpe, Span word) {
    units->count = 0;
    int32_t waiting = TOKEN_NONE;
    for (Span unit; word.bytes > 0; word = span_from(word, unit.bytes)) {
        unit = first_unit(bpe, word);
        int32_t id = find_unit(bpe, unit);
        if (id == TOKEN_NONE && add_fallback(units, bpe, unit)) continue;
        if (id != TOKEN_NONE || !bpe->fuses_unknown) token_list_add(units, waiting);
        token_list_add(units, id);
        waiting = id == TOKEN_NONE ? bpe->unknown : TOKEN_NONE;
    }
    token_list_add(units, waiting);
}

// ---- From units to tokens

static void push(Merger *merger, uint64_t entry) {
    uint64_t *heap = merger->heap;
    int64_t at = merger->heap_count++;
    for (; at > 0 && entry < heap[(at - 1) / 2]; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static uint64_t pop(Merger *merger) {
    uint64_t *heap = merger->heap;
    int64_t count = --merger->heap_count, at = 0;
    uint64_t least = heap[0], moved = heap[count];
    for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (moved <= heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return least;
}

// Looks up the merge of the symbol at `place` with the next, and queues it.
static void offer(Merger *merger, int64_t place, int64_t units) {
    Symbol *symbol = &merger->symbols[place];
    symbol->rank = symbol->next < units
                       ? *bpe_rank_slot(merger->bpe, symbol->id, merger->symbols[symbol->next].id)
                       : RANK_NONE;
    if (symbol->rank != RANK_NONE) push(merger, (uint64_t)symbol->rank << PLACE_BITS | place);
}

static void reserve_symbols(Merger *merger, int64_t units) {
    if (merger->symbols && units <= merger->symbol_capacity) return;
    merger->symbol_capacity = 2 * larger(units, WINDOW_UNITS);
    merger->symbols = heap_resize(merger->symbols, merger->symbol_capacity, sizeof(Symbol));
    // Each unit queues one entry at first, and each merge takes one and queues two.
    merger->heap = heap_resize(merger->heap, 2 * merger->symbol_capacity, sizeof(uint64_t));
}

// Returns the number of tokens that the units from `start` to `end` make.
static int64_t merge_whole(int32_t *ids, uint16_t *widths, Merger *merger, int64_t start,
                           int64_t end) {
    int64_t units = end - start;
    reserve_symbols(merger, units);
    Symbol *symbols = merger->symbols;
    for (int64_t i = 0; i < units; i++)
        symbols[i] = (Symbol){merger->units.ids[start + i], RANK_NONE, i - 1, i + 1};
    for (int64_t i = 0; i < units; i++) offer(merger, i, units);

    while (merger->heap_count > 0) {
        uint64_t entry = pop(merger);
        int64_t place = (int64_t)(entry & ((UINT64_C(1) << PLACE_BITS) - 1));
        Symbol *left = &symbols[place];
        if (left->rank != (int32_t)(entry >> PLACE_BITS)) continue; // a stale entry
        Symbol *right = &symbols[left->next];
        left->id = merger->bpe->merges[left->rank].merged;
        left->next = right->next;
        right->rank = RANK_NONE;
        if (left->next < units) symbols[left->next].previous = place;
        if (place > 0) offer(merger, left->previous, units);
        offer(merger, place, units);
    }

    int64_t count = 0;
    for (int64_t place = 0; place < units; place = symbols[place].next) {
        widths[count] = (uint16_t)(symbols[place].next - place);
        ids[count++] = symbols[place].id;
    }
    return count;
}

// `count` ids encode the units up to `start`. Returns how many encode them up to `end`.
static int64_t merge_window(int32_t *ids, int64_t count, Merger *merger, int64_t start,
                            int64_t end) {
    uint16_t *widths = merger->widths;
    int64_t kept = count;
    for (int64_t undone = 1;; undone *= 2) {
        while (kept > larger(count - undone, 0)) start -= widths[--kept];
        int32_t first = kept > 0 ? ids[kept] : TOKEN_NONE;
        int64_t added = merge_whole(ids + kept, widths + kept, merger, start, end);
        if (kept == 0 || ids[kept] == first) return kept + added;
    }
}

static void merge_units(TokenList *out, Merger *merger) {
    int64_t units = merger->units.count, count = 0;
    if (units > merger->width_capacity) {
        merger->width_capacity = larger(units, WINDOW_UNITS);
        merger->widths = heap_resize(merger->widths, merger->width_capacity, sizeof(uint16_t));
    }
    int32_t *ids = token_list_reserve(out, units);
    for (int64_t start = 0; start < units; start += WINDOW_UNITS)
        count = merge_window(ids, count, merger, start, smaller(start + WINDOW_UNITS, units));
    out->count += count;
}

// ---- Words

static void merge_anew(TokenList *out, Merger *merger, Span word) {
    const Bpe *bpe = merger->bpe;
    int32_t whole = bpe->keeps_whole_words ? bpe_find(bpe, word) : TOKEN_NONE;
    if (whole != TOKEN_NONE) {
        token_list_add(out, whole);
        return;
    }
    list_units(&merger->units, bpe, word);
    merge_units(out, merger);
}

static void merge_or_recall(TokenList *out, Merger *merger, Span word) {
    CachedWord *seen = &merger->cache[bpe_hash(word) & (merger->cached_words - 1)];
    if (span_equal((Span){seen->text, seen->bytes}, word)) {
        memcpy(token_list_reserve(out, LENGTH(seen->ids)), seen->ids, sizeof seen->ids);
        out->count += seen->count;
        return;
    }
    int64_t first = out->count;
    merge_anew(out, merger, word);
    int64_t count = out->count - first;
    if (word.bytes > LENGTH(seen->text) || count > LENGTH(seen->ids)) return;
    *seen = (CachedWord){.bytes = (uint8_t)word.bytes, .count = (uint8_t)count};
    memcpy(seen->text, word.start, word.bytes);
    memcpy(seen->ids, out->ids + first, count * sizeof *seen->ids);
}

// A unit with no token may vanish, or fuse with the next, so it parts only as fallback tokens.
bool merge_can_part(const Bpe *bpe, Sides sides) {
    if (bpe->keeps_whole_words || byte_pairs_have(&bpe->seams, sides)) return false;
    if (bpe->has_full_fallback) return true;
    int64_t last_bytes = bpe->is_byte_level ? 1 : unicode_last(sides.before).bytes;
    return find_unit(bpe, span_from(sides.before, sides.before.bytes - last_bytes)) != TOKEN_NONE &&
           find_unit(bpe, first_unit(bpe, sides.after)) != TOKEN_NONE;
}

// In SentencePiece's style a whole text is one word. Its parts are short enough for the cache.
void merge_word(TokenList *out, Merger *merger, Span word) {
    const Bpe *bpe = merger->bpe;
    for (int64_t at = 0; !bpe->is_byte_level;) {
        at += first_unit(bpe, span_from(word, at)).bytes;
        if (at == word.bytes) break;
        Sides sides = {span_before(word, at), span_from(word, at)};
        if (!merge_can_part(bpe, sides)) continue;
        merge_or_recall(out, merger, sides.before);
        word = sides.after;
        at = 0;
    }
    merge_or_recall(out, merger, word);
}

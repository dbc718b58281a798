// From one word to its tokens. The tokens so far form a linked list, and the merges that they allow
// wait in a heap: the lowest rank first, and of equal ranks the leftmost.
//
// A long word is merged a window at a time, in linear time and little memory, to the same tokens.
// That rests on one fact: a list of tokens is a word's encoding exactly if each two neighbours are
// the encoding of their own bytes. So the last tokens are merged again along with the next window.
// If the first of them comes out as it was, every pair of neighbours is known to be right.
#include <stdlib.h>

#include "core/heap.h"
#include "data/tokenizer/bpe.h"

enum { WINDOW_BYTES = 128, PLACE_BITS = 40 };

// A token, kept at the place of its first byte.
struct Symbol {
    int32_t id;
    int32_t rank; // of its merge with the next one, or RANK_NONE
    int64_t previous, next;
};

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
static void offer(Merger *merger, int64_t place, int64_t bytes) {
    Symbol *symbol = &merger->symbols[place];
    symbol->rank = symbol->next < bytes
                       ? bpe_rank(merger->bpe, symbol->id, merger->symbols[symbol->next].id)
                       : RANK_NONE;
    if (symbol->rank != RANK_NONE) push(merger, (uint64_t)symbol->rank << PLACE_BITS | place);
}

static void reserve(Merger *merger, int64_t bytes) {
    if (merger->symbols && bytes <= merger->capacity) return;
    merger->capacity = 2 * larger(bytes, WINDOW_BYTES);
    merger->symbols = heap_resize(merger->symbols, merger->capacity, sizeof(Symbol));
    // Each byte queues one entry at first, and each merge takes one and queues two.
    merger->heap = heap_resize(merger->heap, 2 * merger->capacity, sizeof(uint64_t));
}

static int64_t merge_whole(int32_t *ids, Merger *merger, const char *word, int64_t bytes) {
    reserve(merger, bytes);
    Symbol *symbols = merger->symbols;
    for (int64_t i = 0; i < bytes; i++)
        symbols[i] = (Symbol){merger->bpe->byte_ids[(uint8_t)word[i]], RANK_NONE, i - 1, i + 1};
    for (int64_t i = 0; i < bytes; i++) offer(merger, i, bytes);

    while (merger->heap_count > 0) {
        uint64_t entry = pop(merger);
        int64_t place = (int64_t)(entry & ((UINT64_C(1) << PLACE_BITS) - 1));
        Symbol *left = &symbols[place];
        if (left->rank != (int32_t)(entry >> PLACE_BITS)) continue; // a stale entry
        Symbol *right = &symbols[left->next];
        left->id = merger->bpe->merges[left->rank].merged;
        left->next = right->next;
        right->rank = RANK_NONE;
        if (left->next < bytes) symbols[left->next].previous = place;
        if (place > 0) offer(merger, left->previous, bytes);
        offer(merger, place, bytes);
    }

    int64_t count = 0;
    for (int64_t place = 0; place < bytes; place = symbols[place].next)
        ids[count++] = symbols[place].id;
    return count;
}

// `count` ids encode the word up to `start`. Returns how many encode it up to `end`.
static int64_t merge_window(int32_t *ids, int64_t count, Merger *merger, const char *word,
                            int64_t start, int64_t end) {
    int64_t kept = count;
    for (int64_t undone = 1;; undone *= 2) {
        for (int64_t bytes = 0; kept > larger(count - undone, 0); start -= bytes)
            bpe_token(&bytes, merger->bpe, ids[--kept]);
        int32_t first = kept > 0 ? ids[kept] : TOKEN_NONE;
        int64_t added = merge_whole(ids + kept, merger, word + start, end - start);
        if (kept == 0 || ids[kept] == first) return kept + added;
    }
}

int64_t bpe_merge_word(int32_t *ids, Merger *merger, const char *word, int64_t bytes) {
    int64_t count = 0, kept = 0;
    char *known = heap_allocate(bytes, 1);
    for (int64_t i = 0; i < bytes; i++)
        if (merger->bpe->byte_ids[(uint8_t)word[i]] != TOKEN_NONE) known[kept++] = word[i];
    word = known, bytes = kept;
    for (int64_t start = 0; start < bytes; start += WINDOW_BYTES)
        count = merge_window(ids, count, merger, word, start, smaller(start + WINDOW_BYTES, bytes));
    free(known);
    return count;
}

void bpe_merger_free(Merger *merger) {
    free(merger->symbols);
    free(merger->heap);
}

#include "data/tokenizer/bpe.h"

#include <stdlib.h>

#include "data/tokenizer/unicode.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15) // 2^64 / phi, which scatters a product's top bits

// ---- Looking up

HashTable bpe_table_for(int64_t count) {
    int64_t slots = 1;
    while (slots < 3 * count) slots *= 2;
    HashTable table = {heap_allocate(slots, sizeof(int32_t)), slots - 1};
    memset(table.slots, 0xff, slots * sizeof(int32_t));
    return table;
}

uint64_t bpe_hash(Span text) {
    uint64_t hash = 1;
    for (int64_t i = 0; i < text.bytes; i++) hash = (hash ^ (uint8_t)text.start[i]) * GOLDEN_RATIO;
    return hash >> 32;
}

int32_t *bpe_id_slot(const Bpe *bpe, Span token) {
    for (uint64_t hash = bpe_hash(token);; hash++) {
        int32_t *slot = &bpe->ids.slots[hash & bpe->ids.mask];
        if (*slot == TOKEN_NONE || span_equal(bpe_token(bpe, *slot), token)) return slot;
    }
}

int32_t *bpe_rank_slot(const Bpe *bpe, int32_t left, int32_t right) {
    for (uint64_t hash = ((uint64_t)left * BPE_MAX_VOCAB + right) * GOLDEN_RATIO >> 40;; hash++) {
        int32_t *slot = &bpe->ranks.slots[hash & bpe->ranks.mask];
        if (*slot == RANK_NONE) return slot;
        if (bpe->merges[*slot].left == left && bpe->merges[*slot].right == right) return slot;
    }
}

bool bpe_equal(const Bpe *a, const Bpe *b) {
    return a->vocab == b->vocab && a->merge_count == b->merge_count &&
           a->keeps_whole_words == b->keeps_whole_words && a->unknown == b->unknown &&
           a->fuses_unknown == b->fuses_unknown &&
           memcmp(a->fallback_ids, b->fallback_ids, sizeof a->fallback_ids) == 0 &&
           memcmp(a->starts, b->starts, (a->vocab + 1) * sizeof *a->starts) == 0 &&
           memcmp(a->bytes, b->bytes, a->starts[a->vocab]) == 0 &&
           (!a->merges || memcmp(a->merges, b->merges, a->merge_count * sizeof(Merge)) == 0);
}

void bpe_free(Bpe *bpe) {
    free(bpe->bytes);
    free(bpe->starts);
    free(bpe->merges);
    free(bpe->ids.slots);
    free(bpe->ranks.slots);
}

// ---- Spelling
//
// A byte-level token is any bytes, but a file spells each byte as a visible character: as itself
// where Latin-1 shows it, and the others, in order, as the characters from U+0100 on. So a space is
// "Ġ".

// The bytes that Latin-1 does not show are 0x00 to 0x20, 0x7f to 0xa0, and 0xad.
enum { STAND_IN_00 = 0x100, STAND_IN_7F = 0x121, STAND_IN_AD = 0x143 };

static uint32_t character_of(uint32_t byte) {
    if (byte <= ' ') return STAND_IN_00 + byte;
    if (byte >= 0x7f && byte <= 0xa0) return STAND_IN_7F + byte - 0x7f;
    return byte == 0xad ? STAND_IN_AD : byte;
}

// The inverse, for a character that spells a byte.
static uint8_t byte_of(uint32_t character) {
    if (character == STAND_IN_AD) return 0xad;
    return (uint8_t)(character >= STAND_IN_7F ? character - STAND_IN_7F + 0x7f : character);
}

int64_t bpe_spell(char *spelling, const char *token, int64_t bytes) {
    int64_t length = 0;
    for (int64_t i = 0; i < bytes; i++)
        length += utf8_encode(spelling + length, character_of((uint8_t)token[i]));
    spelling[length] = '\0';
    return length;
}

int64_t bpe_unspell(char *token, Span spelling) {
    int64_t bytes = 0;
    for (int width; spelling.bytes > 0; spelling = span_from(spelling, width)) {
        width = utf8_length(spelling.start, spelling.bytes);
        if (width == 0 || bytes == BPE_MAX_TOKEN_BYTES) return 0;
        uint32_t character = unicode_code_point(spelling.start, width);
        if (character_of(byte_of(character)) != character) return 0;
        token[bytes++] = (char)byte_of(character);
    }
    return bytes;
}

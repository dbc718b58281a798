// The tokens and the merges: how files spell them, what makes them consistent, and their look-up.
//
// A token is any bytes, but a file spells each byte as a visible character: as itself where Latin-1
// shows it, and the others, in order, as the characters from U+0100 on. So a space is "Ġ".
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/list.h"
#include "data/tokenizer/bpe.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15) // 2^64 / phi, which scatters a product's top bits
#define SHOWN(text, bytes) (int)smaller(bytes, 100), text // for "%.*s"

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

// Returns the token's length, or 0 if this spells no token of at most BPE_MAX_TOKEN_BYTES.
static int64_t unspell(char *token, const char *spelling, int64_t length) {
    int64_t bytes = 0;
    for (int64_t at = 0; at < length; bytes++) {
        int width = utf8_length(spelling + at, length - at);
        if (width == 0 || width > 2 || bytes == BPE_MAX_TOKEN_BYTES) return 0;
        uint32_t character = (uint8_t)spelling[at++];
        if (width == 2) character = (character & 0x1fU) << 6 | ((uint8_t)spelling[at++] & 0x3fU);
        if (character_of(byte_of(character)) != character) return 0;
        token[bytes] = (char)byte_of(character);
    }
    return bytes;
}

uint64_t bpe_hash(const char *text, int64_t bytes) {
    uint64_t hash = 1;
    for (int64_t i = 0; i < bytes; i++) hash = (hash ^ (uint8_t)text[i]) * GOLDEN_RATIO;
    return hash >> 32;
}

static HashTable table_for(int64_t count) {
    int64_t slots = 1;
    while (slots < 4 * count) slots *= 2;
    HashTable table = {heap_allocate(slots, sizeof(int32_t)), slots - 1};
    memset(table.slots, 0xff, slots * sizeof(int32_t));
    return table;
}

// The slot that holds the token's id, or else the free one that would.
static int32_t *id_slot(const Bpe *bpe, const char *token, int64_t bytes) {
    for (uint64_t hash = bpe_hash(token, bytes);; hash++) {
        int32_t *slot = &bpe->ids.slots[hash & bpe->ids.mask];
        if (*slot == TOKEN_NONE) return slot;
        int64_t found_bytes = 0;
        const char *found = bpe_token(&found_bytes, bpe, *slot);
        if (found_bytes == bytes && memcmp(found, token, bytes) == 0) return slot;
    }
}

static int32_t *rank_slot(const Bpe *bpe, int32_t left, int32_t right) {
    for (uint64_t hash = ((uint64_t)left * BPE_MAX_VOCAB + right) * GOLDEN_RATIO >> 40;; hash++) {
        int32_t *slot = &bpe->ranks.slots[hash & bpe->ranks.mask];
        if (*slot == RANK_NONE) return slot;
        if (bpe->merges[*slot].left == left && bpe->merges[*slot].right == right) return slot;
    }
}

int32_t bpe_rank(const Bpe *bpe, int32_t left, int32_t right) {
    return *rank_slot(bpe, left, right);
}

int32_t bpe_find(const Bpe *bpe, const char *token) {
    return *id_slot(bpe, token, (int64_t)strlen(token));
}

// Gives the next id to these bytes.
static int32_t append_token(Bpe *bpe, const char *token, int64_t bytes) {
    memcpy(bpe->bytes + bpe->starts[bpe->vocab], token, bytes);
    bpe->starts[bpe->vocab + 1] = bpe->starts[bpe->vocab] + bytes;
    return bpe->vocab++;
}

// order[id] is 1 + the index of the member that has this id.
static bool order_by_id(int64_t *order, const Json *vocab, Error *error) {
    for (int64_t i = 0; i < vocab->count; i++) {
        const Json *member = &vocab->items[i];
        int64_t id = 0;
        if (!json_get_integer(&id, member, NULL, 0, vocab->count - 1, error)) return false;
        if (order[id] > 0)
            return error_set(error, "%s: \"%.100s\" and \"%.100s\" both have the id %" PRId64,
                             vocab->origin, vocab->items[order[id] - 1].key, member->key, id);
        order[id] = 1 + i;
    }
    return true;
}

// An added token stands in the vocabulary as its plain text, which need not spell any bytes.
static bool read_token(Bpe *bpe, const Json *member, Error *error) {
    AddedToken *added = added_find(&bpe->added, member->key, member->key_bytes);
    bool is_repeated = added && added->id != TOKEN_NONE;
    if (added) added->id = bpe->vocab;
    char token[BPE_MAX_TOKEN_BYTES];
    int64_t bytes = unspell(token, member->key, member->key_bytes);
    if (bytes > 0) {
        int32_t *slot = id_slot(bpe, token, bytes);
        is_repeated = *slot != TOKEN_NONE;
        *slot = append_token(bpe, token, bytes);
    } else if (added) {
        append_token(bpe, added->text, added->bytes);
    } else {
        return error_set(error,
                         "%s: the token \"%.100s\" is not 1 to %d bytes in the spelling of GPT-2's "
                         "byte-level BPE",
                         member->origin, member->key, BPE_MAX_TOKEN_BYTES);
    }
    return !is_repeated ||
           error_set(error, "%s: the token \"%.100s\" is there twice", member->origin, member->key);
}

static bool find_byte_ids(Bpe *bpe, const char *origin, Error *error) {
    for (int value = 0; value < BYTE_VALUES; value++) {
        char byte = (char)value, spelling[UTF8_MAX_BYTES + 1];
        bpe->byte_ids[value] = *id_slot(bpe, &byte, 1);
        if (bpe->byte_ids[value] != TOKEN_NONE || bpe->splits_digits) continue;
        bpe_spell(spelling, &byte, 1);
        return error_set(error, "%s: has no token \"%s\" for the byte 0x%02x, but needs all 256",
                         origin, spelling, (unsigned)value);
    }
    return true;
}

// transformers numbers them in order, whatever ids the files state. Where the two differ, there is
// no telling which the model was trained with.
static bool number_added(Bpe *bpe, Error *error) {
    bpe->listed = bpe->vocab;
    for (int32_t i = 0; i < bpe->added.count; i++) {
        AddedToken *token = &bpe->added.tokens[i];
        if (token->id == TOKEN_NONE) token->id = append_token(bpe, token->text, token->bytes);
        if (token->stated_id != TOKEN_NONE && token->stated_id != token->id)
            return error_set(error,
                             "%s: \"%.100s\" is added as id %d, but the vocabulary and the tokens "
                             "added before it make it %d",
                             token->origin, token->text, token->stated_id, token->id);
    }
    return true;
}

bool bpe_read_vocab(Bpe *bpe, const Json *vocab, Error *error) {
    if (!json_get(&vocab, vocab, NULL, JSON_OBJECT, error)) return false;
    int64_t most = vocab->count + bpe->added.count;
    if (most > BPE_MAX_VOCAB)
        return error_set(error, "%s: has %" PRId64 " tokens with those added, but may have %d",
                         vocab->origin, most, BPE_MAX_VOCAB);
    int64_t room = 0; // no token is longer than its spelling
    for (int64_t i = 0; i < vocab->count; i++) room += vocab->items[i].key_bytes;
    for (int32_t i = 0; i < bpe->added.count; i++) room += bpe->added.tokens[i].bytes;
    bpe->bytes = heap_allocate(room, 1);
    bpe->starts = heap_allocate(most + 1, sizeof *bpe->starts);
    bpe->ids = table_for(vocab->count + 1);

    int64_t *order = heap_allocate(vocab->count + 1, sizeof *order);
    bool ok = order_by_id(order, vocab, error);
    for (int64_t id = 0; ok && id < vocab->count; id++)
        ok = read_token(bpe, &vocab->items[order[id] - 1], error);
    free(order);
    return ok && find_byte_ids(bpe, vocab->origin, error) && number_added(bpe, error);
}

// The errors of the add_merge functions lack the file and the line, which their callers add.
static bool add_merge(Bpe *bpe, const char *left, int64_t left_length, const char *right,
                      int64_t right_length, Error *error) {
    char both[2 * BPE_MAX_TOKEN_BYTES];
    int64_t left_bytes = unspell(both, left, left_length);
    int64_t right_bytes = unspell(both + left_bytes, right, right_length);
    Merge merge = {*id_slot(bpe, both, left_bytes), *id_slot(bpe, both + left_bytes, right_bytes),
                   *id_slot(bpe, both, left_bytes + right_bytes)};
    const char *fault = NULL;
    if (merge.left == TOKEN_NONE || merge.right == TOKEN_NONE)
        fault = "joins a token that the vocabulary lacks";
    else if (merge.merged == TOKEN_NONE)
        fault = "makes a token that the vocabulary lacks";
    else if (bpe_rank(bpe, merge.left, merge.right) != RANK_NONE)
        fault = "is there twice";
    if (fault)
        return error_set(error, "\"%.*s %.*s\" %s", SHOWN(left, left_length),
                         SHOWN(right, right_length), fault);
    if (bpe->merge_count == BPE_MAX_MERGES)
        return error_set(error, "there may be at most %d merges", BPE_MAX_MERGES);
    bpe->merges = list_grow(bpe->merges, bpe->merge_count, sizeof merge);
    bpe->merges[bpe->merge_count] = merge;
    *rank_slot(bpe, merge.left, merge.right) = bpe->merge_count++;
    return true;
}

static bool add_merge_line(Bpe *bpe, const char *line, int64_t bytes, Error *error) {
    const char *space = memchr(line, ' ', bytes);
    if (!space)
        return error_set(error, "\"%.*s\" must be two tokens with a space between them",
                         SHOWN(line, bytes));
    return add_merge(bpe, line, space - line, space + 1, line + bytes - space - 1, error);
}

static bool add_merge_item(Bpe *bpe, const Json *item, Error *error) {
    if (item->type == JSON_STRING) return add_merge_line(bpe, item->text, item->text_bytes, error);
    const Json *pair = item->items;
    if (item->type != JSON_ARRAY || item->count != 2 || pair[0].type != JSON_STRING ||
        pair[1].type != JSON_STRING)
        return error_set(error, "must be a string, or an array of two strings");
    return add_merge(bpe, pair[0].text, pair[0].text_bytes, pair[1].text, pair[1].text_bytes,
                     error);
}

bool bpe_read_merges(Bpe *bpe, const Json *merges, Error *error) {
    if (!json_get(&merges, merges, NULL, JSON_ARRAY, error)) return false;
    bpe->ranks = table_for(smaller(merges->count, BPE_MAX_MERGES));
    for (int64_t i = 0; i < merges->count; i++)
        if (!add_merge_item(bpe, &merges->items[i], error))
            return error_set(error, "%s: merge %" PRId64 ": %s", merges->origin, i + 1,
                             error->message);
    return true;
}

static int64_t prefix_bytes(const char *text, int64_t bytes, const char *prefix) {
    int64_t length = (int64_t)strlen(prefix);
    return length <= bytes && memcmp(text, prefix, length) == 0 ? length : 0;
}

bool bpe_read_merge_lines(Bpe *bpe, const char *text, int64_t bytes, const char *origin,
                          Error *error) {
    int64_t spaces = 0; // each merge has one
    for (int64_t i = 0; i < bytes; i++) spaces += text[i] == ' ';
    bpe->ranks = table_for(smaller(spaces, BPE_MAX_MERGES));
    int64_t start = prefix_bytes(text, bytes, "\xef\xbb\xbf"); // a byte order mark
    for (int64_t number = 1; start < bytes; number++) {
        const char *line = text + start, *newline = memchr(line, '\n', bytes - start);
        int64_t length = newline ? newline - line : bytes - start;
        start += length + 1;
        length -= length > 0 && line[length - 1] == '\r';
        if (length == 0 || prefix_bytes(line, length, "#version") > 0) continue;
        if (!add_merge_line(bpe, line, length, error))
            return error_set(error, "%s: line %" PRId64 ": %s", origin, number, error->message);
    }
    return true;
}

void bpe_free(Bpe *bpe) {
    if (!bpe) return;
    free(bpe->bytes);
    free(bpe->starts);
    free(bpe->merges);
    free(bpe->ids.slots);
    free(bpe->ranks.slots);
    added_free(&bpe->added);
    free(bpe);
}

bool bpe_equal(const Bpe *a, const Bpe *b) {
    return a->vocab == b->vocab && a->merge_count == b->merge_count &&
           added_equal(&a->added, &b->added) &&
           memcmp(a->starts, b->starts, (a->vocab + 1) * sizeof *a->starts) == 0 &&
           memcmp(a->bytes, b->bytes, a->starts[a->vocab]) == 0 &&
           (!a->merges || memcmp(a->merges, b->merges, a->merge_count * sizeof(Merge)) == 0);
}

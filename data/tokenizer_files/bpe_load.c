#include "data/tokenizer_files/bpe_load.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/io/utf8.h"
#include "core/list.h"
#include "data/tokenizer/stage_json.h"

#define SHOWN(text) (int)smaller((text).bytes, 100), (text).start // for "%.*s"

// ---- The vocabulary

// The token that a file spells so, in `room` of BPE_MAX_TOKEN_BYTES. It is empty if there is none.
static Span unspell(char *room, const Bpe *bpe, Span spelling) {
    if (bpe->is_byte_level) return (Span){room, bpe_unspell(room, spelling)};
    if (spelling.bytes > BPE_MAX_TOKEN_BYTES) return (Span){room, 0};
    return (Span){memcpy(room, spelling.start, spelling.bytes), spelling.bytes};
}

// Gives the next id to these bytes.
static int32_t append_token(Bpe *bpe, Span token) {
    memcpy(bpe->bytes + bpe->starts[bpe->vocab], token.start, token.bytes);
    bpe->starts[bpe->vocab + 1] = bpe->starts[bpe->vocab] + token.bytes;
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
static bool read_token(Bpe *bpe, AddedTokens *added, const Json *member, Error *error) {
    Span spelling = {member->key, member->key_bytes};
    AddedToken *as_added = added_find(added, spelling);
    bool is_repeated = as_added && as_added->id != TOKEN_NONE;
    if (as_added) as_added->id = bpe->vocab;
    char room[BPE_MAX_TOKEN_BYTES];
    Span token = unspell(room, bpe, spelling);
    if (token.bytes > 0) {
        int32_t *slot = bpe_id_slot(bpe, token);
        is_repeated = *slot != TOKEN_NONE;
        *slot = append_token(bpe, token);
    } else if (as_added) {
        append_token(bpe, spelling);
    } else {
        return error_set(error, "%s: the token \"%.100s\" is not 1 to %d bytes%s", member->origin,
                         member->key, BPE_MAX_TOKEN_BYTES,
                         bpe->is_byte_level ? " in the spelling of a byte-level BPE" : "");
    }
    return !is_repeated ||
           error_set(error, "%s: the token \"%.100s\" is there twice", member->origin, member->key);
}

// transformers numbers them in order, whatever ids the files state. Where the two differ, there is
// no telling which the model was trained with.
static bool number_added(Bpe *bpe, AddedTokens *added, Error *error) {
    bpe->listed = bpe->vocab;
    for (int32_t i = 0; i < added->count; i++) {
        AddedToken *token = &added->tokens[i];
        if (token->id == TOKEN_NONE) token->id = append_token(bpe, added_text(token));
        if (token->stated_id != TOKEN_NONE && token->stated_id != token->id)
            return error_set(error,
                             "%s: \"%.100s\" is added as id %d, but the vocabulary and the tokens "
                             "added before it make it %d",
                             token->origin, token->text, token->stated_id, token->id);
    }
    return true;
}

static bool read_vocab(Bpe *bpe, AddedTokens *added, const Json *vocab, Error *error) {
    if (!json_get(&vocab, vocab, NULL, JSON_OBJECT, error)) return false;
    int64_t most = vocab->count + added->count;
    if (most > BPE_MAX_VOCAB)
        return error_set(error, "%s: has %" PRId64 " tokens with those added, but may have %d",
                         vocab->origin, most, BPE_MAX_VOCAB);
    int64_t room = 0; // no token is longer than its spelling
    for (int64_t i = 0; i < vocab->count; i++) room += vocab->items[i].key_bytes;
    for (int32_t i = 0; i < added->count; i++) room += added->tokens[i].bytes;
    bpe->bytes = heap_allocate(room, 1);
    bpe->starts = heap_allocate(most + 1, sizeof *bpe->starts);
    bpe->ids = bpe_table_for(vocab->count + 1);

    int64_t *order = heap_allocate(vocab->count + 1, sizeof *order);
    bool ok = order_by_id(order, vocab, error);
    for (int64_t id = 0; ok && id < vocab->count; id++)
        ok = read_token(bpe, added, &vocab->items[order[id] - 1], error);
    free(order);
    bpe->unknown = TOKEN_NONE;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        bpe->byte_ids[byte] = bpe_find(bpe, (Span){&(char){(char)byte}, 1});
        bpe->fallback_ids[byte] = TOKEN_NONE;
    }
    return ok && number_added(bpe, added, error);
}

// The first byte that has no id in such a table, or -1.
static int find_missing_byte(const int32_t *ids) {
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        if (ids[byte] == TOKEN_NONE) return byte;
    return -1;
}

static bool check_all_bytes(const Bpe *bpe, const char *origin, Error *error) {
    int byte = find_missing_byte(bpe->byte_ids);
    if (byte < 0) return true;
    char spelling[UTF8_MAX_BYTES + 1];
    bpe_spell(spelling, &(char){(char)byte}, 1);
    return error_set(error, "%s: has no token \"%s\" for the byte 0x%02x, but needs all 256",
                     origin, spelling, (unsigned)byte);
}

// ---- The merges. The errors of add_merge lack the file and the line, which its callers add.

// A merge that is listed twice has its later rank.
static bool add_merge(Bpe *bpe, Span left, Span right, Error *error) {
    char room[2 * BPE_MAX_TOKEN_BYTES];
    Sides sides = {.before = unspell(room, bpe, left)};
    sides.after = unspell(room + sides.before.bytes, bpe, right);
    Merge merge = {bpe_find(bpe, sides.before), bpe_find(bpe, sides.after),
                   bpe_find(bpe, (Span){room, sides.before.bytes + sides.after.bytes})};
    bool lacks_part = merge.left == TOKEN_NONE || merge.right == TOKEN_NONE;
    if (lacks_part || merge.merged == TOKEN_NONE)
        return error_set(error, "\"%.*s %.*s\" %s a token that the vocabulary lacks", SHOWN(left),
                         SHOWN(right), lacks_part ? "joins" : "makes");
    if (bpe->merge_count == BPE_MAX_MERGES)
        return error_set(error, "there may be at most %d merges", BPE_MAX_MERGES);
    bpe->merges = list_grow(bpe->merges, bpe->merge_count, sizeof merge);
    bpe->merges[bpe->merge_count] = merge;
    *bpe_rank_slot(bpe, merge.left, merge.right) = bpe->merge_count++;
    byte_pairs_add(&bpe->seams, sides);
    return true;
}

static bool add_merge_line(Bpe *bpe, Span line, Error *error) {
    int64_t space = span_find(line, span_of(" "));
    if (space == line.bytes)
        return error_set(error, "\"%.*s\" must be two tokens with a space between them",
                         SHOWN(line));
    return add_merge(bpe, span_before(line, space), span_from(line, space + 1), error);
}

static Span text_of(const Json *string) {
    return (Span){string->text, string->text_bytes};
}

static bool add_merge_item(Bpe *bpe, const Json *item, Error *error) {
    if (item->type == JSON_STRING) return add_merge_line(bpe, text_of(item), error);
    const Json *pair = item->items;
    if (item->type != JSON_ARRAY || item->count != 2 || pair[0].type != JSON_STRING ||
        pair[1].type != JSON_STRING)
        return error_set(error, "must be a string, or an array of two strings");
    return add_merge(bpe, text_of(&pair[0]), text_of(&pair[1]), error);
}

static bool read_merges(Bpe *bpe, const Json *merges, Error *error) {
    bpe->ranks = bpe_table_for(smaller(merges->count, BPE_MAX_MERGES));
    for (int64_t i = 0; i < merges->count; i++)
        if (!add_merge_item(bpe, &merges->items[i], error))
            return error_set(error, "%s: merge %" PRId64 ": %s", merges->origin, i + 1,
                             error->message);
    return true;
}

static bool read_merge_lines(Bpe *bpe, Span text, const char *origin, Error *error) {
    int64_t spaces = 0; // each merge has one
    for (int64_t i = 0; i < text.bytes; i++) spaces += text.start[i] == ' ';
    bpe->ranks = bpe_table_for(smaller(spaces, BPE_MAX_MERGES));
    Span byte_order_mark = span_of(UTF8_BYTE_ORDER_MARK);
    if (span_starts_with(text, byte_order_mark)) text = span_from(text, byte_order_mark.bytes);
    for (int64_t number = 1; text.bytes > 0; number++) {
        Span line = span_before(text, span_find(text, span_of("\n")));
        text = span_from(text, smaller(line.bytes + 1, text.bytes));
        line.bytes -= span_ends_with(line, span_of("\r"));
        if (line.bytes == 0 || span_starts_with(line, span_of("#version"))) continue;
        if (!add_merge_line(bpe, line, error))
            return error_set(error, "%s: line %" PRId64 ": %s", origin, number, error->message);
    }
    return true;
}

// ---- Units with no token

static void find_fallback(Bpe *bpe) {
    bool *is_fallback = heap_allocate(bpe->vocab, sizeof *is_fallback);
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        char spelling[sizeof "<0x00>"];
        snprintf(spelling, sizeof spelling, "<0x%02X>", (unsigned)byte);
        int32_t id = bpe->fallback_ids[byte] = bpe_find(bpe, span_of(spelling));
        if (id != TOKEN_NONE) is_fallback[id] = true;
    }
    bpe->has_full_fallback = find_missing_byte(bpe->fallback_ids) < 0;
    for (int32_t rank = 0; rank < bpe->merge_count; rank++)
        if (is_fallback[bpe->merges[rank].left] || is_fallback[bpe->merges[rank].right])
            bpe->has_full_fallback = false;
    free(is_fallback);
}

static bool read_unknown(Bpe *bpe, const Json *model, Error *error) {
    bool falls_back = false;
    if (!setting_read_switch(&falls_back, model, "byte_fallback", error)) return false;
    if (bpe->is_byte_level && (falls_back || find_missing_byte(bpe->byte_ids) < 0))
        return check_all_bytes(bpe, model->origin, error);
    if (falls_back) find_fallback(bpe);
    const Json *name = json_find(model, "unk_token");
    if (setting_is_off(name)) return true;
    if (!json_get(&name, name, NULL, JSON_STRING, error)) return false;
    char room[BPE_MAX_TOKEN_BYTES];
    bpe->unknown = bpe_find(bpe, unspell(room, bpe, text_of(name)));
    return (bpe->unknown != TOKEN_NONE || find_missing_byte(bpe->fallback_ids) < 0 ||
            json_refuse(name, "a token of the vocabulary", error)) &&
           setting_read_switch(&bpe->fuses_unknown, model, "fuse_unk", error);
}

// ---- The files

bool bpe_check_model(const Json *root, Error *error) {
    const Json *model = NULL;
    const char *type = "BPE";
    if (!json_get(&model, root, "model", JSON_OBJECT, error) ||
        (json_find(model, "type") && !json_get_string(&type, model, "type", error)))
        return false;
    if (strcmp(type, "BPE") != 0)
        return error_set(error, "%s: \"model\" is \"%.100s\", but only BPE is supported",
                         root->origin, type);
    return setting_check_off(model, "dropout", error) &&
           setting_check_off(model, "continuing_subword_prefix", error) &&
           setting_check_off(model, "end_of_word_suffix", error);
}

bool bpe_read_model(Bpe *bpe, AddedTokens *added, const Json *model, Error *error) {
    const Json *vocab = NULL, *merges = NULL;
    return setting_read_switch(&bpe->keeps_whole_words, model, "ignore_merges", error) &&
           json_get(&vocab, model, "vocab", JSON_OBJECT, error) &&
           json_get(&merges, model, "merges", JSON_ARRAY, error) &&
           read_vocab(bpe, added, vocab, error) && read_merges(bpe, merges, error) &&
           read_unknown(bpe, model, error);
}

bool bpe_read_pair(Bpe *bpe, AddedTokens *added, const Json *vocab, Span merges,
                   const char *merges_origin, Error *error) {
    return read_vocab(bpe, added, vocab, error) && check_all_bytes(bpe, vocab->origin, error) &&
           read_merge_lines(bpe, merges, merges_origin, error);
}

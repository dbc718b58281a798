// A token is stored in four bytes: twice its id, and one more if it belongs to an answer.
#include "data/chat/store.h"

#include <stdlib.h>

#include "core/io/crc32.h"

#define TOKEN_MEMORY_BYTES (4 * MIB)
#define INDEX_MEMORY_BYTES MIB

ChatStore chat_store_create(const char *folder, int64_t seq_len, bool scores_all) {
    return (ChatStore){.seq_len = seq_len,
                       .scores_all = scores_all,
                       .crc = scores_all,
                       .tokens = spool_create(folder, TOKEN_MEMORY_BYTES),
                       .index = spool_create(folder, INDEX_MEMORY_BYTES)};
}

void chat_store_close(ChatStore *store) {
    spool_close(&store->tokens);
    spool_close(&store->index);
    free(store->cut.first);
    free(store->too_long.first);
    free(store->unanswered.first);
    *store = (ChatStore){0};
}

// What follows the last scored token changes no loss.
static int64_t places_when_whole(const ChatTokens *chat, bool scores_all) {
    int64_t last = chat->tokens.count - 1;
    while (last > 0 && !chat_is_scored(chat, last, scores_all)) last--;
    return larger(last, 0);
}

// For a chat that has tokens beyond the row.
static int64_t places_when_cut(const ChatTokens *chat, int64_t seq_len) {
    int64_t last = seq_len;
    while (last > 0 && !(chat->is_answer[last] && !chat->is_answer[last + 1])) last--;
    return last;
}

static void note_loss(LostChats *lost, const char *origin) {
    if (lost->count++ == 0) lost->first = heap_format("%s", origin);
}

bool chat_store_add(ChatStore *store, const ChatTokens *chat, const char *origin, Error *error) {
    int64_t whole = places_when_whole(chat, store->scores_all);
    int64_t places = whole <= store->seq_len ? whole : places_when_cut(chat, store->seq_len);
    if (whole == 0) note_loss(&store->unanswered, origin);
    if (places < whole) note_loss(places > 0 ? &store->cut : &store->too_long, origin);
    store->longest = larger(store->longest, whole);
    store->count++;

    StoredChat stored = {spool_bytes(&store->tokens) / (int64_t)sizeof(int32_t), (int32_t)places,
                         0};
    int32_t *words = heap_allocate(places + 1, sizeof *words);
    for (int64_t i = 0; places > 0 && i <= places; i++) {
        words[i] = 2 * chat->tokens.ids[i] + chat->is_answer[i];
        stored.scored += chat_is_scored(chat, i, store->scores_all);
    }
    int64_t bytes = places > 0 ? (places + 1) * (int64_t)sizeof *words : 0;
    store->crc = crc32_extend(store->crc, words, bytes);
    bool ok = spool_append(&store->tokens, words, bytes, error) &&
              spool_append(&store->index, &stored, sizeof stored, error);
    free(words);
    return ok;
}

bool chat_store_finish(ChatStore *store, Error *error) {
    return spool_finish(&store->tokens, error) && spool_finish(&store->index, error);
}

bool chat_store_find(StoredChat *chat, const ChatStore *store, int64_t number, Error *error) {
    return spool_read(chat, &store->index, number * (int64_t)sizeof *chat, sizeof *chat, error);
}

static bool read_words(int32_t *words, const ChatStore *store, int64_t first, int64_t count,
                       Error *error) {
    int64_t width = sizeof *words;
    return spool_read(words, &store->tokens, first * width, count * width, error);
}

bool chat_store_read(Rows row, int64_t at, const ChatStore *store, StoredChat chat, Error *error) {
    int32_t *inputs = row.inputs + at, *targets = row.targets + at;
    if (!read_words(inputs, store, chat.first, chat.places, error) ||
        !read_words(targets, store, chat.first + 1, chat.places, error))
        return false;
    for (int32_t i = 0; i < chat.places; i++) {
        inputs[i] /= 2;
        targets[i] = store->scores_all || targets[i] % 2 ? targets[i] / 2 : NOT_SCORED;
        row.positions[at + i] = i;
    }
    return true;
}

bool chat_store_read_prompt(TokenList *prompt, const ChatStore *store, StoredChat chat,
                            Error *error) {
    int32_t *words = token_list_reserve(prompt, chat.places + 1), length = 0;
    if (!read_words(words, store, chat.first, chat.places + 1, error)) return false;
    for (; length <= chat.places && words[length] % 2 == 0; length++) words[length] /= 2;
    if (length <= chat.places) prompt->count += length;
    return true;
}

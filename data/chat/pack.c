// First fit within a window. The next chats wait in a window, and a row takes each of them that
// still fits, in order. A window of one chat keeps the order. A wider one leaves less padding.
#include "data/chat/pack.h"

#include "data/shuffle.h"

#define MEMORY_BYTES MIB
enum { SHUFFLED_WINDOW = 64 };
enum { PACKING_EPOCH = -1 }; // its order is not that of any epoch's rows

typedef struct {
    PackRequest request;
    int64_t taken; // from the store
    StoredChat waiting[SHUFFLED_WINDOW];
    int count;
} Window;

static bool refill(Window *window, const ChatStore *store, Error *error) {
    PackRequest request = window->request;
    int capacity = request.is_shuffled ? SHUFFLED_WINDOW : 1;
    while (window->count < capacity && window->taken < request.count) {
        int64_t number = window->taken++;
        if (request.is_shuffled)
            number = shuffle_item(number, request.count, request.seed, PACKING_EPOCH);
        StoredChat *chat = &window->waiting[window->count];
        if (!chat_store_find(chat, store, request.first + number, error)) return false;
        window->count += chat->places > 0;
    }
    return true;
}

static bool pack_row(Packing *packing, Window *window, Error *error) {
    int64_t room = packing->store->seq_len;
    for (int i = 0; i < window->count;) {
        StoredChat chat = window->waiting[i];
        if (chat.places > room) {
            i++;
            continue;
        }
        room -= chat.places;
        packing->chats++;
        packing->places += chat.places;
        packing->scored += chat.scored;
        memmove(&window->waiting[i], &window->waiting[i + 1], (--window->count - i) * sizeof chat);
        if (!spool_append(&packing->members, &chat, sizeof chat, error) ||
            !refill(window, packing->store, error))
            return false;
    }
    packing->rows++;
    return true;
}

static bool note_start(Packing *packing, Error *error) {
    return spool_append(&packing->starts, &packing->chats, sizeof packing->chats, error);
}

bool packing_open(Packing *packing, const ChatStore *store, PackRequest request, Error *error) {
    *packing = (Packing){.store = store,
                         .members = spool_create(store->index.folder, MEMORY_BYTES),
                         .starts = spool_create(store->index.folder, MEMORY_BYTES)};
    Window window = {.request = request};
    bool ok = refill(&window, store, error) && note_start(packing, error);
    while (ok && window.count > 0)
        ok = pack_row(packing, &window, error) && note_start(packing, error);
    return ok && spool_finish(&packing->members, error) && spool_finish(&packing->starts, error);
}

void packing_close(Packing *packing) {
    spool_close(&packing->members);
    spool_close(&packing->starts);
    *packing = (Packing){0};
}

static bool read_member(StoredChat *chat, const Packing *packing, int64_t member, Error *error) {
    return spool_read(chat, &packing->members, member * (int64_t)sizeof *chat, sizeof *chat, error);
}

bool packing_read_row(Rows row, const Packing *packing, int64_t number, Error *error) {
    int64_t starts[2], at = 0;
    if (!spool_read(starts, &packing->starts, number * (int64_t)sizeof *starts, sizeof starts,
                    error))
        return false;
    for (int64_t member = starts[0]; member < starts[1]; member++) {
        StoredChat chat;
        if (!read_member(&chat, packing, member, error) ||
            !chat_store_read(row, at, packing->store, chat, error))
            return false;
        at += chat.places;
    }
    for (; at < row.seq_len; at++) {
        row.inputs[at] = row.positions[at] = 0;
        row.targets[at] = NOT_SCORED;
    }
    return true;
}

bool packing_read_prompt(TokenList *prompt, const Packing *packing, Error *error) {
    for (int64_t member = 0; member < packing->chats && prompt->count == 0; member++) {
        StoredChat chat;
        if (!read_member(&chat, packing, member, error) ||
            !chat_store_read_prompt(prompt, packing->store, chat, error))
            return false;
    }
    return true;
}

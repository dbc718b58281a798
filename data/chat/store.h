// The tokens of a corpus of chats, and which of them are scored. Both the tokens and their index
// are spooled, so memory does not grow with the number of chats.
//
// A chat of n tokens takes n - 1 places in a row, since its last is only a target. One that does
// not fit is cut after its last answer that does, so that every answer is learnt with its ending.
#pragma once

#include "core/io/spool.h"
#include "core/rows.h"
#include "data/chat/encode.h"

typedef struct {
    int64_t first;  // its first token in the store
    int32_t places; // that it takes in a row; 0 if it is left out
    int32_t scored;
} StoredChat;

// The chats that lose something for one reason.
typedef struct {
    int64_t count;
    char *first; // its origin
} LostChats;

typedef struct {
    int64_t seq_len;
    bool scores_all; // and not only the answers
    int64_t count;   // with those left out
    int64_t longest; // the places that the longest would take, whole
    LostChats cut, too_long, unanswered;
    uint32_t crc; // of all the tokens, and of which are scored
    Spool tokens, index;
} ChatStore;

ChatStore chat_store_create(const char *folder, int64_t seq_len, bool scores_all);
void chat_store_close(ChatStore *store); // a zeroed one may be closed too

bool chat_store_add(ChatStore *store, const ChatTokens *chat, const char *origin, Error *error);
bool chat_store_finish(ChatStore *store, Error *error); // before anything is read

bool chat_store_find(StoredChat *chat, const ChatStore *store, int64_t number, Error *error);

// Writes the chat into one row, from place `at` on. It allocates nothing.
bool chat_store_read(Rows row, int64_t at, const ChatStore *store, StoredChat chat, Error *error);

// Appends the tokens before the chat's first answer, or none if it has no answer.
bool chat_store_read_prompt(TokenList *prompt, const ChatStore *store, StoredChat chat,
                            Error *error);

// Whether token `index` of a chat is scored. The first never is, as nothing comes before it.
static inline bool chat_is_scored(const ChatTokens *chat, int64_t index, bool scores_all) {
    return index > 0 && (scores_all || chat->is_answer[index]);
}

// From a chat to its tokens, and which of them belong to answers.
#pragma once

#include "data/chat/format.h"

// Start from {0}. Encoding into it again, with the same format, reuses its memory.
typedef struct {
    TokenList tokens; // exactly the template's: no beginning token is added
    bool *is_answer;  // [tokens.count]: of a scored assistant turn, through the token that ends it
    int64_t abridged_turn; // the first, counted from 1, that the template prints only in part; or 0
    struct ChatWork *work; // private
} ChatTokens;

// With `asks_for_answer`, the tokens go on into the start of one more assistant turn. The spelling
// of a special token in a message stays text. It fails, naming the chat's origin, if the template
// does, or if it leaves out a turn.
bool chat_encode(ChatTokens *out, const ChatFormat *format, const Chat *chat, bool asks_for_answer,
                 Error *error);
void chat_tokens_free(ChatTokens *tokens);

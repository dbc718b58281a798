// How a model reads a chat: its template and its tokenizer, and what the template puts before and
// after an answer. data/chat/encode.h turns chats into tokens with it.
#pragma once

#include "data/chat/chat.h"
#include "data/chat/jinja/jinja.h"
#include "data/tokenizer/tokenizer.h"

typedef struct ChatFormat {
    const Tokenizer *tokenizer;
    Jinja *jinja;
    struct tm date;

    // An answer ends with the token `end_token`. If that is TOKEN_NONE, it ends with the text
    // `ending`, which is never empty.
    int32_t end_token;
    TextBuffer ending;
} ChatFormat;

void chat_format_close(ChatFormat *format); // a zeroed one may be closed too

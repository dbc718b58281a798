// How a model reads a chat: its template and its tokenizer, and what the template puts before and
// after an answer. data/chat/encode.h turns chats into tokens with it.
#pragma once

#include "data/chat/chat.h"
#include "data/chat/jinja/jinja.h"
#include "data/tokenizer/tokenizer.h"

enum { CHAT_NAMED_TOKENS = 4 }; // bos_token, eos_token, unk_token and pad_token

typedef struct ChatFormat {
    const Tokenizer *tokenizer;
    char *source; // the template's text
    Jinja *jinja;
    struct tm date;
    Json named_tokens[CHAT_NAMED_TOKENS]; // their spellings; null if the tokenizer names none

    // What the template adds to ask for an answer: its generation prompt. Mistral's answers have no
    // header, and follow what closes a question, which then stands here.
    TextBuffer opening;
    bool has_no_header;
    // An answer ends with the text `ending`, which is the token `end_token` unless that is
    // TOKEN_NONE. It is empty if the template puts nothing after an answer.
    TextBuffer ending;
    int32_t end_token;
} ChatFormat;

// `origin` names the template in messages. The tokenizer outlives the format. Close the format
// whatever the outcome.
bool chat_format_open(ChatFormat *format, const Tokenizer *tokenizer, Span source,
                      const char *origin, struct tm date, Error *error);
void chat_format_close(ChatFormat *format); // a zeroed one may be closed too

// The chat as text, with the variables that transformers gives a template.
bool chat_format_render(JinjaOutput *output, const ChatFormat *format, const Chat *chat,
                        bool asks_for_answer, Error *error);

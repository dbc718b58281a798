// What the tests of chats share.
#pragma once

#include "data/chat/encode.h"
#include "test/support/data_support.h"

// The ids of the tokenizer below. Those under 256 are bytes.
enum { TWO_NEWLINES = 256, SPACE_Y, BEGIN, END, TURN_START, TURN_END, THINK, CHAT_VOCAB };

// Writes a tokenizer that puts <s> before every text, ends a text with </s>, and pads with
// <|im_end|>. It has <|im_start|> too, and <think>, which is not special. `template` may be NULL.
void chat_rig_write_tokenizer(const char *folder, const char *template);

// Writes JSON Lines of `count` chats, whose questions and answers differ in length. Every third has
// two answers.
void chat_rig_write_chats(const char *path, int count);

// A Llama that steps in about a millisecond, with the tokenizer in the folder "words".
#define CHAT_MODEL                                                                                 \
    "--model llama-tiny --layers 2 --heads 2 --kv-heads 1 --width 16 --mlp-width 24 "              \
    "--context 256 --tokenizer words --chat-template chatml --sample-every 0 "

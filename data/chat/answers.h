// Where a chat's messages and answers lie in the text that its template made of it. An answer is
// all that the model would have to write: from the end of the generation prompt through the ending.
#pragma once

#include "data/chat/format.h"

typedef struct {
    int64_t start, end; // bytes of the text
} Stretch;

// Start from {0}. Its memory is reused.
typedef struct {
    JinjaOutput output;
    bool *is_data;    // [output.text.bytes]: from a message or a tool, and not from the template
    Stretch *answers; // those that are scored, in order
    int64_t answer_count;
    int64_t abridged_turn;   // the first, counted from 1, that is printed only in part; or 0
    struct TurnPlace *turns; // private
} RenderedChat;

// Fails, naming the turn, if the template leaves one out.
bool answers_find(RenderedChat *rendered, const ChatFormat *format, const Chat *chat,
                  bool asks_for_answer, Error *error);
void answers_free(RenderedChat *rendered);

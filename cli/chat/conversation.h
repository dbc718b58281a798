// A chat that a model answers turn by turn. Each turn encodes the whole chat again, since a
// template may rewrite earlier turns, and the sampler computes only the ids that differ from those
// it has cached. When the context is full, the oldest exchanges are forgotten; the system turn
// stays.
#pragma once

#include "cli/machine/engine.h"
#include "data/chat/encode.h"
#include "model/sampler.h"

typedef struct {
    const ChatFormat *format;
    const Settings *settings; // its seq_len is the context
    Chat chat;                // any system turn, then exchanges: a user's turn and its answer
    ChatTokens encoded;
    Sampler sampler;
} Conversation;

typedef enum {
    TURN_ANSWERED, // perhaps only in part
    TURN_REFUSED,  // nothing is printed, and the conversation is as it was
    TURN_FAILED,   // the conversation cannot go on
} TurnOutcome;

// Whether the template takes the system turn, and the context has room for one more. It needs no
// weights.
bool conversation_check(const ChatFormat *format, const Settings *settings, Error *error);

Conversation conversation_create(const Engine *engine, const ChatFormat *format,
                                 const Settings *settings);
void conversation_destroy(Conversation *conversation);

// Adds the user's turn and its answer, which it prints on stdout with a newline. SIGINT ends the
// answer. `origin` names the turn in the error.
TurnOutcome conversation_answer(Conversation *conversation, Span turn, const char *origin,
                                Error *error);

// Forgets every exchange.
void conversation_reset(Conversation *conversation);

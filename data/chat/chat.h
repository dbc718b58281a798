// One conversation, in the form that a chat template reads: a JSON array of messages, each with a
// "role" and a string "content", and perhaps more, such as "tool_calls".
#pragma once

#include "core/io/json.h"
#include "data/tokenizer/span.h"

typedef enum { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL, ROLE_COUNT } ChatRole;

extern const char *const chat_role_names[ROLE_COUNT];

// What training needs to know of a message.
typedef struct {
    ChatRole role;
    bool is_unscored; // an answer that is only context, such as one with "weight": 0
} ChatTurn;

// Start from {0}.
typedef struct {
    Json messages;      // its `count` is the number of turns
    ChatTurn *turns;    // [messages.count]
    Json tools;         // an array of the tools that the assistant may call, or zeroed
    const char *origin; // for messages, such as "chats.jsonl: line 7"; borrowed
} Chat;

// Adds a turn at the end. The content is copied, as are the values below.
void chat_add(Chat *chat, ChatRole role, Span content);
// Gives the last message one more member.
void chat_add_member(Chat *chat, const char *key, const Json *value);
void chat_set_tools(Chat *chat, const Json *tools);

void chat_remove(Chat *chat, int64_t first, int64_t count);
void chat_free(Chat *chat); // leaves it empty

Span chat_content(const Chat *chat, int64_t turn);

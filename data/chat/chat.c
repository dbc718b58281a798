#include "data/chat/chat.h"

#include <stdlib.h>

#include "core/list.h"

enum { ROLE_MEMBER, CONTENT_MEMBER }; // the first two of each message

const char *const chat_role_names[ROLE_COUNT] = {[ROLE_SYSTEM] = "system",
                                                 [ROLE_USER] = "user",
                                                 [ROLE_ASSISTANT] = "assistant",
                                                 [ROLE_TOOL] = "tool"};

static char *copy_bytes(const char *text, int64_t bytes) {
    return text ? memcpy(heap_allocate(bytes + 1, 1), text, (size_t)bytes) : NULL;
}

static Json copy_value(const Json *value) {
    Json copy = *value;
    copy.origin = NULL;
    copy.key = copy_bytes(value->key, value->key_bytes);
    copy.text = copy_bytes(value->text, value->text_bytes);
    copy.items = value->count > 0 ? heap_allocate(value->count, sizeof(Json)) : NULL;
    for (int64_t i = 0; i < value->count; i++) copy.items[i] = copy_value(&value->items[i]);
    return copy;
}

static Json string_value(Span text) {
    return (Json){JSON_STRING, .text = (char *)text.start, .text_bytes = text.bytes};
}

void chat_add(Chat *chat, ChatRole role, Span content) {
    Json *messages = &chat->messages;
    messages->type = JSON_ARRAY;
    messages->items = list_grow(messages->items, messages->count, sizeof(Json));
    chat->turns = list_grow(chat->turns, messages->count, sizeof(ChatTurn));
    chat->turns[messages->count] = (ChatTurn){.role = role};
    messages->items[messages->count++] = (Json){.type = JSON_OBJECT};
    Json name = string_value(span_of(chat_role_names[role]));
    Json text = string_value(content.start ? content : span_of(""));
    chat_add_member(chat, "role", &name);
    chat_add_member(chat, "content", &text);
}

void chat_add_member(Chat *chat, const char *key, const Json *value) {
    Json *message = &chat->messages.items[chat->messages.count - 1], member = *value;
    member.key = (char *)key;
    member.key_bytes = (int64_t)strlen(key);
    message->items = list_grow(message->items, message->count, sizeof(Json));
    message->items[message->count++] = copy_value(&member);
}

void chat_set_tools(Chat *chat, const Json *tools) {
    json_free(&chat->tools);
    chat->tools = copy_value(tools);
}

void chat_remove(Chat *chat, int64_t first, int64_t count) {
    if (count == 0) return;
    Json *messages = chat->messages.items;
    for (int64_t i = first; i < first + count; i++) json_free(&messages[i]);
    chat->messages.count -= count;
    size_t moved = (size_t)(chat->messages.count - first);
    memmove(messages + first, messages + first + count, moved * sizeof(Json));
    memmove(chat->turns + first, chat->turns + first + count, moved * sizeof(ChatTurn));
}

void chat_free(Chat *chat) {
    json_free(&chat->messages);
    json_free(&chat->tools);
    free(chat->turns);
    *chat = (Chat){0};
}

Span chat_content(const Chat *chat, int64_t turn) {
    const Json *content = &chat->messages.items[turn].items[CONTENT_MEMBER];
    return (Span){content->text, content->text_bytes};
}

// Where the readers of text, JSON and tables send their documents, or their chats.
#pragma once

#include "data/chat/chat.h"

typedef struct {
    bool (*text)(void *context, const char *text, int64_t bytes, Error *error); // may cut anywhere
    bool (*end_document)(void *context, Error *error); // never for an empty document
    void (*progress)(void *context, int64_t bytes);    // this many more of the file have been read
    void *context;
    // NULL if only text is wanted. The chat lasts for the call, and has at least one turn.
    bool (*chat)(void *context, const Chat *chat, Error *error);
} DocumentSink;

// Sends a whole document, unless it is empty.
static inline bool document_send(const DocumentSink *sink, const char *text, int64_t bytes,
                                 Error *error) {
    return bytes == 0 || (sink->text(sink->context, text, bytes, error) &&
                          sink->end_document(sink->context, error));
}

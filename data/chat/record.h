// A chat from a record in one of four layouts: "messages", "conversations", "prompt" with
// "completion", or "instruction" with "output". A record is a JSON object or a table's row.
#pragma once

#include "data/document_sink.h"

// For a message about a record that has none of them.
#define RECORD_LAYOUTS                                                                             \
    "a chat has \"messages\", \"conversations\", \"prompt\" with \"completion\", or "              \
    "\"instruction\" with \"output\""

// The members or columns that a chat is made from. Any others are ignored.
typedef enum {
    FIELD_NONE,
    FIELD_MESSAGES,
    FIELD_CONVERSATIONS,
    FIELD_CONVERSATION,
    FIELD_PROMPT,
    FIELD_COMPLETION,
    FIELD_INSTRUCTION,
    FIELD_INPUT,
    FIELD_CONTEXT,
    FIELD_OUTPUT,
    FIELD_RESPONSE,
    FIELD_SYSTEM,
    FIELD_SYSTEM_PROMPT,
    FIELD_HISTORY,
    FIELD_TOOLS,
    FIELD_IMAGE, // from here on, what cannot be trained on
    FIELD_IMAGES,
    FIELD_AUDIO,
    FIELD_AUDIOS,
    FIELD_VIDEO,
    FIELD_VIDEOS,
    FIELD_COUNT
} RecordField;

extern const char *const record_field_names[FIELD_COUNT];

// Whether it holds all the messages of a chat.
static inline bool record_field_is_list(RecordField field) {
    return field >= FIELD_MESSAGES && field <= FIELD_CONVERSATION;
}

// Both ignore letter case. The second also knows keys such as "question", which suggest that a
// record was meant as a chat.
RecordField record_field_named(Span name);
bool record_key_suggests_chat(Span name);

// A view of values that belong to someone else.
typedef struct {
    const Json *fields[FIELD_COUNT]; // NULL for one that the record lacks
} Record;

Record record_of(const Json *object); // with no fields if it is not an object

// The field that opens the record's layout, or FIELD_NONE if it has none. The values may be wrong.
RecordField record_layout(const Record *record);

// Sends the chat of a record that has a layout. `origin` is as in Chat.
bool record_send(const DocumentSink *sink, const Record *record, const char *origin, Error *error);

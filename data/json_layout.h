// The documents or chats that one parsed JSON value holds. data/json_records.h finds the values.
#pragma once

#include "core/io/json.h"
#include "data/document_sink.h"
#include "data/text_reader.h"

#define SAVE_RECORDS "save an array of records, as pandas does with orient='records'"

typedef enum { KIND_UNKNOWN, KIND_TEXT, KIND_CHAT } RecordKind;

typedef struct {
    TextReader *text;
    const char *key;
    const DocumentSink *sink;
    Error *error;
    RecordKind kind; // of the first record, which all must share
} Records;

// `origin` names the value in messages. An array's item is a record, or the document itself.
bool json_layout_send_record(Records *records, const Json *object, const char *origin);
bool json_layout_send_item(Records *records, const Json *item, const char *origin);

// An object outside any array: one record, or many in a wrapper or in one of pandas' orients.
bool json_layout_send_object(Records *records, const Json *object);

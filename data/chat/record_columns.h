// Chats in a JSON object that holds a table, as pandas and the datasets library write one.
#pragma once

#include "data/chat/record.h"

// "FILE: line 1, record 3" for the item at `index` of a value that was read whole; to free().
char *record_origin(const Json *parent, int64_t index);

// Whether each field of a record with a layout is a column: {"prompt": ["a", "b"], ...}, or pandas'
// default, {"prompt": {"0": "a", "1": "b"}, ...}.
bool record_is_columns(const Record *record);
bool record_send_columns(const DocumentSink *sink, const Record *columns, Error *error);

// The record of one row under pandas' orient='split'. Both are arrays of the same length.
Record record_of_row(const Json *names, const Json *row);

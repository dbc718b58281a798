// Documents in JSON. A record is an object that has its document under a key. A document that is
// null or NaN, as pandas and Python write a missing one, is skipped like an empty one.
// A record without the key may be a chat (data/chat/record.h). A file has chats or text, not both.
#pragma once

#include "data/document_sink.h"
#include "data/text_reader.h"

// JSON Lines (jsonlines.org): one record on each line.
bool json_records_read_lines(TextReader *reader, const char *key, const DocumentSink *sink,
                             Error *error);

// Any number of values, laid out in any way. An array of records or of strings is read an item at
// a time, so it may be of any size. An object is read whole: it is a record, or it holds them.
bool json_records_read(TextReader *reader, const char *key, const DocumentSink *sink, Error *error);

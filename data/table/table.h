// Documents in a table, as spreadsheets and pandas save it: one in each row of the column that the
// header names. The separator is whichever of comma, semicolon, tab and pipe gives such a header.
// Without that column, a table with the columns of a chat (data/chat/record.h) has one in each row.
#pragma once

#include "data/document_sink.h"
#include "data/text_reader.h"

// `title_rows` gets the number of rows above the header, empty ones aside.
bool table_read(int *title_rows, TextReader *reader, const char *key, const DocumentSink *sink,
                Error *error);

bool table_has_chats(const char *path, const char *key); // by its header alone

// For a file whose name does not tell: whether it begins with a header and rows that fit it.
bool table_is_likely(const char *path, const char *key);

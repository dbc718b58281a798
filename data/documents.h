// The documents or chats in a file of text, raw bytes, JSON or a table, a piece at a time, so that
// a file of any size takes little memory. Text comes out as UTF-8 with plain newlines, however it
// was saved.
#pragma once

#include "data/data_format.h"
#include "data/document_sink.h"

// `text_key` names the member of a record, or the column of a table, that holds a document. `crc`
// gets the CRC-32 of the file as it is stored.
bool documents_read(uint32_t *crc, const char *path, DataFormat format, const char *text_key,
                    const DocumentSink *sink, Error *error);

// How a file begins.
typedef enum {
    OPENING_EMPTY, // it has no document at all
    OPENING_TEXT,
    OPENING_CHAT,
    OPENING_BAD,      // an error comes before any document
    OPENING_BAD_CHAT, // the same, in a file that was evidently meant to hold chats
} Opening;

// Reads as far as the first document or chat, and prints nothing. `error` explains a bad opening.
Opening documents_opening(const char *path, DataFormat format, const char *text_key, Error *error);

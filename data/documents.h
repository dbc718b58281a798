// The documents in a file of text, raw bytes or JSON Lines, a piece at a time, so that a file of
// any size takes little memory. Text comes out as UTF-8 with plain newlines, however it was saved.
#pragma once

#include "data/inputs.h"

typedef struct {
    bool (*text)(void *context, const char *text, int64_t bytes, Error *error); // may cut anywhere
    bool (*end_document)(void *context, Error *error); // never for an empty document
    void (*progress)(void *context, int64_t bytes);    // this many more of the file have been read
    void *context;
} DocumentSink;

// `text_key` names the member of a JSON line that holds its document. `crc` gets the CRC-32 of the
// file as it is stored.
bool documents_read(uint32_t *crc, const Input *input, const char *text_key,
                    const DocumentSink *sink, Error *error);

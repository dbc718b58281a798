// The documents in a file of text, raw bytes, JSON or a table, a piece at a time, so that a file of
// any size takes little memory. Text comes out as UTF-8 with plain newlines, however it was saved.
#pragma once

#include "data/data_format.h"
#include "data/document_sink.h"

// `text_key` names the member of a record, or the column of a table, that holds a document. `crc`
// gets the CRC-32 of the file as it is stored.
bool documents_read(uint32_t *crc, const char *path, DataFormat format, const char *text_key,
                    const DocumentSink *sink, Error *error);

// Whether the file reads without an error as far as its first document. It prints nothing.
bool documents_begin_well(const char *path, DataFormat format, const char *text_key, Error *error);

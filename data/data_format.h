// The values of --data-format.
#pragma once

#include <stdbool.h>

typedef enum {
    DATA_AUTO,   // decided for each file, from its first bytes and its name
    DATA_TEXT,   // normalized on reading: any BOM, line ending, UTF-8 or UTF-16
    DATA_RAW,    // the bytes, untouched
    DATA_JSONL,  // a JSON object on each line, with a document in it
    DATA_JSON,   // an array of such objects, in any layout
    DATA_CSV,    // a table, with the documents in one column
    DATA_SHARD,  // llm.c's tokens, behind a header
    DATA_NPY,    // a NumPy array of tokens
    DATA_UINT16, // nanoGPT's tokens, with no header
    DATA_UINT32, // the same, for a larger vocabulary
    DATA_IMAGES,
    DATA_FORMAT_COUNT
} DataFormat;

static inline bool data_format_is_tokens(DataFormat format) {
    return format == DATA_SHARD || format == DATA_NPY || format == DATA_UINT16 ||
           format == DATA_UINT32;
}

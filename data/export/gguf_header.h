// The header of a GGUF file, version 3 (docs/gguf.md in github.com/ggml-org/ggml):
//
//   "GGUF"  uint32 version  uint64 tensor count  uint64 key count
//   each key:     string name  uint32 type  value
//   each tensor:  string name  uint32 rank  uint64 sizes, innermost first
//                 uint32 type  uint64 offset
//
// A string is a uint64 length and its bytes, and an array is its items' type, a uint64 count and
// the items. The tensors' data follow, each at a multiple of GGUF_ALIGNMENT. All is little-endian.
#pragma once

#include "core/io/file.h"
#include "data/export/export_type.h"

#define GGUF_MAGIC "GGUF"
enum { GGUF_ALIGNMENT = 32 };

typedef enum {
    GGUF_UINT32 = 4,
    GGUF_INT32 = 5,
    GGUF_FLOAT32 = 6,
    GGUF_BOOL = 7,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
} GgufValueType;

typedef struct {
    const char *architecture; // makes the key ".block_count" into "llama.block_count"
    char *data;               // to free()
    int64_t bytes, capacity;
    int64_t key_count, tensor_count;
    int64_t tensor_bytes; // with their padding
} GgufHeader;

GgufHeader gguf_header_begin(const char *architecture);

void gguf_add_integer(GgufHeader *header, const char *key, int64_t value); // as a uint32
void gguf_add_float(GgufHeader *header, const char *key, float value);
void gguf_add_bool(GgufHeader *header, const char *key, bool value);
void gguf_add_string(GgufHeader *header, const char *key, const char *value);
// `type` is one of those of four bytes.
void gguf_add_numbers(GgufHeader *header, const char *key, GgufValueType type, const void *numbers,
                      int64_t count);

// Follow it with `count` calls of gguf_add_item.
void gguf_begin_strings(GgufHeader *header, const char *key, int64_t count);
void gguf_add_item(GgufHeader *header, const char *text);

// After the last key. A vector has one row.
void gguf_add_tensor(GgufHeader *header, const char *name, ExportType type, int rank, int64_t rows,
                     int64_t columns);

// Fills in the counts, and pads the header up to the first tensor's data.
void gguf_header_end(GgufHeader *header);

// Pads a tensor whose `bytes` have just been written.
bool gguf_write_padding(const File *file, int64_t bytes, Error *error);

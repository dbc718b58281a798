#include "data/export/gguf_header.h"

#include <stdlib.h>

#include "core/heap.h"

enum { VERSION = 3, COUNTS_OFFSET = 8 };

static void append(GgufHeader *header, const void *data, int64_t bytes) {
    if (header->bytes + bytes > header->capacity) {
        header->capacity = 2 * (header->bytes + bytes);
        header->data = heap_resize(header->data, header->capacity, 1);
    }
    memcpy(header->data + header->bytes, data, (size_t)bytes);
    header->bytes += bytes;
}

static void append_32(GgufHeader *header, uint32_t value) {
    append(header, &value, sizeof value);
}

static void append_64(GgufHeader *header, int64_t value) {
    append(header, &value, sizeof value);
}

void gguf_add_item(GgufHeader *header, const char *text) {
    append_64(header, (int64_t)strlen(text));
    append(header, text, (int64_t)strlen(text));
}

GgufHeader gguf_header_begin(const char *architecture) {
    GgufHeader header = {.architecture = architecture};
    append(&header, GGUF_MAGIC, sizeof GGUF_MAGIC - 1);
    append_32(&header, VERSION);
    append_64(&header, 0); // the two counts
    append_64(&header, 0);
    gguf_add_string(&header, "general.architecture", architecture);
    return header;
}

static void begin_key(GgufHeader *header, const char *key, GgufValueType type) {
    char *name = heap_format("%s%s", key[0] == '.' ? header->architecture : "", key);
    gguf_add_item(header, name);
    free(name);
    append_32(header, type);
    header->key_count++;
}

void gguf_add_integer(GgufHeader *header, const char *key, int64_t value) {
    begin_key(header, key, GGUF_UINT32);
    append_32(header, (uint32_t)value);
}

void gguf_add_float(GgufHeader *header, const char *key, float value) {
    begin_key(header, key, GGUF_FLOAT32);
    append_32(header, float_to_bits(value));
}

void gguf_add_bool(GgufHeader *header, const char *key, bool value) {
    begin_key(header, key, GGUF_BOOL);
    append(header, &(uint8_t){value}, 1);
}

void gguf_add_string(GgufHeader *header, const char *key, const char *value) {
    begin_key(header, key, GGUF_STRING);
    gguf_add_item(header, value);
}

static void begin_array(GgufHeader *header, const char *key, GgufValueType type, int64_t count) {
    begin_key(header, key, GGUF_ARRAY);
    append_32(header, type);
    append_64(header, count);
}

void gguf_add_numbers(GgufHeader *header, const char *key, GgufValueType type, const void *numbers,
                      int64_t count) {
    begin_array(header, key, type, count);
    append(header, numbers, count * (int64_t)sizeof(uint32_t));
}

void gguf_begin_strings(GgufHeader *header, const char *key, int64_t count) {
    begin_array(header, key, GGUF_STRING, count);
}

void gguf_add_tensor(GgufHeader *header, const char *name, ExportType type, int rank, int64_t rows,
                     int64_t columns) {
    static const uint32_t ggml_types[] = {
        [EXPORT_F32] = 0, [EXPORT_F16] = 1, [EXPORT_Q8_0] = 8, [EXPORT_BF16] = 30};
    gguf_add_item(header, name);
    append_32(header, rank);
    append_64(header, columns);
    if (rank == 2) append_64(header, rows);
    append_32(header, ggml_types[type]);
    append_64(header, header->tensor_bytes);
    header->tensor_bytes += round_up(export_type_bytes(type, rows * columns), GGUF_ALIGNMENT);
    header->tensor_count++;
}

void gguf_header_end(GgufHeader *header) {
    int64_t counts[] = {header->tensor_count, header->key_count};
    memcpy(header->data + COUNTS_OFFSET, counts, sizeof counts);
    while (header->bytes % GGUF_ALIGNMENT) append(header, "", 1);
}

bool gguf_write_padding(const File *file, int64_t bytes, Error *error) {
    static const char zeros[GGUF_ALIGNMENT];
    return file_write(file, zeros, round_up(bytes, GGUF_ALIGNMENT) - bytes, error);
}

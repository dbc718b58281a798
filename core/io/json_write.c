// Writes JSON a value at a time, adding the commas and the indentation.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/utf8.h"

enum { FIRST_CAPACITY = 1024, NUMBER_BYTES = 40 };

static void append_bytes(JsonWriter *writer, const char *text, int64_t bytes) {
    if (writer->bytes + bytes >= writer->capacity) {
        writer->capacity = larger(FIRST_CAPACITY, 2 * (writer->bytes + bytes));
        writer->text = heap_resize(writer->text, writer->capacity, 1);
    }
    memcpy(writer->text + writer->bytes, text, bytes);
    writer->bytes += bytes;
    writer->text[writer->bytes] = '\0';
}

static void append(JsonWriter *writer, const char *text) {
    append_bytes(writer, text, (int64_t)strlen(text));
}

static void append_escape(JsonWriter *writer, unsigned char byte) {
    static const char escaped[] = JSON_ESCAPED_BYTES;
    const char *found = byte ? strchr(escaped, byte) : NULL;
    char escape[8];
    if (found)
        snprintf(escape, sizeof escape, "\\%c", JSON_ESCAPE_LETTERS[found - escaped]);
    else
        snprintf(escape, sizeof escape, "\\u%s%02x", byte < 0x80 ? "00" : "dc", byte);
    append(writer, escape);
}

static void append_quoted(JsonWriter *writer, const char *text, int64_t bytes) {
    append(writer, "\"");
    for (const char *end = text + bytes; text < end;) {
        unsigned char byte = (unsigned char)*text;
        int length = utf8_length(text, end - text);
        if (length == 0 || byte < ' ' || byte == '"' || byte == '\\')
            append_escape(writer, byte);
        else
            append_bytes(writer, text, length);
        text += larger(length, 1);
    }
    append(writer, "\"");
}

static void break_line(JsonWriter *writer) {
    if (!writer->indented) return;
    append(writer, "\n");
    for (int level = 0; level < writer->depth; level++) append(writer, "  ");
}

// Writes all that comes before a value, and then `text`.
static void write_item(JsonWriter *writer, const char *key, const char *text) {
    if (writer->depth > 0) {
        if (writer->has_items) append(writer, ",");
        break_line(writer);
    }
    writer->has_items = true;
    if (key) {
        append_quoted(writer, key, (int64_t)strlen(key));
        append(writer, writer->indented ? ": " : ":");
    }
    append(writer, text);
}

static void begin_items(JsonWriter *writer, const char *key, const char *opener) {
    write_item(writer, key, opener);
    writer->depth++;
    writer->has_items = false;
}

static void end_items(JsonWriter *writer, const char *closer) {
    writer->depth--;
    if (writer->has_items) break_line(writer);
    writer->has_items = true;
    append(writer, closer);
    if (writer->depth == 0) append(writer, "\n");
}

void json_begin_object(JsonWriter *writer, const char *key) {
    begin_items(writer, key, "{");
}

void json_end_object(JsonWriter *writer) {
    end_items(writer, "}");
}

void json_begin_array(JsonWriter *writer, const char *key) {
    begin_items(writer, key, "[");
}

void json_end_array(JsonWriter *writer) {
    end_items(writer, "]");
}

void json_write_null(JsonWriter *writer, const char *key) {
    write_item(writer, key, "null");
}

void json_write_bool(JsonWriter *writer, const char *key, bool value) {
    write_item(writer, key, value ? "true" : "false");
}

void json_write_integer(JsonWriter *writer, const char *key, int64_t value) {
    char text[NUMBER_BYTES];
    snprintf(text, sizeof text, "%" PRId64, value);
    write_item(writer, key, text);
}

void json_write_unsigned(JsonWriter *writer, const char *key, uint64_t value) {
    char text[NUMBER_BYTES];
    snprintf(text, sizeof text, "%" PRIu64, value);
    write_item(writer, key, text);
}

void json_write_string(JsonWriter *writer, const char *key, const char *value) {
    write_item(writer, key, value ? "" : "null");
    if (value) append_quoted(writer, value, (int64_t)strlen(value));
}

void json_write_copy(JsonWriter *writer, const char *key, const Json *value) {
    if (value->type == JSON_ARRAY || value->type == JSON_OBJECT) {
        begin_items(writer, key, value->type == JSON_ARRAY ? "[" : "{");
        for (int64_t i = 0; i < value->count; i++)
            json_write_copy(writer, value->items[i].key, &value->items[i]);
        end_items(writer, value->type == JSON_ARRAY ? "]" : "}");
    } else {
        write_item(writer, key, value->type == JSON_STRING ? "" : value->text);
        if (value->type == JSON_STRING) append_quoted(writer, value->text, value->text_bytes);
    }
}

// %g drops trailing zeros, so the search can start at the digits that the type always keeps. A
// float must survive both ways of reading it: directly, and through a double.
static void write_real(JsonWriter *writer, const char *key, double value, bool is_float) {
    char text[NUMBER_BYTES] = "null";
    int digits = is_float ? FLT_DIG : DBL_DIG;
    for (; isfinite(value) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        double read = strtod(text, NULL);
        if (is_float ? (float)read == (float)value && strtof(text, NULL) == (float)value
                     : read == value)
            break;
    }
    write_item(writer, key, text);
}

void json_write_float(JsonWriter *writer, const char *key, float value) {
    write_real(writer, key, (double)value, true);
}

void json_write_double(JsonWriter *writer, const char *key, double value) {
    write_real(writer, key, value, false);
}

void json_write_real(JsonWriter *writer, const char *key, double value) {
    json_write_double(writer, key, value);
    if (value == floor(value) && fabs(value) < 1e15) append(writer, ".0"); // %g wrote digits alone
}

void json_writer_clear(JsonWriter *writer) {
    writer->bytes = 0;
    writer->depth = 0;
    append(writer, "");
}

void json_writer_free(JsonWriter *writer) {
    free(writer->text);
    *writer = (JsonWriter){.indented = writer->indented};
}

bool json_save_and_free(JsonWriter *writer, const char *path, Error *error) {
    bool ok = file_replace(path, writer->text, writer->bytes, error);
    json_writer_free(writer);
    return ok;
}

bool json_save_in_and_free(JsonWriter *writer, const char *folder, const char *name, Error *error) {
    char *path = path_join(folder, name);
    bool ok = json_save_and_free(writer, path, error);
    free(path);
    return ok;
}

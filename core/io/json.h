// JSON (RFC 8259): a strict parser to a tree, and a writer into a growing buffer.
//
// A path may hold bytes that are not UTF-8. As in Python, such a byte is written as one of the lone
// surrogates \udc80 to \udcff and read back as itself, so the file is valid and the path survives.
#pragma once

#include "core/error.h"

#define JSON_MAX_BYTES (64 * MIB)
enum { JSON_MAX_DEPTH = 64, JSON_MAX_VALUES = 1 << 21 };

// The bytes that have a short escape, and the letter after the backslash for each.
#define JSON_ESCAPED_BYTES "\"\\\b\f\n\r\t"
#define JSON_ESCAPE_LETTERS "\"\\bfnrt"

typedef enum { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT } JsonType;

typedef struct Json Json;
struct Json {
    JsonType type;
    char *origin; // the file, for messages
    char *key;    // of an object's member, otherwise NULL
    char *text;   // a string's value; a number, true, false or null as written; otherwise NULL
    int64_t key_bytes, text_bytes; // both end in a NUL, but may hold one too
    Json *items;                   // an array's items or an object's members, in the file's order
    int64_t count;
};

// After a failure there is nothing to free. A byte order mark is skipped.
bool json_parse(Json *root, const char *text, int64_t bytes, const char *origin, Error *error);
// For a record of someone's data, as Python writes it: NaN, Infinity and -Infinity are numbers,
// half of a surrogate pair is U+FFFD, and bytes that are not UTF-8 are kept. Messages count from
// the `line` and `column` at which the text stands in its file.
bool json_parse_lenient(Json *root, const char *text, int64_t bytes, const char *origin,
                        int64_t line, int64_t column, Error *error);
bool json_load(Json *root, const char *path, Error *error);
bool json_load_in(Json *root, const char *folder, const char *name, Error *error);
// The text that json_load would parse, to free().
bool json_read_text(char **text, int64_t *bytes, const char *path, Error *error);
void json_free(Json *root); // a zeroed Json may be freed too

// The member, or NULL, also if `object` is NULL or no object. The last of a repeated key wins.
const Json *json_find(const Json *object, const char *key);

// Unlike strcmp, these do not stop at a NUL in the file. `value` may be NULL.
bool json_is(const Json *value, const char *text);
bool json_has_key(const Json *member, const char *key);

// Each getter reads the member `key` of `parent`, or `parent` itself if `key` is NULL. It is an
// error, which names the file and the key, if the value is missing or of another type.
bool json_get(const Json **out, const Json *parent, const char *key, JsonType type, Error *error);
bool json_get_bool(bool *out, const Json *parent, const char *key, Error *error);
bool json_get_double(double *out, const Json *parent, const char *key, Error *error);
bool json_get_unsigned(uint64_t *out, const Json *parent, const char *key, Error *error);
bool json_get_integer(int64_t *out, const Json *parent, const char *key, int64_t lowest,
                      int64_t highest, Error *error);
// The string belongs to the tree, and holds no NUL.
bool json_get_string(const char **out, const Json *parent, const char *key, Error *error);

// Always returns false: FILE: "KEY" is VALUE, but must be WANTED.
bool json_refuse(const Json *value, const char *wanted, Error *error);

// Start from {0} for one line, or {.indented = true}. Closing the outermost value adds a newline.
typedef struct {
    bool indented;
    char *text; // ends in a NUL
    int64_t bytes, capacity;
    int depth;
    bool has_items; // in the innermost open array or object
} JsonWriter;

// `key` is NULL for the outermost value and for an array's items.
void json_begin_object(JsonWriter *writer, const char *key);
void json_end_object(JsonWriter *writer);
void json_begin_array(JsonWriter *writer, const char *key);
void json_end_array(JsonWriter *writer);
void json_write_null(JsonWriter *writer, const char *key);
void json_write_bool(JsonWriter *writer, const char *key, bool value);
void json_write_integer(JsonWriter *writer, const char *key, int64_t value);
void json_write_unsigned(JsonWriter *writer, const char *key, uint64_t value);
void json_write_string(JsonWriter *writer, const char *key, const char *value); // NULL is null
// With the fewest digits that read back as the same value; null if it is not finite.
void json_write_float(JsonWriter *writer, const char *key, float value);
void json_write_double(JsonWriter *writer, const char *key, double value);
// For Python, to which "8" is an integer: a whole number is written as "8.0".
void json_write_real(JsonWriter *writer, const char *key, double value);
// A parsed value with all that it holds. Its numbers keep their spelling.
void json_write_copy(JsonWriter *writer, const char *key, const Json *value);

// Empties the text and keeps its memory, so that writing line after line allocates nothing.
void json_writer_clear(JsonWriter *writer);
void json_writer_free(JsonWriter *writer);

// Replaces the file with the text, atomically, and frees the writer whatever the outcome.
bool json_save_and_free(JsonWriter *writer, const char *path, Error *error);
bool json_save_in_and_free(JsonWriter *writer, const char *folder, const char *name, Error *error);

// The end of a value is found by counting brackets, and only that value is given to the parser.
#include "data/json_records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/json.h"

#define SAVE_RECORDS "save an array of records, as pandas does with orient='records'"

enum { MAX_KEYS_SHOWN = 12 };

typedef struct {
    TextReader *text;
    const char *key;
    const DocumentSink *sink;
    Error *error;
} Records;

// ---- One record ----

static bool refuse_missing_key(const Json *object, const char *key, Error *error) {
    if (object->count == 0)
        return error_set(error, "%s: \"%s\" is missing from an empty object", object->origin, key);
    error_set(error, "%s: \"%s\" is missing; give --text-key one of", object->origin, key);
    for (int64_t i = 0; i < smaller(object->count, MAX_KEYS_SHOWN); i++)
        error_set(error, "%s%s \"%.60s\"", error->message, i > 0 ? "," : "", object->items[i].key);
    if (object->count > MAX_KEYS_SHOWN)
        error_set(error, "%s and %" PRId64 " more", error->message, object->count - MAX_KEYS_SHOWN);
    return false;
}

static bool send_document(const Records *records, const Json *value) {
    if (value->type == JSON_STRING)
        return document_send(records->sink, value->text, value->text_bytes, records->error);
    return value->type == JSON_NULL || json_is(value, "NaN") ||
           json_refuse(value, "a string", records->error);
}

static bool send_record(const Records *records, const Json *record) {
    if (record->type != JSON_OBJECT) return json_refuse(record, "an object", records->error);
    const Json *document = json_find(record, records->key);
    return document ? send_document(records, document)
                    : refuse_missing_key(record, records->key, records->error);
}

// An array's item is a record, or the document itself.
static bool send_item(const Records *records, const Json *item) {
    if (item->type == JSON_ARRAY)
        return error_set(records->error, "%s: is an array, which has no keys; " SAVE_RECORDS,
                         item->origin);
    return item->type == JSON_OBJECT ? send_record(records, item) : send_document(records, item);
}

// ---- An object that holds many records ----

static bool send_items(const Records *records, const Json *parent) {
    for (int64_t i = 0; i < parent->count; i++)
        if (!send_item(records, &parent->items[i])) return false;
    return true;
}

static bool holds_only_objects(const Json *parent) {
    for (int64_t i = 0; i < parent->count; i++)
        if (parent->items[i].type != JSON_OBJECT) return false;
    return parent->count > 0;
}

// pandas' orient='split': {"columns": ["id", "text"], "data": [[1, "a"], [2, "b"]]}
static bool send_split(const Records *records, const Json *columns, const Json *rows) {
    int64_t column = 0;
    while (column < columns->count && !json_is(&columns->items[column], records->key)) column++;
    if (column == columns->count)
        return error_set(records->error,
                         "%s: \"%s\" is missing from \"columns\"; give --text-key one of those",
                         columns->origin, records->key);
    for (const Json *row = rows->items; row < rows->items + rows->count; row++) {
        if (row->type != JSON_ARRAY || row->count != columns->count)
            return json_refuse(row, "an array as long as \"columns\"", records->error);
        if (!send_document(records, &row->items[column])) return false;
    }
    return true;
}

// A wrapper: {"version": 1, "data": [{"text": "a"}]}. If no array's records have the key, the
// first array of records serves to say which keys there are.
static bool send_wrapped(const Records *records, const Json *wrapper) {
    const Json *chosen = NULL, *keyless = NULL;
    for (int64_t i = 0; i < wrapper->count; i++) {
        const Json *member = &wrapper->items[i];
        if (member->type != JSON_ARRAY || member->count == 0) continue;
        if (!keyless && member->items[0].type == JSON_OBJECT) keyless = member;
        if (!json_find(&member->items[0], records->key)) continue;
        if (chosen)
            return error_set(records->error,
                             "%s: has records under both \"%.60s\" and \"%.60s\"; save each array "
                             "as a file of its own",
                             wrapper->origin, chosen->key, member->key);
        chosen = member;
    }
    if (!chosen) chosen = keyless;
    return chosen ? send_items(records, chosen) : send_record(records, wrapper);
}

static bool send_object(const Records *records, const Json *object) {
    // A column: {"text": ["a", "b"]}, or pandas' default, {"text": {"0": "a", "1": "b"}}.
    const Json *own = json_find(object, records->key);
    if (own && (own->type == JSON_ARRAY || holds_only_objects(object)))
        return send_items(records, own);
    if (own) return send_document(records, own);

    // pandas' orient='index', {"0": {"text": "a"}, "1": {"text": "b"}}, or a Series, {"0": "a"}.
    bool is_numbered = object->count > 0 && json_has_key(&object->items[0], "0");
    if (is_numbered || (holds_only_objects(object) && json_find(&object->items[0], records->key)))
        return send_items(records, object);

    const Json *columns = json_find(object, "columns"), *rows = json_find(object, "data");
    if (columns && rows && rows->count > 0 && rows->items[0].type == JSON_ARRAY)
        return send_split(records, columns, rows);
    return send_wrapped(records, object);
}

// ---- JSON Lines ----

static bool parse_line(Json *record, const TextReader *text, const char *origin, Error *error) {
    if (text->item.start[0] == '[')
        return error_set(error, "%s: is an array, not an object; give --data-format json", origin);
    if (json_parse_lenient(record, text->item.start, text->item.bytes, origin, 1, 1, error))
        return true;
    // The origin has the line already, so only the parser's column and its reason are kept.
    const char *place = strstr(error->message, ": bad JSON at line 1, ");
    return place && error_set(error, "%s: bad JSON at %s; each line must be one whole object",
                              origin, strchr(place, ',') + 2);
}

bool json_records_read_lines(TextReader *reader, const char *key, const DocumentSink *sink,
                             Error *error) {
    Records records = {reader, key, sink, error};
    while (text_reader_next_line(reader, error)) {
        if (reader->item.bytes == 0) return true;
        char *origin = heap_format("%s: line %" PRId64, reader->file.path, reader->item_place.line);
        Json record = {0};
        bool ok = parse_line(&record, reader, origin, error) && send_record(&records, &record);
        json_free(&record);
        free(origin);
        if (!ok) break;
    }
    return false;
}

// ---- JSON in any layout ----

typedef struct {
    int depth;
    bool in_string, is_escaped, has_ended;
} ValueScan;

// It also ends where the parser is sure to refuse, so that a stray quote costs no further reading.
static int64_t scan_value(void *state, const char *text, int64_t bytes) {
    ValueScan *scan = state;
    int64_t at = 0;
    for (; at < bytes && !scan->has_ended; at++) {
        char byte = text[at];
        if (scan->in_string) {
            scan->in_string = scan->is_escaped || byte != '"';
            scan->is_escaped = !scan->is_escaped && byte == '\\';
            scan->has_ended = byte == '\n' || (!scan->in_string && scan->depth == 0);
        } else if (scan->depth == 0 && strchr(",] \t\n", byte)) {
            scan->has_ended = true; // a number or a word, of which this byte is no part
            break;
        } else if (byte == '"') {
            scan->in_string = true;
        } else if (byte == '{' || byte == '[') {
            scan->has_ended = ++scan->depth > JSON_MAX_DEPTH;
        } else if (byte == '}' || byte == ']') {
            scan->has_ended = --scan->depth <= 0;
        }
    }
    return at;
}

static int64_t scan_space(void *state, const char *text, int64_t bytes) {
    (void)state;
    int64_t at = 0;
    while (at < bytes && (text[at] == ' ' || text[at] == '\t' || text[at] == '\n')) at++;
    return at;
}

// Steps over white space, and gives the byte after it.
static bool look_ahead(int *next, const Records *records) {
    static const TextItemKind space = {scan_space, "the white space at line", "remove it"};
    if (!text_reader_next_item(records->text, &space, NULL, records->error)) return false;
    *next = text_reader_peek(records->text);
    return true;
}

static bool refuse_next(const Records *records, const char *wanted) {
    const TextReader *text = records->text;
    int found = text_reader_peek(text);
    if (found == TEXT_END)
        error_set(records->error, "the file ends, so it has been cut short");
    else
        error_set(records->error, "found '%c'", found >= ' ' && found <= '~' ? found : '?');
    return error_set(
        records->error, "%s: bad JSON at line %" PRId64 ", column %" PRId64 ": expected %s, but %s",
        text->file.path, text->place.line, text->place.column, wanted, records->error->message);
}

// `number` counts an array's items from 1. It is 0 for a value outside any array.
static bool read_value(const Records *records, int64_t number) {
    static const TextItemKind kind = {scan_value, "the JSON value at line", SAVE_RECORDS};
    TextReader *text = records->text;
    if (!text_reader_next_item(text, &kind, &(ValueScan){0}, records->error)) return false;
    if (text->item.bytes == 0) return refuse_next(records, "a value");
    TextPlace place = text->item_place;
    char *origin = heap_format("%s: line %" PRId64, text->file.path, place.line);
    if (number > 0) {
        char *line = origin;
        origin = heap_format("%s, record %" PRId64, line, number);
        free(line);
    }
    Json value;
    bool ok = json_parse_lenient(&value, text->item.start, text->item.bytes, origin, place.line,
                                 place.column, records->error);
    if (ok)
        ok = number == 0 && value.type == JSON_OBJECT ? send_object(records, &value)
                                                      : send_item(records, &value);
    else if (strlen(records->error->message) > strlen(origin)) // the parser gives the place itself
        error_set(records->error, "%s%s", text->file.path,
                  records->error->message + strlen(origin));
    json_free(&value);
    free(origin);
    return ok;
}

static bool read_array(const Records *records) {
    int next;
    text_reader_skip(records->text);
    if (!look_ahead(&next, records)) return false;
    for (int64_t number = 1; next != ']'; number++) {
        if (number > 1) {
            if (next != ',') return refuse_next(records, "',' or ']'");
            text_reader_skip(records->text);
            if (!look_ahead(&next, records)) return false;
        }
        if (!read_value(records, number) || !look_ahead(&next, records)) return false;
    }
    text_reader_skip(records->text);
    return true;
}

bool json_records_read(TextReader *reader, const char *key, const DocumentSink *sink,
                       Error *error) {
    Records records = {reader, key, sink, error};
    for (int next; look_ahead(&next, &records);) {
        if (next == TEXT_END) return true;
        if (!(next == '[' ? read_array(&records) : read_value(&records, 0))) break;
    }
    return false;
}

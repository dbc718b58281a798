// The end of a value is found by counting brackets, and only that value is given to the parser.
#include "data/json_records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/json.h"
#include "data/chat/record_columns.h"

#define SAVE_RECORDS "save an array of records, as pandas does with orient='records'"

#define ONE_KIND "a run takes chats or text"

enum { MAX_KEYS_SHOWN = 12 };

typedef enum { KIND_UNKNOWN, KIND_TEXT, KIND_CHAT } RecordKind;

typedef struct {
    TextReader *text;
    const char *key;
    const DocumentSink *sink;
    Error *error;
    RecordKind kind; // of the first record, which all must share
} Records;

// ---- One record ----

static bool refuse_missing_key(const Records *records, const Json *keys, const char *origin) {
    Error *error = records->error;
    if (keys->count == 0)
        return error_set(error, "%s: \"%s\" is missing from an empty object", origin, records->key);
    bool suggests_chat = records->kind == KIND_CHAT;
    if (suggests_chat)
        error_set(error, "%s: is not a chat, since its keys are", origin);
    else
        error_set(error, "%s: \"%s\" is missing; give --text-key one of", origin, records->key);
    for (int64_t i = 0; i < smaller(keys->count, MAX_KEYS_SHOWN); i++) {
        const char *key = keys->items[i].key;
        error_set(error, "%s%s \"%.60s\"", error->message, i > 0 ? "," : "", key);
        suggests_chat |= record_key_suggests_chat(span_of(key));
    }
    if (keys->count > MAX_KEYS_SHOWN)
        error_set(error, "%s and %" PRId64 " more", error->message, keys->count - MAX_KEYS_SHOWN);
    return suggests_chat && error_set(error, "%s; " RECORD_LAYOUTS, error->message);
}

static bool keep_to_kind(Records *records, RecordKind kind, const char *origin) {
    if (records->kind == KIND_UNKNOWN) records->kind = kind;
    return kind == records->kind ||
           error_set(records->error,
                     kind == KIND_CHAT
                         ? "%s: is a chat, with no \"%s\", but the file begins with text; " ONE_KIND
                         : "%s: is text (a string, or a record with \"%s\"), but the file begins "
                           "with a chat; " ONE_KIND,
                     origin, records->key);
}

static bool send_document(Records *records, const Json *value) {
    if (value->type != JSON_STRING && value->type != JSON_NULL && !json_is(value, "NaN"))
        return json_refuse(value, "a string", records->error);
    return value->type != JSON_STRING ||
           (keep_to_kind(records, KIND_TEXT, value->origin) &&
            document_send(records->sink, value->text, value->text_bytes, records->error));
}

static bool send_chat(Records *records, const Record *record, const char *origin) {
    return keep_to_kind(records, KIND_CHAT, origin) &&
           record_send(records->sink, record, origin, records->error);
}

static bool has_layout(const Json *object) {
    Record record = record_of(object);
    return record_layout(&record) != FIELD_NONE;
}

static bool send_record(Records *records, const Json *object, const char *origin) {
    if (object->type != JSON_OBJECT) return json_refuse(object, "an object", records->error);
    const Json *document = json_find(object, records->key);
    if (document)
        return keep_to_kind(records, KIND_TEXT, origin) && send_document(records, document);
    Record record = record_of(object);
    return record_layout(&record) ? send_chat(records, &record, origin)
                                  : refuse_missing_key(records, object, origin);
}

// An array's item is a record, or the document itself.
static bool send_item(Records *records, const Json *item, const char *origin) {
    if (item->type == JSON_ARRAY)
        return error_set(records->error, "%s: is an array, which has no keys; " SAVE_RECORDS,
                         origin);
    if (item->type == JSON_OBJECT) return send_record(records, item, origin);
    return records->kind == KIND_CHAT
               ? error_set(records->error,
                           "%s: is not an object, but the file begins with a chat; "
                           "remove it",
                           origin)
               : send_document(records, item);
}

// ---- An object that holds many records ----

static bool send_items(Records *records, const Json *parent) {
    bool ok = true;
    for (int64_t i = 0; ok && i < parent->count; i++) {
        char *origin = record_origin(parent, i);
        ok = send_item(records, &parent->items[i], origin);
        free(origin);
    }
    return ok;
}

static bool holds_only_objects(const Json *parent) {
    for (int64_t i = 0; i < parent->count; i++)
        if (parent->items[i].type != JSON_OBJECT) return false;
    return parent->count > 0;
}

// pandas' orient='split': {"columns": ["id", "text"], "data": [[1, "a"], [2, "b"]]}
static bool send_split(Records *records, const Json *columns, const Json *rows) {
    int64_t column = 0;
    while (column < columns->count && !json_is(&columns->items[column], records->key)) column++;
    Record names = record_of_row(columns, columns);
    bool is_text = column < columns->count, ok = true;
    if (!is_text && !record_layout(&names))
        return error_set(
            records->error,
            "%s: \"%s\" is missing from \"columns\"; give --text-key one of those; " RECORD_LAYOUTS,
            columns->origin, records->key);
    for (const Json *row = rows->items; ok && row < rows->items + rows->count; row++) {
        if (row->type != JSON_ARRAY || row->count != columns->count)
            return json_refuse(row, "an array as long as \"columns\"", records->error);
        Record record = record_of_row(columns, row);
        char *origin = record_origin(rows, row - rows->items);
        ok = is_text ? send_document(records, &row->items[column])
                     : send_chat(records, &record, origin);
        free(origin);
    }
    return ok;
}

// What a wrapper's member holds, by its first item. The later in this list is preferred.
typedef enum { HOLDS_NO_RECORDS, HOLDS_KEYLESS, HOLDS_CHATS, HOLDS_TEXT } Holding;

static Holding holding_of(const Records *records, const Json *member) {
    if (member->type != JSON_ARRAY || member->count == 0 || member->items[0].type != JSON_OBJECT)
        return HOLDS_NO_RECORDS;
    if (json_find(&member->items[0], records->key)) return HOLDS_TEXT;
    return has_layout(&member->items[0]) ? HOLDS_CHATS : HOLDS_KEYLESS;
}

// A wrapper: {"version": 1, "data": [{"text": "a"}]}. If no array's records have the key or are
// chats, the first array of records serves to say which keys there are.
static bool send_wrapped(Records *records, const Json *wrapper, Holding best) {
    const Json *chosen = NULL;
    for (const Json *member = wrapper->items; member < wrapper->items + wrapper->count; member++) {
        if (holding_of(records, member) != best) continue;
        if (chosen && best != HOLDS_KEYLESS)
            return error_set(records->error,
                             "%s: has records under both \"%.60s\" and \"%.60s\"; save each array "
                             "as a file of its own",
                             wrapper->origin, chosen->key, member->key);
        if (!chosen) chosen = member;
    }
    return chosen && send_items(records, chosen);
}

// An object with the keys of a chat is one, or has columns of them, unless it wraps other records:
// {"messages": [{"text": "a"}]}, or {"conversations": [{"messages": [...]}]}.
static bool send_wrapped_or_own(Records *records, const Json *object) {
    Holding best = HOLDS_NO_RECORDS;
    for (int64_t i = 0; i < object->count; i++) {
        Holding holding = holding_of(records, &object->items[i]);
        if (holding > best) best = holding;
    }
    Record own = record_of(object);
    RecordField layout = record_layout(&own);
    if (layout && best != HOLDS_TEXT && holding_of(records, own.fields[layout]) != HOLDS_CHATS)
        return record_is_columns(&own)
                   ? keep_to_kind(records, KIND_CHAT, object->origin) &&
                         record_send_columns(records->sink, &own, records->error)
                   : send_chat(records, &own, object->origin);
    return best == HOLDS_NO_RECORDS ? send_record(records, object, object->origin)
                                    : send_wrapped(records, object, best);
}

static bool send_object(Records *records, const Json *object) {
    // A column: {"text": ["a", "b"]}, or pandas' default, {"text": {"0": "a", "1": "b"}}.
    const Json *own = json_find(object, records->key);
    if (own && (own->type == JSON_ARRAY || holds_only_objects(object)))
        return send_items(records, own);
    if (own) return send_record(records, object, object->origin);

    // pandas' orient='index', {"0": {"text": "a"}, "1": {"text": "b"}}, or a Series, {"0": "a"}.
    const Json *first = object->items;
    bool is_numbered = object->count > 0 && json_has_key(first, "0");
    if (is_numbered ||
        (holds_only_objects(object) && (json_find(first, records->key) || has_layout(first))))
        return send_items(records, object);

    const Json *columns = json_find(object, "columns"), *rows = json_find(object, "data");
    if (columns && rows && rows->count > 0 && rows->items[0].type == JSON_ARRAY)
        return send_split(records, columns, rows);
    return send_wrapped_or_own(records, object);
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
    Records records = {reader, key, sink, error, KIND_UNKNOWN};
    while (text_reader_next_line(reader, error)) {
        if (reader->item.bytes == 0) return true;
        char *origin = heap_format("%s: line %" PRId64, reader->file.path, reader->item_place.line);
        Json record = {0};
        bool ok =
            parse_line(&record, reader, origin, error) && send_record(&records, &record, origin);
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
static bool read_value(Records *records, int64_t number) {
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
                                                      : send_item(records, &value, origin);
    else if (strlen(records->error->message) > strlen(origin)) // the parser gives the place itself
        error_set(records->error, "%s%s", text->file.path,
                  records->error->message + strlen(origin));
    json_free(&value);
    free(origin);
    return ok;
}

static bool read_array(Records *records) {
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
    Records records = {reader, key, sink, error, KIND_UNKNOWN};
    for (int next; look_ahead(&next, &records);) {
        if (next == TEXT_END) return true;
        if (!(next == '[' ? read_array(&records) : read_value(&records, 0))) break;
    }
    return false;
}

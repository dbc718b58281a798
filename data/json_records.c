// The end of a value is found by counting brackets, and only that value is given to the parser.
#include "data/json_records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "data/json_layout.h"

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
        bool ok = parse_line(&record, reader, origin, error) &&
                  json_layout_send_record(&records, &record, origin);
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
        ok = number == 0 && value.type == JSON_OBJECT
                 ? json_layout_send_object(records, &value)
                 : json_layout_send_item(records, &value, origin);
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

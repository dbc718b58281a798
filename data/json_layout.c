#include "data/json_layout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/heap.h"
#include "data/chat/record_columns.h"

#define ONE_KIND "a run takes chats or text"

enum { MAX_KEYS_SHOWN = 12 };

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

bool json_layout_send_record(Records *records, const Json *object, const char *origin) {
    if (object->type != JSON_OBJECT) return json_refuse(object, "an object", records->error);
    const Json *document = json_find(object, records->key);
    if (document)
        return keep_to_kind(records, KIND_TEXT, origin) && send_document(records, document);
    Record record = record_of(object);
    return record_layout(&record) ? send_chat(records, &record, origin)
                                  : refuse_missing_key(records, object, origin);
}

bool json_layout_send_item(Records *records, const Json *item, const char *origin) {
    if (item->type == JSON_ARRAY)
        return error_set(records->error, "%s: is an array, which has no keys; " SAVE_RECORDS,
                         origin);
    if (item->type == JSON_OBJECT) return json_layout_send_record(records, item, origin);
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
        ok = json_layout_send_item(records, &parent->items[i], origin);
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
    return best == HOLDS_NO_RECORDS ? json_layout_send_record(records, object, object->origin)
                                    : send_wrapped(records, object, best);
}

bool json_layout_send_object(Records *records, const Json *object) {
    // A column: {"text": ["a", "b"]}, or pandas' default, {"text": {"0": "a", "1": "b"}}.
    const Json *own = json_find(object, records->key);
    if (own && (own->type == JSON_ARRAY || holds_only_objects(object)))
        return send_items(records, own);
    if (own) return json_layout_send_record(records, object, object->origin);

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

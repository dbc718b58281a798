#include "data/chat/record_columns.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/chat/record_turns.h"

char *record_origin(const Json *parent, int64_t index) {
    return heap_format("%s, record %" PRId64, parent->origin, index + 1);
}

bool record_is_columns(const Record *record) {
    RecordField layout = record_layout(record);
    const Json *opening = record->fields[layout];
    if (opening->count == 0) return false;
    const Json *first = &opening->items[0];
    if (!record_field_is_list(layout)) return first->type != JSON_OBJECT;
    return first->type == JSON_ARRAY || record_spells_messages(first) || json_has_key(first, "0");
}

// A field that is a single value, such as one system prompt, serves for every row.
static bool take_cell(const Json **cell, const Json *column, const Json *opening, int64_t row,
                      Error *error) {
    *cell = column;
    if (!column || column->count == 0) return true;
    bool is_alike =
        column->type == opening->type && column->count == opening->count &&
        (column->type == JSON_ARRAY || json_has_key(&column->items[row], opening->items[row].key));
    if (is_alike) *cell = &column->items[row];
    return is_alike ||
           error_set(error,
                     "%s: the columns \"%s\" and \"%s\" do not have the same rows (%" PRId64
                     " and %" PRId64 "); save an array of records",
                     opening->origin, opening->key, column->key, opening->count, column->count);
}

bool record_send_columns(const DocumentSink *sink, const Record *columns, Error *error) {
    const Json *opening = columns->fields[record_layout(columns)];
    const Json *const *fields = columns->fields;
    static const RecordField answers[] = {FIELD_COMPLETION, FIELD_OUTPUT, FIELD_RESPONSE};
    for (int i = 0; i < LENGTH(answers); i++) {
        const Json *answer = fields[answers[i]];
        if (answer && answer->count == 0)
            return json_refuse(answer, "a column, with an answer for each row", error);
    }
    bool ok = true;
    for (int64_t row = 0; ok && row < opening->count; row++) {
        Record record;
        for (int field = 0; ok && field < FIELD_COUNT; field++)
            ok = take_cell(&record.fields[field], fields[field], opening, row, error);
        char *origin = record_origin(opening, row);
        ok = ok && record_send(sink, &record, origin, error);
        free(origin);
    }
    return ok;
}

Record record_of_row(const Json *names, const Json *row) {
    Record record = {0};
    for (int64_t i = 0; i < names->count; i++) {
        const Json *name = &names->items[i];
        RecordField field = record_field_named((Span){name->text, name->text_bytes});
        if (field != FIELD_NONE) record.fields[field] = &row->items[i];
    }
    return record;
}

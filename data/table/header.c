// The first rows are read with each separator in turn. Where `key` is NULL below, the columns of a
// chat are looked for.
#include "data/table/header.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    TableHeader rows[TABLE_FIRST_ROWS]; // none is empty
    int count;
} FirstRows;

static Match match_of(TextSpan cell, const char *key) {
    if (strcmp(cell.start, key) == 0) return MATCH_EXACT;
    TextSpan name = table_row_trim(cell);
    bool is_alike =
        name.bytes == (int64_t)strlen(key) && strncasecmp(name.start, key, (size_t)name.bytes) == 0;
    return is_alike ? MATCH_LOOSE : MATCH_NONE;
}

static void note_key(TableHeader *header, TextSpan cell, const char *key) {
    Match match = match_of(cell, key);
    if (match > header->match) {
        header->match = match;
        header->column = header->row.cells;
        header->ambiguous = NULL;
    } else if (match && match == header->match) {
        header->ambiguous = key;
    }
}

static void note_field(TableHeader *header, RecordField field) {
    static const Json any = {0};
    if (field == FIELD_NONE) return;
    if (header->field_columns[field]) header->ambiguous = record_field_names[field];
    header->field_columns[field] = header->row.cells;
    Record record = {0};
    for (int i = 0; i < FIELD_COUNT; i++) record.fields[i] = header->field_columns[i] ? &any : NULL;
    RecordField layout = record_layout(&record);
    header->has_chats = layout != FIELD_NONE;
    header->wants_list = record_field_is_list(layout);
    header->match = header->has_chats ? MATCH_LOOSE : MATCH_NONE;
}

static void note_cell(TableHeader *header, TextSpan cell, const char *key) {
    TextSpan name = table_row_trim(cell);
    if (key)
        note_key(header, cell, key);
    else
        note_field(header, record_field_named((Span){name.start, name.bytes}));
    header->suggests_chats |= record_key_suggests_chat((Span){name.start, name.bytes});

    if (name.bytes == 0) return;
    bool has_space = name.start == cell.start + 1 && name.bytes == cell.bytes - 1;
    header->is_spaced =
        header->row.cells > 1 && has_space && (header->row.cells == 2 || header->is_spaced);
    header->has_list |= name.start[0] == '[';
    header->has_number |= (int64_t)strspn(name.start, "0123456789.-") >= name.bytes;
    header->has_prose |= name.bytes > TABLE_NAME_BYTES_SHOWN || name.start > cell.start;
    size_t used = strlen(header->names);
    if (header->row.filled <= TABLE_NAMES_SHOWN)
        snprintf(header->names + used, sizeof header->names - used, "%s\"%.*s\"", used ? ", " : "",
                 (int)smaller(name.bytes, TABLE_NAME_BYTES_SHOWN), name.start);
    else if (header->row.filled == TABLE_NAMES_SHOWN + 1)
        snprintf(header->names + used, sizeof header->names - used, ", ...");
}

// Tells the nearest row above that wants lists whether it has one under it.
static void note_list(FirstRows *first, const TableHeader *below) {
    int nearest = first->count - 1;
    while (nearest >= 0 && !first->rows[nearest].wants_list) nearest--;
    if (nearest < 0) return;
    TableHeader *above = &first->rows[nearest];
    above->lacks_list = !below->has_list && (above->lacks_list || above + 1 == below);
}

// It stops quietly at a row that cannot be read, since the separator may be the wrong one.
static void preview_rows(FirstRows *first, const TextReader *reader, char separator,
                         const char *key) {
    TextReader preview = text_reader_preview(reader);
    Error ignored;
    first->count = 0;
    for (bool goes_on = true; goes_on && first->count < TABLE_FIRST_ROWS;) {
        TableHeader *header = &first->rows[first->count];
        *header = (TableHeader){.separator = separator, .rows_above = first->count};
        while (!header->row.has_ended &&
               table_row_next_cell(&header->row, &preview, separator, &ignored))
            note_cell(header, preview.item, key);
        if (header->row.filled > 0) note_list(first, header);
        first->count += header->row.has_ended && header->row.filled > 0;
        goes_on = header->row.has_ended && !header->row.ends_file;
    }
    free(preview.item.start);
    for (int i = first->count - 2; i >= 0; i--) {
        TableHeader *header = &first->rows[i], *below = header + 1;
        if (header->row.cells == below->row.cells) header->rows_alike = below->rows_alike + 1;
        header->heads_rest = header->rows_alike == first->count - 1 - i;
    }
}

// A row of data may have the key as a value. Such a row has a number, or a row like it above it.
static bool is_under_titles(const FirstRows *first, const TableHeader *header) {
    for (const TableHeader *above = first->rows; above < header; above++)
        if (header->has_number || (above->row.filled >= larger(header->row.filled, 2) &&
                                   above->row.cells == header->row.cells))
            return false;
    return true;
}

static const TableHeader *row_with_key(const FirstRows *first) {
    const TableHeader *end = first->rows + first->count;
    for (const TableHeader *header = first->rows; header < end; header++) {
        if (!header->match || !is_under_titles(first, header)) continue;
        if (header->row.filled == 1 && header->lacks_list) continue; // the title "Conversations"
        const TableHeader *below = header + 1;
        bool is_title = header->row.filled == 1 && below < end && below->match &&
                        below->row.filled > 1 && is_under_titles(first, below);
        return is_title ? below : header;
    }
    return NULL;
}

// With no key to go by: the first row of several cells that most rows follow, or else the first.
static TableHeader likeliest_row(const FirstRows *first) {
    if (first->count == 0) return (TableHeader){0};
    int chosen = 0;
    for (int i = first->count - 1; i >= 0; i--)
        if (first->rows[i].row.last_filled > 1 && 2 * first->rows[i].rows_alike + 2 > first->count)
            chosen = i;
    TableHeader header = first->rows[chosen];
    header.match = MATCH_NONE; // a value, not a name
    header.ambiguous = NULL;
    header.has_chats = false;
    header.heads_all = header.row.cells > 1 && chosen == 0 && header.heads_rest;
    return header;
}

// Among the separators' headers: one with the key, then the higher, then the wider. A lone cell
// counts as a row lower than it is, since it may be the title of the row below. A regular table
// comes before any key below the first row, which is then likelier a word cut out of a text.
static int64_t rank_of(const TableHeader *header) {
    enum { ROW = 1 << 20, FIRST_ROW = 2 * ROW * (TABLE_FIRST_ROWS + 2) };
    int64_t cells = smaller(header->row.cells, ROW - 1);
    if (header->match) return FIRST_ROW - ROW * (header->rows_above + (cells == 1)) + cells;
    if (header->heads_all) return FIRST_ROW;
    return cells > 1 ? ROW * header->rows_alike + cells : cells;
}

// Excel names the separator on a first line such as sep=; and then no other is tried.
static bool take_separator_line(char *separators, TextReader *reader, Error *error) {
    TextReader preview = text_reader_preview(reader);
    TableRow row = {0};
    Error ignored;
    bool is_named = table_row_next_cell(&row, &preview, TABLE_ONE_COLUMN, &ignored) &&
                    preview.item.bytes > 4 && strncasecmp(preview.item.start, "sep=", 4) == 0;
    if (is_named) separators[0] = preview.item.start[4], separators[1] = '\0';
    free(preview.item.start);
    return !is_named || text_reader_next_line(reader, error);
}

static TableHeader best_header(const TextReader *reader, const char *separators, const char *key) {
    TableHeader best = {.separator = separators[0]};
    for (const char *separator = separators; *separator; separator++) {
        FirstRows first;
        preview_rows(&first, reader, *separator, key);
        const TableHeader *with_key = row_with_key(&first);
        TableHeader header = with_key ? *with_key : likeliest_row(&first);
        if (rank_of(&header) > rank_of(&best)) best = header;
    }
    return best;
}

// The key comes first, unless it is only a word further down in a table of chats.
bool table_header_find(TableHeader *header, TextReader *reader, const char *key, Error *error) {
    char separators[] = ",;\t|";
    if (!text_reader_next_piece(reader, error) || !take_separator_line(separators, reader, error))
        return false;
    *header = best_header(reader, separators, key);
    if (header->match && header->rows_above == 0) return true;
    TableHeader chats = best_header(reader, separators, NULL);
    bool is_above = chats.row.line < header->row.line && chats.rows_alike > 0 && !chats.lacks_list;
    if (chats.has_chats && (!header->match || is_above)) *header = chats;
    return true;
}

// Once the header is found, the file is read once, a cell at a time.
#include "data/table/table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/table/header.h"

static bool check_header(const TableHeader *header, const char *path, const char *key,
                         Error *error) {
    if (header->ambiguous)
        return error_set(error, "%s: line %" PRId64 ": two columns are named \"%s\"; rename one",
                         path, header->row.line, header->ambiguous);
    return header->match || header->row.cells == 0 ||
           error_set(error,
                     "%s: line %" PRId64
                     ": the header has no column \"%s\"; give --text-key one of %s%s",
                     path, header->row.line, key, header->names,
                     header->suggests_chats ? "; " RECORD_LAYOUTS : "");
}

// Empty cells at the end of a row or of the header do not count.
static bool check_row(const TableRow *row, const TableHeader *header, const char *path,
                      Error *error) {
    if (header->row.cells == 0)
        return error_set(error, "%s: has no header within its first %" PRId64 " KiB", path,
                         TEXT_PIECE_BYTES / KIB);
    return (row->cells >= header->row.last_filled && row->last_filled <= header->row.cells) ||
           error_set(error,
                     "%s: line %" PRId64 ": has %" PRId64 " cell%s, but the header has %" PRId64
                     "; fill or remove the row, or put quotes around a text with separators or "
                     "line breaks",
                     path, row->line, row->cells, plural(row->cells), header->row.cells);
}

// The cell just read, without the space that a header such as "id, text" puts before it.
static Span cell_text(TextSpan cell, const TableRow *row, const TableHeader *header) {
    int skipped = header->is_spaced && row->cells > 1 && !row->was_quoted && cell.start[0] == ' ';
    return (Span){cell.start + skipped, cell.bytes - skipped};
}

// ---- A row of text ----

static bool send_text(const DocumentSink *sink, Span text, const TableRow *row, Error *error) {
    bool is_blank_line = row->cells == 1 && row->has_ended && row->filled == 0;
    return is_blank_line || document_send(sink, text.start, text.bytes, error);
}

// ---- A row that is a chat ----

// The row's cell for each field, with a NUL after it.
typedef struct {
    TextBuffer fields[FIELD_COUNT];
} ChatCells;

static void keep_cell(ChatCells *cells, Span text, int64_t column, const TableHeader *header) {
    for (int field = 0; field < FIELD_COUNT; field++) {
        if (header->field_columns[field] != column) continue;
        cells->fields[field].bytes = 0;
        text_buffer_append(&cells->fields[field], (Span){text.start, text.bytes + 1});
    }
}

// The row has been checked, so it has a cell for each named column.
static bool send_chat(const DocumentSink *sink, const ChatCells *cells, const char *path,
                      int64_t line, Error *error) {
    Json values[FIELD_COUNT];
    Record record = {0};
    for (int field = 0; field < FIELD_COUNT; field++) {
        const TextBuffer *cell = &cells->fields[field];
        if (!cell->start) continue;
        values[field] = (Json){JSON_STRING, .text = cell->start, .text_bytes = cell->bytes - 1};
        record.fields[field] = &values[field];
    }
    char *origin = heap_format("%s: line %" PRId64, path, line);
    bool ok = record_send(sink, &record, origin, error);
    free(origin);
    return ok;
}

// ---- The table ----

static bool read_row(TableRow *row, ChatCells *cells, TextReader *reader, const TableHeader *header,
                     const DocumentSink *sink, Error *error) {
    const char *path = reader->file.path;
    bool is_data = reader->place.line > header->row.line;
    char separator = is_data && header->row.cells == 1 ? TABLE_ONE_COLUMN : header->separator;
    for (*row = (TableRow){0}; !row->has_ended;) {
        if (!table_row_next_cell(row, reader, separator, error)) return false;
        Span text = cell_text(reader->item, row, header);
        if (is_data && header->has_chats) keep_cell(cells, text, row->cells, header);
        if (is_data && row->cells == header->column && !send_text(sink, text, row, error))
            return false;
    }
    if (!is_data || row->filled == 0) return true;
    return check_row(row, header, path, error) &&
           (!header->has_chats || send_chat(sink, cells, path, row->line, error));
}

bool table_read(int *title_rows, TextReader *reader, const char *key, const DocumentSink *sink,
                Error *error) {
    TableHeader header;
    if (!table_header_find(&header, reader, key, error) ||
        !check_header(&header, reader->file.path, key, error))
        return false;
    *title_rows = header.rows_above;
    ChatCells cells = {0};
    bool ok = true;
    for (TableRow row = {0}; ok && !row.ends_file;)
        ok = read_row(&row, &cells, reader, &header, sink, error);
    for (int field = 0; field < FIELD_COUNT; field++) free(cells.fields[field].start);
    return ok;
}

// The header has no cells if the file cannot be read.
static TableHeader header_of(const char *path, const char *key) {
    TextReader reader;
    TableHeader header;
    Error ignored;
    if (!text_reader_open(&reader, path, false, &ignored) ||
        !table_header_find(&header, &reader, key, &ignored))
        header = (TableHeader){0};
    text_reader_close(&reader);
    return header;
}

bool table_has_chats(const char *path, const char *key) {
    return header_of(path, key).has_chats;
}

// Prose has commas too, so more is asked of a table the less its header says.
bool table_is_likely(const char *path, const char *key) {
    TableHeader header = header_of(path, key);
    if (header.has_chats)
        return !header.lacks_list &&
               (header.heads_rest || (header.rows_above == 0 && !header.has_prose));
    if (header.row.cells == 1) return header.match == MATCH_EXACT && header.rows_above == 0;
    if (header.match) return header.rows_alike >= 1;
    return header.rows_above == 0 && header.row.filled > 1 && header.rows_alike >= 2 &&
           !header.has_prose && !header.has_number;
}

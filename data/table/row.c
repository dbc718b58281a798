#include "data/table/row.h"

#include <inttypes.h>
#include <string.h>

typedef enum {
    CELL_BLANK,  // nothing but spaces so far
    CELL_BARE,   // began with no quote, so any in it is only text
    CELL_QUOTED, // within the quotes
    CELL_QUOTE,  // after a quote, which closes the cell unless another follows
    CELL_CLOSED,
    CELL_SPOILT, // text has followed the closing quote
} CellState;

typedef struct {
    char separator;
    CellState state;
} CellScan;

static CellState state_after(CellState state, char byte) {
    switch (state) {
    case CELL_BLANK: return byte == '"' ? CELL_QUOTED : byte == ' ' ? CELL_BLANK : CELL_BARE;
    case CELL_QUOTED: return byte == '"' ? CELL_QUOTE : CELL_QUOTED;
    case CELL_QUOTE: return byte == '"' ? CELL_QUOTED : byte == ' ' ? CELL_CLOSED : CELL_SPOILT;
    case CELL_CLOSED: return byte == ' ' ? CELL_CLOSED : CELL_SPOILT;
    default: return state;
    }
}

static int64_t scan_cell(void *state, const char *text, int64_t bytes) {
    CellScan *scan = state;
    for (int64_t at = 0; at < bytes; at++) {
        if (scan->state != CELL_QUOTED && (text[at] == scan->separator || text[at] == '\n'))
            return at;
        scan->state = state_after(scan->state, text[at]);
    }
    return bytes;
}

TextSpan table_row_trim(TextSpan cell) {
    while (cell.bytes > 0 && cell.start[cell.bytes - 1] == ' ') cell.bytes--;
    while (cell.bytes > 0 && cell.start[0] == ' ') cell.start++, cell.bytes--;
    return cell;
}

static void unquote(TextSpan *cell) {
    TextSpan quoted = table_row_trim(*cell);
    cell->bytes = 0;
    for (int64_t at = 1; at < quoted.bytes - 1; at++) {
        at += quoted.start[at] == '"';
        cell->start[cell->bytes++] = quoted.start[at];
    }
    cell->start[cell->bytes] = '\0';
}

bool table_row_next_cell(TableRow *row, TextReader *reader, char separator, Error *error) {
    static const TextItemKind kind = {scan_cell, "the cell at line",
                                      "close its quote, or split its document"};
    CellScan scan = {separator, CELL_BLANK};
    if (row->cells++ == 0) row->line = reader->place.line;
    if (!text_reader_next_item(reader, &kind, &scan, error)) return false;

    // Many files with tabs or one column use no quoting, and a text may begin with a quotation.
    bool is_spoilt = scan.state == CELL_SPOILT;
    bool may_be_bare = separator == '\t' || separator == TABLE_ONE_COLUMN;
    if (scan.state == CELL_QUOTED ||
        (is_spoilt && (!may_be_bare || strpbrk(reader->item.start, "\t\n"))))
        return error_set(error,
                         "%s: line %" PRId64 ": a quote opens a cell, and %s; close it, and "
                         "double any quote within it",
                         reader->file.path, reader->item_place.line,
                         is_spoilt ? "the next quote does not end that cell" : "is never closed");
    row->was_quoted = scan.state == CELL_QUOTE || scan.state == CELL_CLOSED;
    if (row->was_quoted) unquote(&reader->item);

    if (table_row_trim(reader->item).bytes > 0) {
        row->filled++;
        row->last_filled = row->cells;
    }
    row->ends_file = text_reader_peek(reader) == TEXT_END;
    row->has_ended = row->ends_file || text_reader_peek(reader) == '\n';
    text_reader_skip(reader);
    return true;
}

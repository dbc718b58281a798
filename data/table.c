// The first rows are read with each separator in turn, to find the header. Then the file is read
// once, a cell at a time.
#include "data/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/table_row.h"

enum { MAX_NAMES_SHOWN = 12, NAME_BYTES_SHOWN = 40 };

// How well a cell spells the key.
typedef enum { MATCH_NONE, MATCH_LOOSE, MATCH_EXACT } Match;

// A row, seen as a possible header.
typedef struct {
    TableRow row;
    char separator;
    int rows_above;
    int rows_alike; // how many directly below it have as many cells
    bool heads_all; // it is the first row, and all the others are like it
    Match match;
    int64_t column;    // the best match, counted from 1
    bool is_ambiguous; // another cell matches as well
    bool has_number, has_prose;
    bool is_spaced; // as in "id, text": each separator has a space after it, and the names no other
    char names[MAX_NAMES_SHOWN * (NAME_BYTES_SHOWN + 4) + 8];
} Header;

typedef struct {
    Header rows[TABLE_FIRST_ROWS]; // none is empty
    int count;
} FirstRows;

// ---- Finding the header ----

static Match match_of(TextSpan cell, const char *key) {
    if (strcmp(cell.start, key) == 0) return MATCH_EXACT;
    TextSpan name = table_row_trim(cell);
    bool is_alike =
        name.bytes == (int64_t)strlen(key) && strncasecmp(name.start, key, (size_t)name.bytes) == 0;
    return is_alike ? MATCH_LOOSE : MATCH_NONE;
}

static void note_cell(Header *header, TextSpan cell, const char *key) {
    Match match = match_of(cell, key);
    if (match > header->match) {
        header->match = match;
        header->column = header->row.cells;
        header->is_ambiguous = false;
    } else if (match && match == header->match) {
        header->is_ambiguous = true;
    }

    TextSpan name = table_row_trim(cell);
    if (name.bytes == 0) return;
    bool has_space = name.start == cell.start + 1 && name.bytes == cell.bytes - 1;
    header->is_spaced =
        header->row.cells > 1 && has_space && (header->row.cells == 2 || header->is_spaced);
    header->has_number |= (int64_t)strspn(name.start, "0123456789.-") >= name.bytes;
    header->has_prose |= name.bytes > NAME_BYTES_SHOWN || name.start > cell.start;
    size_t used = strlen(header->names);
    if (header->row.filled <= MAX_NAMES_SHOWN)
        snprintf(header->names + used, sizeof header->names - used, "%s\"%.*s\"", used ? ", " : "",
                 (int)smaller(name.bytes, NAME_BYTES_SHOWN), name.start);
    else if (header->row.filled == MAX_NAMES_SHOWN + 1)
        snprintf(header->names + used, sizeof header->names - used, ", ...");
}

// It stops quietly at a row that cannot be read, since the separator may be the wrong one.
static void preview_rows(FirstRows *first, const TextReader *reader, char separator,
                         const char *key) {
    TextReader preview = text_reader_preview(reader);
    Error ignored;
    first->count = 0;
    for (bool goes_on = true; goes_on && first->count < TABLE_FIRST_ROWS;) {
        Header *header = &first->rows[first->count];
        *header = (Header){.separator = separator, .rows_above = first->count};
        while (!header->row.has_ended &&
               table_row_next_cell(&header->row, &preview, separator, &ignored))
            note_cell(header, preview.item, key);
        first->count += header->row.has_ended && header->row.filled > 0;
        goes_on = header->row.has_ended && !header->row.ends_file;
    }
    free(preview.item.start);
    for (int i = first->count - 2; i >= 0; i--)
        if (first->rows[i].row.cells == first->rows[i + 1].row.cells)
            first->rows[i].rows_alike = first->rows[i + 1].rows_alike + 1;
}

// A row of data may have the key as a value. Such a row has a number, or a row like it above it.
static bool is_under_titles(const FirstRows *first, const Header *header) {
    for (const Header *above = first->rows; above < header; above++)
        if (header->has_number || (above->row.filled >= larger(header->row.filled, 2) &&
                                   above->row.cells == header->row.cells))
            return false;
    return true;
}

static const Header *row_with_key(const FirstRows *first) {
    const Header *end = first->rows + first->count;
    for (const Header *header = first->rows; header < end; header++) {
        if (!header->match || !is_under_titles(first, header)) continue;
        const Header *below = header + 1;
        bool is_title = header->row.filled == 1 && below < end && below->match &&
                        below->row.filled > 1 && is_under_titles(first, below);
        return is_title ? below : header;
    }
    return NULL;
}

// With no key to go by: the first row of several cells that most rows follow, or else the first.
static Header likeliest_row(const FirstRows *first) {
    if (first->count == 0) return (Header){0};
    int chosen = 0;
    for (int i = first->count - 1; i >= 0; i--)
        if (first->rows[i].row.last_filled > 1 && 2 * first->rows[i].rows_alike + 2 > first->count)
            chosen = i;
    Header header = first->rows[chosen];
    header.match = MATCH_NONE; // a value, not a name
    header.is_ambiguous = false;
    header.heads_all =
        header.row.cells > 1 && first->count > 1 && header.rows_alike == first->count - 1;
    return header;
}

// Among the separators' headers: one with the key, then the higher, then the wider. A lone cell
// counts as a row lower than it is, since it may be the title of the row below. A regular table
// comes before any key below the first row, which is then likelier a word cut out of a text.
static int64_t rank_of(const Header *header) {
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

// The header has no match if no row has the key, and no cells if no row can be read.
static bool find_header(Header *best, TextReader *reader, const char *key, Error *error) {
    char separators[] = ",;\t|";
    *best = (Header){.separator = separators[0]};
    if (!text_reader_next_piece(reader, error) || !take_separator_line(separators, reader, error))
        return false;
    for (const char *separator = separators; *separator; separator++) {
        FirstRows first;
        preview_rows(&first, reader, *separator, key);
        const Header *with_key = row_with_key(&first);
        Header header = with_key ? *with_key : likeliest_row(&first);
        if (rank_of(&header) > rank_of(best)) *best = header;
    }
    return true;
}

// ---- Reading the rows ----

static bool check_header(const Header *header, const char *path, const char *key, Error *error) {
    if (header->is_ambiguous)
        return error_set(error, "%s: line %" PRId64 ": two columns are named \"%s\"; rename one",
                         path, header->row.line, key);
    return header->match || header->row.cells == 0 ||
           error_set(error,
                     "%s: line %" PRId64
                     ": the header has no column \"%s\"; give --text-key one of %s",
                     path, header->row.line, key, header->names);
}

// Empty cells at the end of a row or of the header do not count.
static bool check_row(const TableRow *row, const Header *header, const char *path, Error *error) {
    if (row->filled == 0) return true;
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

static bool send_cell(const DocumentSink *sink, TextSpan cell, const TableRow *row,
                      const Header *header, Error *error) {
    bool is_blank_line = row->cells == 1 && row->has_ended && row->filled == 0;
    int skipped = header->is_spaced && row->cells > 1 && !row->was_quoted && cell.start[0] == ' ';
    return is_blank_line || document_send(sink, cell.start + skipped, cell.bytes - skipped, error);
}

bool table_read(int *title_rows, TextReader *reader, const char *key, const DocumentSink *sink,
                Error *error) {
    const char *path = reader->file.path;
    Header header;
    if (!find_header(&header, reader, key, error) || !check_header(&header, path, key, error))
        return false;
    *title_rows = header.rows_above;
    for (TableRow row = {0}; !row.ends_file;) {
        row = (TableRow){0};
        bool is_data = reader->place.line > header.row.line;
        char separator = is_data && header.row.cells == 1 ? TABLE_ONE_COLUMN : header.separator;
        while (!row.has_ended) {
            if (!table_row_next_cell(&row, reader, separator, error)) return false;
            if (is_data && row.cells == header.column &&
                !send_cell(sink, reader->item, &row, &header, error))
                return false;
        }
        if (is_data && !check_row(&row, &header, path, error)) return false;
    }
    return true;
}

// Prose has commas too, so more is asked of a table the less its header says.
static bool is_convincing(const Header *header) {
    if (header->row.cells == 1) return header->match == MATCH_EXACT && header->rows_above == 0;
    if (header->match) return header->rows_alike >= 1;
    return header->rows_above == 0 && header->row.filled > 1 && header->rows_alike >= 2 &&
           !header->has_prose && !header->has_number;
}

bool table_is_likely(const char *path, const char *key) {
    TextReader reader;
    Header header;
    Error ignored;
    bool is_likely = text_reader_open(&reader, path, false, &ignored) &&
                     find_header(&header, &reader, key, &ignored) && is_convincing(&header);
    text_reader_close(&reader);
    return is_likely;
}

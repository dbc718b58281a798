// The rows of CSV (RFC 4180) and its kin with other separators, a cell at a time. A cell in double
// quotes may hold separators and newlines, and a quote in it is doubled.
#pragma once

#include "data/text_reader.h"

enum { TABLE_ONE_COLUMN = '\n' }; // as a separator

typedef struct {
    int64_t line;        // on which it starts
    int64_t cells;       // read so far
    int64_t filled;      // how many of them are not blank
    int64_t last_filled; // counted from 1
    bool was_quoted;     // the cell read last
    bool has_ended, ends_file;
} TableRow;

// Replaces the reader's item with the row's next cell, without its quotes. A new row is zeroed.
bool table_row_next_cell(TableRow *row, TextReader *reader, char separator, Error *error);

// Without the spaces around it.
TextSpan table_row_trim(TextSpan cell);

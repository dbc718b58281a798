// Finds a table's header, and with it the separator. It is the row that names the column of text,
// or else the columns of a chat.
#pragma once

#include "data/chat/record.h"
#include "data/table/row.h"

// The header is among this many rows that are not empty, and within the reader's first piece.
enum { TABLE_FIRST_ROWS = 16 };
enum { TABLE_NAMES_SHOWN = 12, TABLE_NAME_BYTES_SHOWN = 40 };

// How well a cell spells the key.
typedef enum { MATCH_NONE, MATCH_LOOSE, MATCH_EXACT } Match;

// A row, seen as a possible header. Columns are counted from 1.
typedef struct {
    TableRow row;
    char separator;
    int rows_above;
    int rows_alike;  // how many directly below it have as many cells
    bool heads_rest; // there are rows below it, and all are like it
    bool heads_all;  // the same, and it is the first row
    Match match;
    int64_t column;                     // the best match
    const char *ambiguous;              // a name that two cells match equally well, or NULL
    bool has_chats;                     // the match is of a chat's columns, and not of the key
    bool wants_list;                    // its chats are lists of messages in one column
    bool has_list;                      // a cell begins with '['
    bool lacks_list;                    // it wants one, and the rows below have none
    bool suggests_chats;                // it has a name such as "question"
    int64_t field_columns[FIELD_COUNT]; // 0 for a field that has none
    bool has_number, has_prose;
    bool is_spaced; // as in "id, text": each separator has a space after it, and the names no other
    char names[TABLE_NAMES_SHOWN * (TABLE_NAME_BYTES_SHOWN + 4) + 8];
} TableHeader;

// Reads the first piece, and takes from it only a line such as sep=;. The header has no match if no
// row has the key or a chat's columns, and no cells if no row can be read.
bool table_header_find(TableHeader *header, TextReader *reader, const char *key, Error *error);

// Reads UTF-8 or UTF-16 text with any line endings, and normalizes it to UTF-8 with no byte order
// mark, in which a line ends with LF alone. Take it either in pieces, or in items: lines, JSON
// values or a table's cells.
#pragma once

#include <iconv.h>

#include "core/io/file.h"

#define TEXT_PIECE_BYTES (256 * KIB) // of the stored file
#define TEXT_MAX_ITEM_BYTES (64 * MIB)
enum { TEXT_END = -1 };

typedef enum { TEXT_UTF8, TEXT_UTF16_LITTLE, TEXT_UTF16_BIG, TEXT_UNTOUCHED } TextEncoding;

typedef struct {
    char *start;
    int64_t bytes;
} TextSpan;

typedef struct {
    int64_t line, column; // from 1
} TextPlace;

typedef struct {
    File file;
    TextEncoding encoding;
    int64_t offset;        // how much of the stored file has been read
    uint32_t crc;          // of those bytes
    int64_t first_invalid; // the offset of the first byte that is invalid in the encoding, or -1
    TextSpan piece;        // what has been decoded and not yet taken
    TextPlace place;       // of the piece's start, when reading items
    TextSpan item;         // with a NUL after it
    TextPlace item_place;
    void (*progress)(void *context, int64_t bytes); // told of each read, unless it is NULL
    void *progress_context;

    char *stored;
    char *decoded; // NULL unless the file is UTF-16; `converter` is then open
    iconv_t converter;
    int64_t item_capacity;
    bool after_return; // the last piece ended with CR
} TextReader;

// What the byte order mark at the start of a file says. Without one it is UTF-8.
TextEncoding text_encoding_of(int *mark_bytes, const char *head, int64_t bytes);

// Close it whatever the outcome. `untouched` gives the bytes as they are stored.
bool text_reader_open(TextReader *reader, const char *path, bool untouched, Error *error);
void text_reader_close(TextReader *reader);

// Replaces `piece` with the next one, which may be empty. A NUL is refused. Invalid UTF-8 is kept,
// and invalid UTF-16 becomes U+FFFD.
bool text_reader_next_piece(TextReader *reader, Error *error);

typedef struct {
    // Returns how many of the bytes belong to the item. Fewer than all of them ends it.
    int64_t (*scan)(void *state, const char *text, int64_t bytes);
    const char *name, *advice; // for one that is too long: "NAME 7 is longer ...; ADVICE"
} TextItemKind;

// Replaces `item` with the next one, which may be empty, and may span pieces.
bool text_reader_next_item(TextReader *reader, const TextItemKind *kind, void *state, Error *error);

// The byte that follows the item just read, or TEXT_END; and a step over it, if there is one.
int text_reader_peek(const TextReader *reader);
void text_reader_skip(TextReader *reader);

// Replaces `item` with the next line that is not blank, without its newline. At the end it is
// empty.
bool text_reader_next_line(TextReader *reader, Error *error);

// A reader of the current piece alone, for looking ahead. It is not closed; free its item.
TextReader text_reader_preview(const TextReader *reader);

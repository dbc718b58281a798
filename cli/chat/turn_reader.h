// The user's turns, one a line, from a terminal, a pipe or a file. Unlike data/text_reader.h, it
// never waits for more than the line in hand, since the writer may be waiting for the answer.
#pragma once

#include "data/text_reader.h"
#include "data/tokenizer/span.h"

enum { TURN_MAX_MIB = 16 };

typedef struct {
    TextBuffer turn;  // UTF-8, without its line ending; at the end, empty and with no flaw
    int64_t line;     // its number, from 1
    const char *flaw; // if not NULL, why this is not what the user wrote, and what to do

    int descriptor;
    bool is_terminal, has_ended, after_return;
    TextEncoding encoding;
    TextBuffer stored; // read, and not yet taken
} TurnReader;

TurnReader turn_reader_open(int descriptor);
void turn_reader_close(TurnReader *reader);

// Reads the next line that is not blank. On a terminal it prompts for it, on stderr.
bool turn_reader_next(TurnReader *reader, Error *error);

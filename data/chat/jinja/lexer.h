// Cuts a template into tokens, and takes off the white space that Jinja does: around a tag with a
// '-', before a {% %} or {# #} that starts its line, and the newline after one.
#pragma once

#include "data/chat/jinja/value.h"

typedef enum {
    LEXEME_END, // of the template
    LEXEME_TEXT,
    LEXEME_OPEN_PRINT, // {{
    LEXEME_OPEN_BLOCK, // {%
    LEXEME_CLOSE,      // }} or %}
    LEXEME_NAME,
    LEXEME_SYMBOL,
    LEXEME_LITERAL, // a number or a string
} LexemeKind;

typedef struct {
    LexemeKind kind;
    Span spelling;
    Value value; // of a text or a literal
    int line;
} Lexeme;

// A copy of it can look ahead.
typedef struct {
    Task *task;
    Span source, rest; // a NUL follows them
    int line;
    const char *closer; // of the tag that it is in, or NULL
    int open_brackets;
} Lexer;

// Copies the source.
Lexer lexer_start(Task *task, Span source);
Lexeme lexer_next(Lexer *lexer);

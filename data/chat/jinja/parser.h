// Recursive descent with Jinja's grammar. This module has what its two halves share: the current
// token, and the names.
#pragma once

#include "data/chat/jinja/lexer.h"
#include "data/chat/jinja/syntax.h"

enum { PARSER_MAX_NAMES = 1024, PARSER_MAX_SCOPES = 20 };

// The template, or the body of a `for`, of a `set` or of `generation`. An `if` opens none.
typedef struct {
    int number; // they are counted from 1 as they open
    int open_ifs;
    bool is_loop;
} Scope;

typedef struct {
    Task *task;
    Lexer lexer;
    Lexeme current;
    Syntax *syntax;
    Scope scopes[PARSER_MAX_SCOPES];
    int depth, scope_count;
    int (*last_scopes)[PARSER_MAX_SCOPES]; // [slot][depth]: the last scope there that had the name
} Parser;

void parser_start(Parser *parser, Syntax *syntax, Task *task, Span source);

Lexeme parser_take(Parser *parser);
// These ask for a name or a symbol with this spelling.
bool parser_is_at(const Parser *parser, const char *word);
bool parser_is_before(Parser *parser, const char *word); // of the token after the current one
bool parser_skip(Parser *parser, const char *word);
void parser_expect(Parser *parser, const char *word);
Span parser_take_name(Parser *parser);
__attribute__((noreturn)) void parser_refuse(Parser *parser, const char *wanted);

void parser_open_scope(Parser *parser, bool is_loop);
void parser_close_scope(Parser *parser);

typedef enum { NAME_IS_READ, NAME_IS_SET, NAME_IS_LOOP_TARGET } NameUse;
int parser_slot(Parser *parser, Span name, NameUse use);

// A copy of `model` in the tree, with its height.
Expression *parser_node(Parser *parser, Expression model);

// In parse_expression.c. A tuple here needs no parentheses, and may be a single expression.
Expression *parse_expression(Parser *parser);
Expression *parse_tuple(Parser *parser, bool may_be_conditional);

// In parse_statement.c.
void parse_template(Syntax *syntax, Task *task, Span source);

// A parsed template: a tree of statements and expressions, which rendering only reads.
#pragma once

#include "data/chat/jinja/builtin.h"
#include "data/chat/jinja/operators.h"

// The comments name the parts a, b, c and d. A list is a part and its chain of `next`.
typedef enum {
    EXPRESSION_LITERAL,
    EXPRESSION_NAME,
    EXPRESSION_LIST,        // [a...]
    EXPRESSION_TUPLE,       // (a...)
    EXPRESSION_DICT,        // {a...}, with keys and values in turn
    EXPRESSION_NAMESPACE,   // namespace(a...), likewise
    EXPRESSION_ATTRIBUTE,   // a.literal
    EXPRESSION_ITEM,        // a[b]
    EXPRESSION_SLICE,       // a[b:c:d]
    EXPRESSION_CALL,        // a | builtin(b, c, d), and so for a test, a method and a function
    EXPRESSION_NEGATE,      // -a
    EXPRESSION_NOT,         // not a
    EXPRESSION_AND,         // a and b
    EXPRESSION_OR,          // a or b
    EXPRESSION_ARITHMETIC,  // a operation b
    EXPRESSION_COMPARISON,  // a, then a list b of links
    EXPRESSION_LINK,        // operation a
    EXPRESSION_CONDITIONAL, // a if b else c
} ExpressionKind;

typedef struct Expression Expression;
struct Expression {
    ExpressionKind kind;
    int line;
    int height; // of the tree below it, which bounds the recursion of evaluate_expression()
    const Expression *a, *b, *c, *d;
    Expression *next;
    union {
        Value literal;
        int slot; // of a name
        Operator operation;
        const Builtin *builtin;
    };
};

typedef enum {
    STATEMENT_PRINT,     // {{ value }}, or the text between tags
    STATEMENT_IF,        // if test: body, else: otherwise. An elif is an `if` in `alternative`.
    STATEMENT_FOR,       // for target in value if test: body, else: otherwise
    STATEMENT_SET,       // set target = value
    STATEMENT_SET_BLOCK, // set target: body
    STATEMENT_SCOPE,     // generation: body
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
} StatementKind;

typedef struct Statement Statement;
struct Statement {
    StatementKind kind;
    int line;
    const Expression *target; // a name, a tuple of names, or an attribute of a namespace
    const Expression *value, *test;
    Statement *body, *otherwise, *alternative, *next;
};

// Each name has a slot: its index among the keys of `names`.
enum { SLOT_OF_LOOP = 0 };

typedef struct {
    const Statement *body;
    Dict *names;     // each name's value is its slot
    int *late_lines; // for each slot: the line that sets it late, or 0; see parser.c
    bool reads_date;
} Syntax;

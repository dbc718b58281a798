#include "data/chat/jinja/parser.h"

#include <stdio.h>

enum { MAX_HEIGHT = 200 };

// ---- Tokens ----

void parser_start(Parser *parser, Syntax *syntax, Task *task, Span source) {
    *parser = (Parser){.task = task, .lexer = lexer_start(task, source), .syntax = syntax};
    parser->scopes[0].number = ++parser->scope_count;
    parser->last_scopes = task_allocate(task, PARSER_MAX_NAMES, sizeof *parser->last_scopes);
    syntax->names = value_new_dict(task);
    syntax->late_lines = task_allocate(task, PARSER_MAX_NAMES, sizeof(int));
    parser_slot(parser, span_of("loop"), NAME_IS_READ); // SLOT_OF_LOOP
    parser_take(parser);
}

// An error is laid to the line of the token that was taken last.
Lexeme parser_take(Parser *parser) {
    Lexeme taken = parser->current;
    parser->current = lexer_next(&parser->lexer);
    parser->task->line = taken.line;
    return taken;
}

static bool is_word(Lexeme lexeme, const char *word) {
    return (lexeme.kind == LEXEME_NAME || lexeme.kind == LEXEME_SYMBOL) &&
           span_equal(lexeme.spelling, span_of(word));
}

bool parser_is_at(const Parser *parser, const char *word) {
    return is_word(parser->current, word);
}

bool parser_is_before(Parser *parser, const char *word) {
    Lexer ahead = parser->lexer;
    return is_word(lexer_next(&ahead), word);
}

bool parser_skip(Parser *parser, const char *word) {
    if (!parser_is_at(parser, word)) return false;
    parser_take(parser);
    return true;
}

void parser_refuse(Parser *parser, const char *wanted) {
    Task *task = parser->task;
    task->line = parser->current.line;
    if (parser->current.kind == LEXEME_END)
        task_fail(task, "expected %s, but the template ends", wanted);
    task_fail(task, "expected %s, but found '%.*s'", wanted, SHOWN(parser->current.spelling));
}

void parser_expect(Parser *parser, const char *word) {
    if (parser_skip(parser, word)) return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    parser_refuse(parser, quoted);
}

Span parser_take_name(Parser *parser) {
    if (parser->current.kind != LEXEME_NAME) parser_refuse(parser, "a name");
    return parser_take(parser).spelling;
}

// ---- Names ----

void parser_open_scope(Parser *parser, bool is_loop) {
    if (++parser->depth == PARSER_MAX_SCOPES)
        task_fail(parser->task, "loops and blocks nest more than %d deep", PARSER_MAX_SCOPES - 1);
    parser->scopes[parser->depth] = (Scope){.number = ++parser->scope_count, .is_loop = is_loop};
}

void parser_close_scope(Parser *parser) {
    parser->depth--;
}

// If a scope's own first use of a name is a `set` outside any `if`, Jinja hides the variable of
// that name from the whole scope, and so from the loops before the `set`. We refuse it.
static bool is_set_late(const Parser *parser, int slot) {
    const int *last = parser->last_scopes[slot];
    const Scope *scope = &parser->scopes[parser->depth];
    if (scope->open_ifs > 0) return false;
    for (int depth = 0; depth <= parser->depth; depth++)
        if (last[depth] == parser->scopes[depth].number) return false;
    for (int depth = parser->depth + 1; depth < PARSER_MAX_SCOPES; depth++)
        if (last[depth] > scope->number) return true;
    return false;
}

static void check_name(Task *task, Span name, NameUse use) {
    static const char *const jinjas_own[] = {"self",   "super",  "caller", "kwargs", "varargs",
                                             "cycler", "joiner", "lipsum", "dict"};
    static const char *const fixed[] = {"loop", "true", "false", "none", "True", "False", "None"};
    for (int i = 0; i < LENGTH(jinjas_own); i++)
        if (span_equal(name, span_of(jinjas_own[i])))
            task_fail(task, "the name '%s' is not supported", jinjas_own[i]);
    if (use == NAME_IS_READ) return;
    bool is_fixed = builtin_find(task, BUILTIN_FUNCTION, name) != NULL;
    for (int i = 0; i < LENGTH(fixed); i++) is_fixed |= span_equal(name, span_of(fixed[i]));
    if (is_fixed) task_fail(task, "setting '%.*s' is not supported", SHOWN(name));
}

int parser_slot(Parser *parser, Span name, NameUse use) {
    Task *task = parser->task;
    Syntax *syntax = parser->syntax;
    check_name(task, name, use);
    const Value *known = value_find(task, syntax->names, name);
    int slot = (int)(known ? known->integer : syntax->names->count);
    if (!known) {
        if (slot == PARSER_MAX_NAMES)
            task_fail(task, "the template has more than %d names", PARSER_MAX_NAMES);
        value_put(task, syntax->names, value_string(text_borrow(task, name, NULL)),
                  value_integer(slot));
        memset(parser->last_scopes[slot], 0, sizeof parser->last_scopes[slot]);
        syntax->late_lines[slot] = 0;
    }
    if (use == NAME_IS_SET && is_set_late(parser, slot)) syntax->late_lines[slot] = task->line;
    parser->last_scopes[slot][parser->depth] = parser->scopes[parser->depth].number;
    return slot;
}

// ---- Nodes ----

Expression *parser_node(Parser *parser, Expression model) {
    const Expression *parts[] = {model.a, model.b, model.c, model.d};
    for (int i = 0; i < LENGTH(parts); i++)
        for (const Expression *part = parts[i]; part; part = part->next)
            model.height = (int)larger(model.height, part->height + 1);
    if (model.height > MAX_HEIGHT)
        task_fail(parser->task, "an expression chains more than %d operations", MAX_HEIGHT);
    if (model.line == 0) model.line = parser->task->line;
    return task_grow(parser->task, &model, 1, 1, sizeof model);
}

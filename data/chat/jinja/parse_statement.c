// Statements: text, {{ ... }}, and the tags if, for, set, break, continue and generation.
#include "data/chat/jinja/parser.h"

static Statement *parse_body(Parser *parser);

static Statement *new_statement(Parser *parser, StatementKind kind) {
    Statement model = {.kind = kind, .line = parser->task->line};
    return task_grow(parser->task, &model, 1, 1, sizeof model);
}

static void close_tag(Parser *parser) {
    if (parser->current.kind != LEXEME_CLOSE) parser_refuse(parser, "the end of the tag");
    parser_take(parser);
}

// The end of an opening tag, and the body that follows it.
static Statement *parse_block(Parser *parser) {
    parser_skip(parser, ":");
    close_tag(parser);
    task_enter(parser->task);
    Statement *body = parse_body(parser);
    task_leave(parser->task);
    return body;
}

static Statement *parse_scope(Parser *parser) {
    parser_open_scope(parser, false);
    Statement *body = parse_block(parser);
    parser_close_scope(parser);
    return body;
}

static Statement *parse_if(Parser *parser) {
    Statement *first = NULL, *last, **end = &first;
    parser->scopes[parser->depth].open_ifs++;
    do {
        last = *end = new_statement(parser, STATEMENT_IF);
        last->test = parse_tuple(parser, false);
        last->body = parse_block(parser);
        end = &last->alternative;
    } while (parser_skip(parser, "elif"));
    if (parser_skip(parser, "else")) last->otherwise = parse_block(parser);
    parser->scopes[parser->depth].open_ifs--;
    parser_expect(parser, "endif");
    return first;
}

// A name, or several between commas. They get their slots from bind_target, later: Jinja looks at
// the value first.
static Expression *parse_target(Parser *parser) {
    Expression *first = NULL, **end = &first;
    bool is_enclosed = parser_skip(parser, "(");
    do {
        Value name = value_undefined(parser_take_name(parser));
        *end = parser_node(parser, (Expression){.kind = EXPRESSION_NAME, .literal = name});
        end = &(*end)->next;
    } while (parser_skip(parser, ","));
    if (is_enclosed) parser_expect(parser, ")");
    return first;
}

static Expression *bind_target(Parser *parser, Expression *names, NameUse use) {
    bool is_single = !names->next;
    for (Expression *name = names; name; name = name->next)
        name->slot = parser_slot(parser, name->literal.name, use);
    if (is_single) return names;
    return parser_node(parser, (Expression){.kind = EXPRESSION_TUPLE, .a = names});
}

static Statement *parse_for(Parser *parser) {
    Statement *loop = new_statement(parser, STATEMENT_FOR);
    Expression *names = parse_target(parser);
    parser_expect(parser, "in");
    loop->value = parse_tuple(parser, false);
    if (parser_skip(parser, "if")) {
        parser_open_scope(parser, false);
        loop->test = parse_expression(parser);
        parser_close_scope(parser);
    }
    if (parser_skip(parser, "recursive"))
        task_fail(parser->task, "a recursive loop is not supported");
    parser_open_scope(parser, true);
    loop->target = bind_target(parser, names, NAME_IS_LOOP_TARGET);
    loop->body = parse_block(parser);
    parser_close_scope(parser);
    if (parser_skip(parser, "else")) loop->otherwise = parse_scope(parser);
    parser_expect(parser, "endfor");
    return loop;
}

// The target of `set namespace.name`.
static Expression *parse_member_target(Parser *parser) {
    int slot = parser_slot(parser, parser_take_name(parser), NAME_IS_READ);
    Expression *owner = parser_node(parser, (Expression){.kind = EXPRESSION_NAME, .slot = slot});
    parser_expect(parser, ".");
    Value name = value_string(text_borrow(parser->task, parser_take_name(parser), NULL));
    return parser_node(parser,
                       (Expression){.kind = EXPRESSION_ATTRIBUTE, .a = owner, .literal = name});
}

static Statement *parse_set(Parser *parser) {
    Statement *set = new_statement(parser, STATEMENT_SET);
    Expression *names = NULL;
    if (parser_is_before(parser, "."))
        set->target = parse_member_target(parser);
    else
        names = parse_target(parser);
    if (parser_skip(parser, "=")) {
        set->value = parse_tuple(parser, true);
    } else {
        if (parser_skip(parser, "|"))
            task_fail(parser->task, "a filter on a 'set' block is not supported");
        set->kind = STATEMENT_SET_BLOCK;
        set->body = parse_scope(parser);
        parser_expect(parser, "endset");
    }
    if (names) set->target = bind_target(parser, names, NAME_IS_SET);
    return set;
}

static Statement *parse_jump(Parser *parser, StatementKind kind) {
    if (!parser->scopes[parser->depth].is_loop)
        task_fail(parser->task, "'%s' is supported only in the body of a loop",
                  kind == STATEMENT_BREAK ? "break" : "continue");
    return new_statement(parser, kind);
}

// transformers' own tag, with which a template marks the answers. The marks make it needless.
static Statement *parse_generation(Parser *parser) {
    Statement *scope = new_statement(parser, STATEMENT_SCOPE);
    scope->body = parse_scope(parser);
    parser_expect(parser, "endgeneration");
    return scope;
}

// What follows a {%, up to the last %} of the statement.
static Statement *parse_tag(Parser *parser) {
    if (parser_skip(parser, "if")) return parse_if(parser);
    if (parser_skip(parser, "for")) return parse_for(parser);
    if (parser_skip(parser, "set")) return parse_set(parser);
    if (parser_skip(parser, "break")) return parse_jump(parser, STATEMENT_BREAK);
    if (parser_skip(parser, "continue")) return parse_jump(parser, STATEMENT_CONTINUE);
    if (parser_skip(parser, "generation")) return parse_generation(parser);
    Span name = parser_take_name(parser);
    task_fail(parser->task, "the tag '%.*s' is not supported", SHOWN(name));
}

static bool is_at_end_of_body(const Parser *parser) {
    return parser_is_at(parser, "else") || parser_is_at(parser, "elif") ||
           (parser->current.kind == LEXEME_NAME &&
            span_starts_with(parser->current.spelling, span_of("end")));
}

// Stops at the template's end, or at the name of a tag such as else or endif.
static Statement *parse_body(Parser *parser) {
    Statement *first = NULL;
    for (Statement **end = &first; parser->current.kind != LEXEME_END; end = &(*end)->next) {
        Lexeme opener = parser_take(parser);
        if (opener.kind == LEXEME_OPEN_BLOCK) {
            if (is_at_end_of_body(parser)) break;
            *end = parse_tag(parser);
        } else {
            *end = new_statement(parser, STATEMENT_PRINT);
            Expression text = {.kind = EXPRESSION_LITERAL, .literal = opener.value};
            (*end)->value =
                opener.kind == LEXEME_TEXT ? parser_node(parser, text) : parse_tuple(parser, true);
        }
        if (opener.kind != LEXEME_TEXT) close_tag(parser);
    }
    return first;
}

void parse_template(Syntax *syntax, Task *task, Span source) {
    Parser parser;
    parser_start(&parser, syntax, task, source);
    syntax->body = parse_body(&parser);
    if (parser.current.kind != LEXEME_END)
        task_fail(task, "'%.*s' belongs to no open block", SHOWN(parser.current.spelling));
}

// Expressions. From the loosest binding to the tightest:
//     if else;  or;  and;  not;  comparisons;  + -;  ~;  * / // %;  | and is;  -;  . [] ()
#include "data/chat/jinja/parser.h"

#define NODE(node_kind, ...)                                                                       \
    parser_node(parser, (Expression){.kind = EXPRESSION_##node_kind, __VA_ARGS__})

static Expression *string_literal(Parser *parser, Span span) {
    return NODE(LITERAL, .literal = value_string(text_borrow(parser->task, span, NULL)));
}

// Whether another item comes before `closer`. A comma may follow the last.
static bool has_item(Parser *parser, const char *closer, bool is_first) {
    if (!is_first && !parser_skip(parser, ",")) {
        parser_expect(parser, closer);
        return false;
    }
    return !parser_skip(parser, closer);
}

// ---- Calls ----

static int parameter_named(Task *task, const Builtin *builtin, Span name) {
    for (int i = 0; i < BUILTIN_MAX_ARGUMENTS && builtin->parameters[i]; i++)
        if (span_equal(name, span_of(builtin->parameters[i]))) return i;
    task_fail(task, "the argument '%.*s' of '%s' is not supported", SHOWN(name), builtin->name);
}

// Puts each argument in the place of its parameter.
static void parse_arguments(Expression **arguments, Parser *parser, const Builtin *builtin) {
    Task *task = parser->task;
    bool has_names = false;
    for (int count = 0; has_item(parser, ")", count == 0); count++) {
        int at = count;
        if (parser->current.kind == LEXEME_NAME && parser_is_before(parser, "=")) {
            at = parameter_named(task, builtin, parser_take_name(parser));
            parser_take(parser);
            has_names = true;
        } else if (has_names) {
            parser_refuse(parser, "an argument with a name");
        } else if (count >= builtin->required) {
            builtin_check_count(task, builtin, count + 1);
        }
        if (arguments[at]) task_fail(task, "an argument of '%s' is given twice", builtin->name);
        arguments[at] = parse_expression(parser);
    }
}

static Expression *parse_postfix(Parser *parser);

// A test may take one argument without parentheses, as in `is equalto 1`.
static bool is_at_bare_argument(const Parser *parser) {
    if (parser->current.kind == LEXEME_NAME)
        return !parser_is_at(parser, "else") && !parser_is_at(parser, "or") &&
               !parser_is_at(parser, "and");
    return parser->current.kind == LEXEME_LITERAL || parser_is_at(parser, "[") ||
           parser_is_at(parser, "{");
}

// What follows the name of a filter, a test, a method or a function.
static Expression *parse_call(Parser *parser, BuiltinKind kind, Span name, Expression *subject) {
    Task *task = parser->task;
    int line = task->line;
    const Builtin *builtin = builtin_get(task, kind, name);
    Expression *arguments[BUILTIN_MAX_ARGUMENTS] = {0};
    if (parser_skip(parser, "(")) {
        parse_arguments(arguments, parser, builtin);
    } else if (kind == BUILTIN_TEST && is_at_bare_argument(parser)) {
        builtin_check_count(task, builtin, 1);
        arguments[0] = parse_postfix(parser);
    }
    for (int i = 0; i < builtin->required; i++)
        if (!arguments[i]) builtin_check_count(task, builtin, i);

    BuiltinKind named;
    int at = builtin_naming_argument(&named, builtin);
    const Expression *naming = at < 0 ? NULL : arguments[at];
    if (naming && naming->kind == EXPRESSION_LITERAL && naming->literal.type == VALUE_STRING)
        builtin_get(task, named, text_span(naming->literal.text));
    return NODE(CALL, .line = line, .builtin = builtin, .a = subject, .b = arguments[0],
                .c = arguments[1], .d = arguments[2]);
}

// ---- Operands ----

// The members of {key: value, ...} or of namespace(name=value, ...).
static Expression *parse_members(Parser *parser, bool is_namespace) {
    Expression *first = NULL, **end = &first;
    while (has_item(parser, is_namespace ? ")" : "}", !first)) {
        Expression *key = *end = is_namespace ? string_literal(parser, parser_take_name(parser))
                                              : parse_expression(parser);
        parser_expect(parser, is_namespace ? "=" : ":");
        key->next = parse_expression(parser);
        end = &key->next->next;
    }
    return is_namespace ? NODE(NAMESPACE, .a = first) : NODE(DICT, .a = first);
}

static Expression *parse_name(Parser *parser) {
    if (parser_skip(parser, "true") || parser_skip(parser, "True"))
        return NODE(LITERAL, .literal = value_bool(true));
    if (parser_skip(parser, "false") || parser_skip(parser, "False"))
        return NODE(LITERAL, .literal = value_bool(false));
    if (parser_skip(parser, "none") || parser_skip(parser, "None"))
        return NODE(LITERAL, .literal = {.type = VALUE_NONE});
    Span name = parser_take_name(parser);
    if (span_equal(name, span_of("strftime_now"))) parser->syntax->reads_date = true;
    if (span_equal(name, span_of("namespace")) && parser_skip(parser, "("))
        return parse_members(parser, true);
    if (parser_is_at(parser, "(")) return parse_call(parser, BUILTIN_FUNCTION, name, NULL);
    if (builtin_find(parser->task, BUILTIN_FUNCTION, name))
        return NODE(LITERAL, .literal = {.type = VALUE_FUNCTION});
    return NODE(NAME, .slot = parser_slot(parser, name, NAME_IS_READ));
}

// Strings that stand side by side are one.
static Expression *parse_literal(Parser *parser) {
    Value value = parser_take(parser).value;
    if (value.type != VALUE_STRING) return NODE(LITERAL, .literal = value);
    while (parser->current.kind == LEXEME_LITERAL && parser->current.value.type == VALUE_STRING)
        text_append(parser->task, &value.text, parser_take(parser).value.text);
    return string_literal(parser, text_span(value.text)); // borrowed, so no rendering extends it
}

static Expression *parse_primary(Parser *parser) {
    if (parser->current.kind == LEXEME_NAME) return parse_name(parser);
    if (parser->current.kind == LEXEME_LITERAL) return parse_literal(parser);
    if (parser_skip(parser, "{")) return parse_members(parser, false);
    Expression *first = NULL;
    if (parser_skip(parser, "[")) {
        Expression **end = &first;
        for (; has_item(parser, "]", end == &first); end = &(*end)->next)
            *end = parse_expression(parser);
        return NODE(LIST, .a = first);
    }
    if (!parser_skip(parser, "(")) parser_refuse(parser, "an expression");
    first = parser_is_at(parser, ")") ? NODE(TUPLE, .a = NULL) : parse_tuple(parser, true);
    parser_expect(parser, ")");
    return first;
}

static Expression *parse_subscript(Parser *parser, Expression *subject) {
    Expression *parts[3] = {0};
    int colons = 0;
    do {
        bool is_empty = parser_is_at(parser, ":") || (colons > 0 && parser_is_at(parser, "]"));
        if (!is_empty) parts[colons] = parse_expression(parser);
    } while (colons < 2 && parser_skip(parser, ":") && ++colons);
    parser_expect(parser, "]");
    if (colons == 0) return NODE(ITEM, .a = subject, .b = parts[0]);
    return NODE(SLICE, .a = subject, .b = parts[0], .c = parts[1], .d = parts[2]);
}

static Expression *parse_dotted(Parser *parser, Expression *subject) {
    if (parser->current.kind == LEXEME_LITERAL && parser->current.value.type == VALUE_INTEGER)
        return NODE(ITEM, .a = subject, .b = parse_literal(parser));
    Span name = parser_take_name(parser);
    if (parser_is_at(parser, "(")) return parse_call(parser, BUILTIN_METHOD, name, subject);
    return NODE(ATTRIBUTE, .a = subject, .literal = string_literal(parser, name)->literal);
}

static Expression *parse_postfix(Parser *parser) {
    for (Expression *node = parse_primary(parser);;) {
        if (parser_skip(parser, "."))
            node = parse_dotted(parser, node);
        else if (parser_skip(parser, "["))
            node = parse_subscript(parser, node);
        else
            return node;
    }
}

// ---- Operators ----

static Expression *parse_negation(Parser *parser) {
    if (!parser_skip(parser, "-")) return parse_postfix(parser);
    task_enter(parser->task);
    Expression *operand = parse_negation(parser);
    task_leave(parser->task);
    return NODE(NEGATE, .a = operand);
}

static Expression *parse_filtered(Parser *parser) {
    for (Expression *node = parse_negation(parser);;) {
        if (parser_skip(parser, "|")) {
            node = parse_call(parser, BUILTIN_FILTER, parser_take_name(parser), node);
        } else if (parser_skip(parser, "is")) {
            bool is_negated = parser_skip(parser, "not");
            node = parse_call(parser, BUILTIN_TEST, parser_take_name(parser), node);
            if (is_negated) node = NODE(NOT, .a = node);
        } else if (parser_skip(parser, "**")) {
            task_fail(parser->task, "the operator '**' is not supported");
        } else {
            return node;
        }
    }
}

// Skips one of the operators from `first` to `last`, if one comes next.
static bool skip_operator(Operator *found, Parser *parser, Operator first, Operator last) {
    for (*found = first; *found <= last; ++*found)
        if (parser_skip(parser, operator_spelling(*found))) return true;
    return false;
}

static Expression *parse_arithmetic(Parser *parser, int level) {
    static const Operator levels[][2] = {{OPERATOR_ADD, OPERATOR_SUBTRACT},
                                         {OPERATOR_CONCATENATE, OPERATOR_CONCATENATE},
                                         {OPERATOR_MULTIPLY, OPERATOR_MODULO}};
    if (level == LENGTH(levels)) return parse_filtered(parser);
    Expression *left = parse_arithmetic(parser, level + 1);
    for (Operator found; skip_operator(&found, parser, levels[level][0], levels[level][1]);) {
        Expression *right = parse_arithmetic(parser, level + 1);
        left = NODE(ARITHMETIC, .operation = found, .a = left, .b = right);
    }
    return left;
}

static Expression *parse_comparison(Parser *parser) {
    Expression *left = parse_arithmetic(parser, 0), *links = NULL;
    for (Expression **end = &links;; end = &(*end)->next) {
        Operator found = OPERATOR_NOT_IN;
        if (parser_skip(parser, "not"))
            parser_expect(parser, "in");
        else if (!skip_operator(&found, parser, OPERATOR_EQUAL, OPERATOR_IN))
            return links ? NODE(COMPARISON, .a = left, .b = links) : left;
        *end = NODE(LINK, .operation = found, .a = parse_arithmetic(parser, 0));
    }
}

static Expression *parse_not(Parser *parser) {
    task_enter(parser->task);
    Expression *node =
        parser_skip(parser, "not") ? NODE(NOT, .a = parse_not(parser)) : parse_comparison(parser);
    task_leave(parser->task);
    return node;
}

static Expression *parse_and(Parser *parser) {
    Expression *left = parse_not(parser);
    while (parser_skip(parser, "and")) left = NODE(AND, .a = left, .b = parse_not(parser));
    return left;
}

static Expression *parse_or(Parser *parser) {
    Expression *left = parse_and(parser);
    while (parser_skip(parser, "or")) left = NODE(OR, .a = left, .b = parse_and(parser));
    return left;
}

Expression *parse_expression(Parser *parser) {
    Expression *node = parse_or(parser);
    while (parser_skip(parser, "if")) {
        task_enter(parser->task);
        Expression *test = parse_or(parser);
        Expression *otherwise = parser_skip(parser, "else") ? parse_expression(parser) : NULL;
        task_leave(parser->task);
        node = NODE(CONDITIONAL, .a = node, .b = test, .c = otherwise);
    }
    return node;
}

Expression *parse_tuple(Parser *parser, bool may_be_conditional) {
    Expression *(*parse_item)(Parser *) = may_be_conditional ? parse_expression : parse_or;
    Expression *first = parse_item(parser), *last = first;
    if (!parser_is_at(parser, ",")) return first;
    while (parser_skip(parser, ",") && parser->current.kind != LEXEME_CLOSE &&
           !parser_is_at(parser, ")"))
        last = last->next = parse_item(parser);
    return NODE(TUPLE, .a = first);
}

#include "data/chat/jinja/evaluate.h"

#include "data/chat/jinja/access.h"

static Value read_name(const Context *context, int slot) {
    Value value = context->bindings[slot].value;
    // Jinja tests each item as the loop reaches it, and we test them all first. Only a namespace
    // could tell the difference.
    if (context->is_filtering && value.type == VALUE_NAMESPACE)
        value_refuse(context->task, "a loop whose 'if' reads", value);
    return value;
}

static Value make_sequence(const Context *context, ValueType type, const Expression *item) {
    List list = {0};
    for (; item; item = item->next)
        value_push(context->task, &list, evaluate_expression(context, item));
    return value_sequence(type, list);
}

static Value make_dict(const Context *context, ValueType type, const Expression *key) {
    Dict *dict = value_new_dict(context->task);
    for (; key; key = key->next->next) {
        Value name = evaluate_expression(context, key);
        value_put(context->task, dict, name, evaluate_expression(context, key->next));
    }
    return (Value){.type = type, .dict = dict};
}

// a < b < c means a < b and b < c.
static Value compare(const Context *context, const Expression *node) {
    Value left = evaluate_expression(context, node->a);
    for (const Expression *link = node->b; link; link = link->next) {
        Value right = evaluate_expression(context, link->a);
        if (!operator_compare(context->task, link->operation, left, right))
            return value_bool(false);
        left = right;
    }
    return value_bool(true);
}

// An operation that needs all of its parts, which are computed from left to right.
static Value apply(const Context *context, const Expression *node) {
    Task *task = context->task;
    Call call = {
        .task = task, .now = context->now, .subject = evaluate_expression(context, node->a)};
    Value *rest = call.arguments;
    if (node->b) rest[0] = evaluate_expression(context, node->b);
    if (node->c) rest[1] = evaluate_expression(context, node->c);
    if (node->d) rest[2] = evaluate_expression(context, node->d);
    task->line = node->line;
    task_spend(task, 1);
    switch (node->kind) {
    case EXPRESSION_ATTRIBUTE:
        return access_attribute(task, call.subject, text_span(node->literal.text));
    case EXPRESSION_ITEM: return access_item(task, call.subject, rest[0]);
    case EXPRESSION_SLICE: return access_slice(task, call.subject, rest[0], rest[1], rest[2]);
    case EXPRESSION_NEGATE: return operator_negate(task, call.subject);
    case EXPRESSION_ARITHMETIC: return operator_apply(task, node->operation, call.subject, rest[0]);
    default: call.builtin = node->builtin; return node->builtin->run(&call);
    }
}

Value evaluate_expression(const Context *context, const Expression *node) {
    if (!node) return (Value){.type = VALUE_ABSENT};
    context->task->line = node->line;
    task_spend(context->task, 1);
    switch (node->kind) {
    case EXPRESSION_LITERAL: return node->literal;
    case EXPRESSION_NAME: return read_name(context, node->slot);
    case EXPRESSION_LIST: return make_sequence(context, VALUE_LIST, node->a);
    case EXPRESSION_TUPLE: return make_sequence(context, VALUE_TUPLE, node->a);
    case EXPRESSION_DICT: return make_dict(context, VALUE_DICT, node->a);
    case EXPRESSION_NAMESPACE: return make_dict(context, VALUE_NAMESPACE, node->a);
    case EXPRESSION_COMPARISON: return compare(context, node);
    case EXPRESSION_NOT: return value_bool(!value_is_true(evaluate_expression(context, node->a)));
    case EXPRESSION_AND:
    case EXPRESSION_OR: {
        Value left = evaluate_expression(context, node->a);
        bool is_decided = value_is_true(left) == (node->kind == EXPRESSION_OR);
        return is_decided ? left : evaluate_expression(context, node->b);
    }
    case EXPRESSION_CONDITIONAL:
        if (value_is_true(evaluate_expression(context, node->b)))
            return evaluate_expression(context, node->a);
        return node->c ? evaluate_expression(context, node->c) : value_undefined(span_of(""));
    default: return apply(context, node);
    }
}

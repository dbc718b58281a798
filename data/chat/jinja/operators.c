#include "data/chat/jinja/operators.h"

#include <math.h>

#include "data/chat/jinja/print.h"
#include "data/chat/jinja/str.h"

#define EXACT_IN_DOUBLE ((int64_t)1 << 53)

const char *operator_spelling(Operator operation) {
    static const char *const spellings[] = {
        "+", "-", "~", "*", "/", "//", "%", "==", "!=", "<", "<=", ">", ">=", "in", "not in"};
    return spellings[operation];
}

__attribute__((noreturn)) static void refuse(Task *task, Operator operation, Value left,
                                             Value right) {
    if (left.type == VALUE_UNDEFINED) value_refuse(task, "an operation on", left);
    if (right.type == VALUE_UNDEFINED) value_refuse(task, "an operation on", right);
    task_fail(task, "'%s' between %s and %s is not supported", operator_spelling(operation),
              value_type_name(left), value_type_name(right));
}

// ---- Arithmetic ----

static double real_of(Task *task, Value number) {
    if (number.type == VALUE_REAL) return number.real;
    if (number.type == VALUE_HUGE) value_refuse(task, "an operation on", number);
    if (number.integer > EXACT_IN_DOUBLE || number.integer < -EXACT_IN_DOUBLE)
        task_fail(task, "the integer %lld is too large for a float", (long long)number.integer);
    return (double)number.integer;
}

static Value apply_to_integers(Task *task, Operator operation, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflows;
    switch (operation) {
    case OPERATOR_ADD: overflows = __builtin_add_overflow(a, b, &result); break;
    case OPERATOR_SUBTRACT: overflows = __builtin_sub_overflow(a, b, &result); break;
    case OPERATOR_MULTIPLY: overflows = __builtin_mul_overflow(a, b, &result); break;
    default:
        if (b == 0) task_fail(task, "division by zero");
        overflows = a == INT64_MIN && b == -1;
        if (overflows) break;
        // C rounds a quotient towards zero, and Python down.
        bool is_high = a % b != 0 && (a < 0) != (b < 0);
        result = operation == OPERATOR_MODULO ? a % b + (is_high ? b : 0) : a / b - is_high;
    }
    if (overflows) task_fail(task, "an integer beyond 64 bits is not supported");
    return value_integer(result);
}

static Value apply_to_numbers(Task *task, Operator operation, Value left, Value right) {
    if (value_is_whole(left) && value_is_whole(right) && operation != OPERATOR_DIVIDE)
        return apply_to_integers(task, operation, left.integer, right.integer);
    double a = real_of(task, left), b = real_of(task, right);
    switch (operation) {
    case OPERATOR_ADD: return (Value){.type = VALUE_REAL, .real = a + b};
    case OPERATOR_SUBTRACT: return (Value){.type = VALUE_REAL, .real = a - b};
    case OPERATOR_MULTIPLY: return (Value){.type = VALUE_REAL, .real = a * b};
    case OPERATOR_DIVIDE:
        if (b == 0) task_fail(task, "division by zero");
        return (Value){.type = VALUE_REAL, .real = a / b};
    default: refuse(task, operation, left, right);
    }
}

static Value concatenate(Task *task, Value left, Value right) {
    Text text = print_str(task, left);
    text_append(task, &text, print_str(task, right));
    return value_string(text);
}

static Value join_lists(Task *task, Value left, Value right) {
    List list = {0};
    for (int64_t i = 0; i < left.list.count; i++) value_push(task, &list, left.list.items[i]);
    for (int64_t i = 0; i < right.list.count; i++) value_push(task, &list, right.list.items[i]);
    return value_sequence(left.type, list);
}

static Value repeat(Task *task, Text text, int64_t times) {
    Text result = {0};
    for (int64_t i = 0; i < times && text.bytes > 0; i++) text_append(task, &result, text);
    return value_string(result);
}

Value operator_apply(Task *task, Operator operation, Value left, Value right) {
    if (operation == OPERATOR_CONCATENATE) return concatenate(task, left, right);
    if (value_is_number(left) && value_is_number(right)) {
        Value result = apply_to_numbers(task, operation, left, right);
        result.source = left.source ? left.source : right.source;
        return result;
    }
    if (operation == OPERATOR_ADD && left.type == right.type) {
        if (left.type == VALUE_STRING) return concatenate(task, left, right);
        if (left.type == VALUE_LIST || left.type == VALUE_TUPLE)
            return join_lists(task, left, right);
    }
    if (operation == OPERATOR_MULTIPLY && left.type == VALUE_STRING && value_is_whole(right))
        return repeat(task, left.text, right.integer);
    if (operation == OPERATOR_MULTIPLY && value_is_whole(left) && right.type == VALUE_STRING)
        return repeat(task, right.text, left.integer);
    refuse(task, operation, left, right);
}

Value operator_negate(Task *task, Value value) {
    if (!value_is_number(value)) value_refuse(task, "negating", value);
    return operator_apply(task, OPERATOR_MULTIPLY, value, value_integer(-1));
}

// ---- Comparisons ----

// Negative, zero or positive. UTF-8 sorts as its code points do.
static int order(Task *task, Operator operation, Value left, Value right) {
    if (left.type == VALUE_STRING && right.type == VALUE_STRING) {
        Span a = text_span(left.text), b = text_span(right.text);
        task_spend_on_bytes(task, smaller(a.bytes, b.bytes));
        int sign = memcmp(a.start, b.start, smaller(a.bytes, b.bytes));
        return sign != 0 ? sign : (a.bytes > b.bytes) - (a.bytes < b.bytes);
    }
    if (value_is_whole(left) && value_is_whole(right))
        return (left.integer > right.integer) - (left.integer < right.integer);
    if (!value_is_number(left) || !value_is_number(right)) refuse(task, operation, left, right);
    double a = real_of(task, left), b = real_of(task, right);
    if (isnan(a) || isnan(b)) task_fail(task, "comparing NaN is not supported");
    return (a > b) - (a < b);
}

static bool are_equal(Task *task, Value left, Value right);

static bool are_lists_equal(Task *task, List a, List b) {
    if (a.count != b.count) return false;
    if (a.items == b.items) return true;
    for (int64_t i = 0; i < a.count; i++)
        if (!are_equal(task, a.items[i], b.items[i])) return false;
    return true;
}

static bool are_dicts_equal(Task *task, const Dict *a, const Dict *b) {
    if (a->count != b->count) return false;
    if (a == b) return true;
    for (int64_t i = 0; i < a->count; i++) {
        const Value *other = value_find(task, b, text_span(a->keys[i].text));
        if (!other || !are_equal(task, a->values[i], *other)) return false;
    }
    return true;
}

static bool are_equal(Task *task, Value left, Value right) {
    task_spend(task, 1);
    if (value_is_number(left) && value_is_number(right))
        return order(task, OPERATOR_EQUAL, left, right) == 0;
    if (left.type != right.type) return false;
    if (left.type == VALUE_UNDEFINED || left.type == VALUE_NONE) return true;
    if (left.type == VALUE_STRING)
        return left.text.bytes == right.text.bytes && order(task, OPERATOR_EQUAL, left, right) == 0;
    bool is_dict = left.type == VALUE_DICT;
    if (!is_dict && left.type != VALUE_LIST && left.type != VALUE_TUPLE)
        refuse(task, OPERATOR_EQUAL, left, right);
    task_enter(task);
    bool equal = is_dict ? are_dicts_equal(task, left.dict, right.dict)
                         : are_lists_equal(task, left.list, right.list);
    task_leave(task);
    return equal;
}

const Value *operator_look_up(Task *task, const Dict *dict, Value key) {
    if (value_has_list(key) || key.type == VALUE_DICT) value_refuse(task, "a key that is", key);
    return key.type == VALUE_STRING ? value_find(task, dict, text_span(key.text)) : NULL;
}

static bool is_in(Task *task, Value item, Value container) {
    if (container.type == VALUE_DICT) return operator_look_up(task, container.dict, item) != NULL;
    if (container.type == VALUE_STRING) {
        if (item.type != VALUE_STRING) refuse(task, OPERATOR_IN, item, container);
        return str_find(task, text_span(container.text), 0, text_span(item.text)) >= 0;
    }
    if (container.type == VALUE_VIEW && (value_has_list(item) || item.type == VALUE_DICT))
        refuse(task, OPERATOR_IN, item, container);
    List list = value_iterate(task, container);
    for (int64_t i = 0; i < list.count; i++)
        if (are_equal(task, item, list.items[i])) return true;
    return false;
}

bool operator_compare(Task *task, Operator operation, Value left, Value right) {
    switch (operation) {
    case OPERATOR_EQUAL: return are_equal(task, left, right);
    case OPERATOR_UNEQUAL: return !are_equal(task, left, right);
    case OPERATOR_LESS: return order(task, operation, left, right) < 0;
    case OPERATOR_LESS_OR_EQUAL: return order(task, operation, left, right) <= 0;
    case OPERATOR_GREATER: return order(task, operation, left, right) > 0;
    case OPERATOR_GREATER_OR_EQUAL: return order(task, operation, left, right) >= 0;
    default: return is_in(task, left, right) == (operation == OPERATOR_IN);
    }
}

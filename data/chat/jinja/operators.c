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

__attribute__((noreturn)) static void refuse(Job *job, Operator operation, Value left,
                                             Value right) {
    if (left.type == VALUE_UNDEFINED) value_refuse(job, "an operation on", left);
    if (right.type == VALUE_UNDEFINED) value_refuse(job, "an operation on", right);
    job_fail(job, "'%s' between %s and %s is not supported", operator_spelling(operation),
             value_type_name(left), value_type_name(right));
}

// ---- Arithmetic ----

static double real_of(Job *job, Value number) {
    if (number.type == VALUE_REAL) return number.real;
    if (number.type == VALUE_HUGE) value_refuse(job, "an operation on", number);
    if (number.integer > EXACT_IN_DOUBLE || number.integer < -EXACT_IN_DOUBLE)
        job_fail(job, "the integer %lld is too large for a float", (long long)number.integer);
    return (double)number.integer;
}

static Value apply_to_integers(Job *job, Operator operation, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflows;
    switch (operation) {
    case OPERATOR_ADD: overflows = __builtin_add_overflow(a, b, &result); break;
    case OPERATOR_SUBTRACT: overflows = __builtin_sub_overflow(a, b, &result); break;
    case OPERATOR_MULTIPLY: overflows = __builtin_mul_overflow(a, b, &result); break;
    default:
        if (b == 0) job_fail(job, "division by zero");
        overflows = a == INT64_MIN && b == -1;
        if (overflows) break;
        // C rounds a quotient towards zero, and Python down.
        bool is_high = a % b != 0 && (a < 0) != (b < 0);
        result = operation == OPERATOR_MODULO ? a % b + (is_high ? b : 0) : a / b - is_high;
    }
    if (overflows) job_fail(job, "an integer beyond 64 bits is not supported");
    return value_integer(result);
}

static Value apply_to_numbers(Job *job, Operator operation, Value left, Value right) {
    if (value_is_whole(left) && value_is_whole(right) && operation != OPERATOR_DIVIDE)
        return apply_to_integers(job, operation, left.integer, right.integer);
    double a = real_of(job, left), b = real_of(job, right);
    switch (operation) {
    case OPERATOR_ADD: return (Value){.type = VALUE_REAL, .real = a + b};
    case OPERATOR_SUBTRACT: return (Value){.type = VALUE_REAL, .real = a - b};
    case OPERATOR_MULTIPLY: return (Value){.type = VALUE_REAL, .real = a * b};
    case OPERATOR_DIVIDE:
        if (b == 0) job_fail(job, "division by zero");
        return (Value){.type = VALUE_REAL, .real = a / b};
    default: refuse(job, operation, left, right);
    }
}

static Value concatenate(Job *job, Value left, Value right) {
    Text text = print_str(job, left);
    text_append(job, &text, print_str(job, right));
    return value_string(text);
}

static Value join_lists(Job *job, Value left, Value right) {
    List list = {0};
    for (int64_t i = 0; i < left.list.count; i++) value_push(job, &list, left.list.items[i]);
    for (int64_t i = 0; i < right.list.count; i++) value_push(job, &list, right.list.items[i]);
    return value_sequence(left.type, list);
}

static Value repeat(Job *job, Text text, int64_t times) {
    Text result = {0};
    for (int64_t i = 0; i < times && text.bytes > 0; i++) text_append(job, &result, text);
    return value_string(result);
}

Value operator_apply(Job *job, Operator operation, Value left, Value right) {
    if (operation == OPERATOR_CONCATENATE) return concatenate(job, left, right);
    if (value_is_number(left) && value_is_number(right)) {
        Value result = apply_to_numbers(job, operation, left, right);
        result.source = left.source ? left.source : right.source;
        return result;
    }
    if (operation == OPERATOR_ADD && left.type == right.type) {
        if (left.type == VALUE_STRING) return concatenate(job, left, right);
        if (left.type == VALUE_LIST || left.type == VALUE_TUPLE)
            return join_lists(job, left, right);
    }
    if (operation == OPERATOR_MULTIPLY && left.type == VALUE_STRING && value_is_whole(right))
        return repeat(job, left.text, right.integer);
    if (operation == OPERATOR_MULTIPLY && value_is_whole(left) && right.type == VALUE_STRING)
        return repeat(job, right.text, left.integer);
    refuse(job, operation, left, right);
}

Value operator_negate(Job *job, Value value) {
    if (!value_is_number(value)) value_refuse(job, "negating", value);
    return operator_apply(job, OPERATOR_MULTIPLY, value, value_integer(-1));
}

// ---- Comparisons ----

// Negative, zero or positive. UTF-8 sorts as its code points do.
static int order(Job *job, Operator operation, Value left, Value right) {
    if (left.type == VALUE_STRING && right.type == VALUE_STRING) {
        Span a = text_span(left.text), b = text_span(right.text);
        job_spend_on_bytes(job, smaller(a.bytes, b.bytes));
        int sign = memcmp(a.start, b.start, smaller(a.bytes, b.bytes));
        return sign != 0 ? sign : (a.bytes > b.bytes) - (a.bytes < b.bytes);
    }
    if (value_is_whole(left) && value_is_whole(right))
        return (left.integer > right.integer) - (left.integer < right.integer);
    if (!value_is_number(left) || !value_is_number(right)) refuse(job, operation, left, right);
    double a = real_of(job, left), b = real_of(job, right);
    if (isnan(a) || isnan(b)) job_fail(job, "comparing NaN is not supported");
    return (a > b) - (a < b);
}

static bool are_equal(Job *job, Value left, Value right);

static bool are_lists_equal(Job *job, List a, List b) {
    if (a.count != b.count) return false;
    if (a.items == b.items) return true;
    for (int64_t i = 0; i < a.count; i++)
        if (!are_equal(job, a.items[i], b.items[i])) return false;
    return true;
}

static bool are_dicts_equal(Job *job, const Dict *a, const Dict *b) {
    if (a->count != b->count) return false;
    if (a == b) return true;
    for (int64_t i = 0; i < a->count; i++) {
        const Value *other = value_find(job, b, text_span(a->keys[i].text));
        if (!other || !are_equal(job, a->values[i], *other)) return false;
    }
    return true;
}

static bool are_equal(Job *job, Value left, Value right) {
    job_spend(job, 1);
    if (value_is_number(left) && value_is_number(right))
        return order(job, OPERATOR_EQUAL, left, right) == 0;
    if (left.type != right.type) return false;
    if (left.type == VALUE_UNDEFINED || left.type == VALUE_NONE) return true;
    if (left.type == VALUE_STRING)
        return left.text.bytes == right.text.bytes && order(job, OPERATOR_EQUAL, left, right) == 0;
    bool is_dict = left.type == VALUE_DICT;
    if (!is_dict && left.type != VALUE_LIST && left.type != VALUE_TUPLE)
        refuse(job, OPERATOR_EQUAL, left, right);
    job_enter(job);
    bool equal = is_dict ? are_dicts_equal(job, left.dict, right.dict)
                         : are_lists_equal(job, left.list, right.list);
    job_leave(job);
    return equal;
}

const Value *operator_look_up(Job *job, const Dict *dict, Value key) {
    if (value_has_list(key) || key.type == VALUE_DICT) value_refuse(job, "a key that is", key);
    return key.type == VALUE_STRING ? value_find(job, dict, text_span(key.text)) : NULL;
}

static bool is_in(Job *job, Value item, Value container) {
    if (container.type == VALUE_DICT) return operator_look_up(job, container.dict, item) != NULL;
    if (container.type == VALUE_STRING) {
        if (item.type != VALUE_STRING) refuse(job, OPERATOR_IN, item, container);
        return str_find(job, text_span(container.text), 0, text_span(item.text)) >= 0;
    }
    if (container.type == VALUE_VIEW && (value_has_list(item) || item.type == VALUE_DICT))
        refuse(job, OPERATOR_IN, item, container);
    List list = value_iterate(job, container);
    for (int64_t i = 0; i < list.count; i++)
        if (are_equal(job, item, list.items[i])) return true;
    return false;
}

bool operator_compare(Job *job, Operator operation, Value left, Value right) {
    switch (operation) {
    case OPERATOR_EQUAL: return are_equal(job, left, right);
    case OPERATOR_UNEQUAL: return !are_equal(job, left, right);
    case OPERATOR_LESS: return order(job, operation, left, right) < 0;
    case OPERATOR_LESS_OR_EQUAL: return order(job, operation, left, right) <= 0;
    case OPERATOR_GREATER: return order(job, operation, left, right) > 0;
    case OPERATOR_GREATER_OR_EQUAL: return order(job, operation, left, right) >= 0;
    default: return is_in(job, left, right) == (operation == OPERATOR_IN);
    }
}

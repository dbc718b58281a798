// Jinja's tests, as in `value is defined`.
#include "data/chat/jinja/builtin.h"
#include "data/chat/jinja/operators.h"

// Sets of types. As in Jinja, what is undefined passes for an empty sequence.
#define TYPE(name) (1 << VALUE_##name)
enum {
    INTEGERS = TYPE(INTEGER) | TYPE(HUGE),
    NUMBERS = INTEGERS | TYPE(BOOL) | TYPE(REAL),
    SEQUENCES =
        TYPE(UNDEFINED) | TYPE(STRING) | TYPE(LIST) | TYPE(TUPLE) | TYPE(RANGE) | TYPE(DICT),
    ITERABLES = SEQUENCES | TYPE(VIEW) | TYPE(GENERATOR) | TYPE(LOOP),
};

static Value has_type(const Call *call) {
    return value_bool((call->builtin->variant & 1 << call->subject.type) != 0);
}

static Value is_bool(const Call *call) {
    Value subject = call->subject;
    return value_bool(subject.type == VALUE_BOOL && subject.integer == call->builtin->variant);
}

static Value has_parity(const Call *call) {
    int64_t integer = value_as_integer(call->task, call->subject, call->builtin->name);
    return value_bool((integer & 1) == call->builtin->variant);
}

static Value compares(const Call *call) {
    Operator operation = (Operator)call->builtin->variant;
    return value_bool(operator_compare(call->task, operation, call->subject, call->arguments[0]));
}

// Whether two other values are one object is Python's own affair.
static Value is_same(const Call *call) {
    Value subject = call->subject, other = call->arguments[0];
    if (other.type != VALUE_NONE && other.type != VALUE_BOOL)
        value_refuse(call->task, "'sameas' with", other);
    return value_bool(subject.type == other.type &&
                      (other.type == VALUE_NONE || subject.integer == other.integer));
}

const Builtin builtin_tests[] = {
    {"defined", has_type, ~TYPE(UNDEFINED), 0, {0}},
    {"undefined", has_type, TYPE(UNDEFINED), 0, {0}},
    {"none", has_type, TYPE(NONE), 0, {0}},
    {"boolean", has_type, TYPE(BOOL), 0, {0}},
    {"integer", has_type, INTEGERS, 0, {0}},
    {"float", has_type, TYPE(REAL), 0, {0}},
    {"number", has_type, NUMBERS, 0, {0}},
    {"string", has_type, TYPE(STRING), 0, {0}},
    {"mapping", has_type, TYPE(DICT), 0, {0}},
    {"sequence", has_type, SEQUENCES, 0, {0}},
    {"iterable", has_type, ITERABLES, 0, {0}},
    {"true", is_bool, true, 0, {0}},
    {"false", is_bool, false, 0, {0}},
    {"even", has_parity, 0, 0, {0}},
    {"odd", has_parity, 1, 0, {0}},
    {"sameas", is_same, 0, 1, {""}},
    {"equalto", compares, OPERATOR_EQUAL, 1, {""}},
    {"eq", compares, OPERATOR_EQUAL, 1, {""}},
    {"==", compares, OPERATOR_EQUAL, 1, {""}},
    {"ne", compares, OPERATOR_UNEQUAL, 1, {""}},
    {"!=", compares, OPERATOR_UNEQUAL, 1, {""}},
    {"lt", compares, OPERATOR_LESS, 1, {""}},
    {"le", compares, OPERATOR_LESS_OR_EQUAL, 1, {""}},
    {"gt", compares, OPERATOR_GREATER, 1, {""}},
    {"ge", compares, OPERATOR_GREATER_OR_EQUAL, 1, {""}},
    {"in", compares, OPERATOR_IN, 1, {""}},
    {0},
};

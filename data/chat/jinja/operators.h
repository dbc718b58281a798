// Arithmetic and comparisons, by Python's rules. An integer that outgrows 64 bits is refused.
#pragma once

#include "data/chat/jinja/value.h"

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_CONCATENATE,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_EQUAL, // the comparisons start here
    OPERATOR_UNEQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_OR_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_OR_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
} Operator;

const char *operator_spelling(Operator operation);

// A number that it makes keeps the mark of an operand.
Value operator_apply(Task *task, Operator operation, Value left, Value right);
Value operator_negate(Task *task, Value value);
bool operator_compare(Task *task, Operator operation, Value left, Value right);

// What the dict has under the key, or NULL. As in Python, a list is refused as a key.
const Value *operator_look_up(Task *task, const Dict *dict, Value key);

// Computes an expression from what the names hold.
#pragma once

#include "data/chat/jinja/syntax.h"

// What a name holds now, and the depth of the scope that set it.
typedef struct {
    Value value;
    int depth;
} Binding;

typedef struct {
    Task *task;
    Binding *bindings; // for each slot
    const struct tm *now;
    bool is_filtering; // in the `if` of a loop
} Context;

// VALUE_ABSENT for NULL.
Value evaluate_expression(const Context *context, const Expression *node);

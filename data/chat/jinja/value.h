// The values of a template, which behave as Python's do.
//
// Only a namespace and a loop ever change, and neither may be put inside another value. So values
// are shared freely, and none can contain itself.
#pragma once

#include "data/chat/jinja/text.h"

typedef enum {
    VALUE_ABSENT, // an argument that was left out
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_HUGE, // an integer beyond 64 bits among the variables: it can only be printed
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_VIEW,      // from .items(), .keys() or .values()
    VALUE_GENERATOR, // from a filter such as select: always true, and good for one pass
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_FUNCTION,
} ValueType;

typedef struct Value Value;
typedef struct Dict Dict;

// Start from {0}. Only who built a list may push to it.
typedef struct {
    Value *items;
    int64_t count;
} List;

typedef struct {
    List list;
    int64_t index;
} Loop;

struct Value {
    ValueType type;
    // The mark of what is printed for it: a number's digits, a string's quotes, a list's brackets.
    const Json *source;
    union {
        Span name;       // of what is undefined, for messages
        int64_t integer; // a bool's too
        double real;
        Text text;
        struct {
            List list;
            bool *is_spent; // of a generator
        };
        Dict *dict; // a namespace's too
        const Loop *loop;
    };
};

// Its keys are strings, and keep their order.
struct Dict {
    Value *keys, *values;
    int64_t count, capacity;
    int32_t *slots; // a hash table of 2 * capacity entries: an index, or -1
};

static inline Value value_undefined(Span name) {
    return (Value){.type = VALUE_UNDEFINED, .name = name};
}

static inline Value value_bool(bool truth) {
    return (Value){.type = VALUE_BOOL, .integer = truth};
}

static inline Value value_integer(int64_t integer) {
    return (Value){.type = VALUE_INTEGER, .integer = integer};
}

static inline Value value_string(Text text) {
    return (Value){.type = VALUE_STRING, .text = text};
}

static inline Value value_sequence(ValueType type, List list) {
    return (Value){.type = type, .list = list};
}

static inline bool value_is_whole(Value value) {
    return value.type == VALUE_BOOL || value.type == VALUE_INTEGER;
}

static inline bool value_is_number(Value value) {
    return value.type >= VALUE_BOOL && value.type <= VALUE_HUGE;
}

static inline bool value_has_list(Value value) {
    return value.type >= VALUE_LIST && value.type <= VALUE_GENERATOR;
}

// False for an argument that is left out or none.
static inline bool value_is_given(Value value) {
    return value.type != VALUE_ABSENT && value.type != VALUE_NONE;
}

// As Python's json module reads it. Its texts are borrowed.
Value value_from_json(Task *task, const Json *json);
Value value_generator(Task *task, List list);

const char *value_type_name(Value value); // such as "a list"
// Fails with "ACTION a list is not supported", or says what is undefined.
__attribute__((noreturn)) void value_refuse(Task *task, const char *action, Value value);

// These refuse any other type. `what` names who wants it.
int64_t value_as_integer(Task *task, Value value, const char *what);
Text value_as_text(Task *task, Value value, const char *what);

bool value_is_true(Value value);
int64_t value_length(Task *task, Value value);
List value_iterate(Task *task, Value value); // what a loop over it sees

void value_push(Task *task, List *list, Value item);

Dict *value_new_dict(Task *task);
const Value *value_find(Task *task, const Dict *dict, Span key); // or NULL
void value_put(Task *task, Dict *dict, Value key, Value value);
List value_pairs(Task *task, const Dict *dict); // tuples of a key and its value

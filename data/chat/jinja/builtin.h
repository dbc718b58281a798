// The filters, tests, methods and functions that a template may call: a table of each.
#pragma once

#include "data/chat/jinja/value.h"

enum { BUILTIN_MAX_ARGUMENTS = 3 };

typedef struct Builtin Builtin;

typedef struct {
    Task *task;
    const Builtin *builtin;
    const struct tm *now;
    Value subject; // what stands before the '|', the 'is' or the '.'
    Value arguments[BUILTIN_MAX_ARGUMENTS];
} Call;

struct Builtin {
    const char *name; // NULL ends a table
    Value (*run)(const Call *call);
    int variant;                                   // tells apart those that share `run`
    int required;                                  // of the parameters
    const char *parameters[BUILTIN_MAX_ARGUMENTS]; // "" for one that cannot be given by name
};

typedef enum { BUILTIN_FILTER, BUILTIN_TEST, BUILTIN_METHOD, BUILTIN_FUNCTION } BuiltinKind;

extern const Builtin builtin_filters[], builtin_tests[], builtin_methods[], builtin_functions[];

const Builtin *builtin_find(Task *task, BuiltinKind kind, Span name); // or NULL
const Builtin *builtin_get(Task *task, BuiltinKind kind, Span name);  // or it refuses the name

// Refuses more or fewer arguments than it takes.
void builtin_check_count(Task *task, const Builtin *builtin, int count);

// The filters select, reject and the like name a test in one argument, and map names a filter.
// Returns that argument's index, or -1.
int builtin_naming_argument(BuiltinKind *kind, const Builtin *builtin);

// The methods of strings that are filters too.
Value builtin_strip(const Call *call);
Value builtin_replace(const Call *call);
Value builtin_change_case(const Call *call);
Value builtin_join(Task *task, List items, Text separator);

// Values as text: what Python's str() and json.dumps() make of them, with the marks kept.
#pragma once

#include "data/chat/jinja/value.h"

enum { PRINT_ONE_LINE = -1 }; // in place of an indent

Text print_str(Task *task, Value value);
// As transformers' tojson, which escapes neither HTML nor what is not ASCII.
Text print_json(Task *task, Value value, int64_t indent);

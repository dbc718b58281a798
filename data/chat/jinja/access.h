// a.b, a[b] and a[b:c:d]. What is not there is undefined; looking into that is an error.
#pragma once

#include "data/chat/jinja/value.h"

Value access_attribute(Task *task, Value value, Span name);
Value access_item(Task *task, Value value, Value key);
Value access_slice(Task *task, Value value, Value start, Value stop, Value step);

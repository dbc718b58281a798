// a.b, a[b] and a[b:c:d]. What is not there is undefined; looking into that is an error.
#pragma once

#include "data/chat/jinja/value.h"

Value access_attribute(Job *job, Value value, Span name);
Value access_item(Job *job, Value value, Value key);
Value access_slice(Job *job, Value value, Value start, Value stop, Value step);

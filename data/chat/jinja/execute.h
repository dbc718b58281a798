// Runs a template's statements.
#pragma once

#include "data/chat/jinja/syntax.h"

// Returns the output, which starts its own store. It fails beyond `max_bytes`.
Text execute_template(Task *task, const Syntax *syntax, const JinjaInput *input, int64_t max_bytes);

// Renders a template with the members of a JSON object as its variables, on 5 March 2024. After an
// error, the result is "cannot parse MESSAGE" or "cannot render MESSAGE".
#pragma once

#include "data/chat/jinja/jinja.h"
#include "test/support/test.h"

typedef struct {
    const char *source, *wanted;
} JinjaCase;

// The result lasts until the test ends.
const char *jinja_test_render(const char *source, const char *variables);
// Each mark is shown as <KEY:BYTES>, with the key of its source.
const char *jinja_test_show_marks(const char *source, const char *variables);

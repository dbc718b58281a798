// The subset of Jinja in which chat templates are written, as transformers runs it: with
// trim_blocks, lstrip_blocks and loop controls. Anything beyond it is refused by name and line.
//
// A template comes from a stranger. It can reach only the variables that it is given, and its
// depth, steps, memory and output are bounded.
//
// Every byte of the output remembers which of the variables' values it came from. That tells a
// message's own text from what the template put around it.
#pragma once

#include <time.h>

#include "core/io/json.h"
#include "data/tokenizer/span.h"

typedef struct Jinja Jinja;

// Returns NULL after an error. `origin` names the template in messages. Both texts are copied.
Jinja *jinja_parse(const char *source, int64_t bytes, const char *origin, Error *error);
void jinja_free(Jinja *jinja); // NULL may be freed too

// Whether it names strftime_now, so that its output may depend on the date.
bool jinja_reads_date(const Jinja *jinja);

typedef struct {
    const char *name;
    const Json *value;
} JinjaVariable;

typedef struct {
    const JinjaVariable *variables;
    int count;
    struct tm now; // what strftime_now formats
} JinjaInput;

// The bytes from `start` up to `end` of the output came from one value among the variables: from
// its text, from its key, or from what tojson made of it.
typedef struct {
    int64_t start, end;
    const Json *source;
} JinjaMark;

// Start from {0}. Rendering into it again reuses its memory.
typedef struct {
    TextBuffer text;
    JinjaMark *marks; // in order, and none is empty; a byte in none of them is the template's own
    int64_t mark_count;
    struct JinjaMemory *memory; // private
} JinjaOutput;

bool jinja_render(JinjaOutput *output, const Jinja *jinja, const JinjaInput *input, Error *error);
void jinja_output_free(JinjaOutput *output);

// A tokenizer's regular expression, matched as the `tokenizers` package matches it. It is optional:
// it needs PCRE2.
#pragma once

#include "data/tokenizer/span.h"

typedef struct Pattern Pattern;             // threads may share it
typedef struct PatternSearch PatternSearch; // one thread's way through a text

bool pattern_is_built_in(void);

// NULL after an error, which does not name the file.
Pattern *pattern_compile(const char *source, Error *error);
void pattern_free(Pattern *pattern); // it may be NULL

// Makes the search if it is NULL. It can then be started again, with the same pattern.
void pattern_search_start(PatternSearch **made, const Pattern *pattern, Span text);
// The first match at or after `at`. It is empty, and at the text's end, only if there is none.
Span pattern_search_next(PatternSearch *search, int64_t at);
void pattern_search_free(PatternSearch *search); // it may be NULL

// The stage "normalizer", which rewrites the text between added tokens. Qwen composes accents, and
// Llama 2 puts U+2581 before the text and in place of each space.
#pragma once

#include "data/tokenizer/span.h"
#include "data/tokenizer/stage_json.h"

typedef struct {
    enum { NORMALIZE_NFC, NORMALIZE_PREPEND, NORMALIZE_REPLACE } kind;
    StepCharacter from, to; // the latter is also what is prepended
} NormalizeStep;

typedef struct {
    NormalizeStep steps[STAGE_MAX_STEPS];
    int count;
} Normalizer;

bool normalizer_read(Normalizer *normalizer, const Json *root, Error *error);
bool normalizer_equal(const Normalizer *a, const Normalizer *b);

// One thread's working memory, where the results lie until the next call. Start from {0}.
typedef struct {
    TextBuffer buffers[2];
} NormalizeWork;

void normalize_work_free(NormalizeWork *work);

Span normalize(NormalizeWork *work, const Normalizer *normalizer, Span text, TextStart start);

// Narrows the sides of a place to the characters that decide what stands next to it once the text
// is normalized. False if the sides cannot be normalized apart, or more text is needed to tell.
bool normalize_narrow(Sides *sides, const Normalizer *normalizer);
// After that: texts that end and start as the normalized sides do.
Sides normalize_sides(NormalizeWork *work, const Normalizer *normalizer, Sides sides);

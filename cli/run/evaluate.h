// The mean loss over a stretch of text, read in windows that do not overlap. Images get a
// window each, which begins where the image does.
#pragma once

#include "cli/machine/engine.h"
#include "data/rows.h"

typedef struct {
    double loss;
    int64_t tokens; // that were predicted
} Evaluation;

// Fails unless there is a token to predict.
bool evaluate_check(const Split *split, Error *error);

// With `most_batches` 0, or enough of them, every token but the first is predicted. Otherwise the
// windows are spread evenly over the split, and are the same each time. The ranks take the batches
// in turn, and all get the result, or the error if one cannot read.
bool evaluate(Evaluation *result, const Engine *engine, const Split *split, int64_t most_batches,
              Error *error);

// Whether the weights give every rank a finite loss on the batch that its engine holds.
bool evaluate_is_finite(const Engine *engine);

// What validation has said of a run so far. Every checkpoint holds it, and every rank has the same.
#pragma once

#include "core/io/json.h"

typedef struct {
    int64_t step; // 0 if there is none, or for the loss before the first step
    double loss;  // NaN if there is none
} Score;

typedef struct {
    Score best, last;
    int64_t since_best;    // validations
    int64_t basis;         // a checksum of the tokens that were scored: other losses do not compare
    double initial_loss;   // of the weights from --init
    bool initial_compares; // it has the same basis
} Scores;

enum { BASIS_UNKNOWN = -1 };

Scores scores_none(void);

// Records a validation after a step. Only one that `was_due` uses up patience.
void scores_add(Scores *scores, Score score, bool was_due);

// Whether the last loss lies further above the best than noise usually takes it.
bool scores_have_turned_upward(const Scores *scores);

// As members of the open object.
void scores_write(JsonWriter *writer, const Scores *scores);
bool scores_read(Scores *scores, const Json *object, Error *error);

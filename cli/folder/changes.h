// What differs between a run as it is resumed and as it was saved.
#pragma once

#include "cli/folder/input_checksums.h"
#include "cli/run/run.h"
#include "cli/run/start.h"

typedef struct {
    bool may_spoil; // the rate, the rule or the data: a mistake there ruins the weights
    bool repeats;   // the steps that were logged after the checkpoint will come out the same
} Changes;

// Warns of inputs that have changed, and of validation on text that has been trained on.
Changes changes_find(const Run *run, const Start *start, const InputChecksums *inputs);

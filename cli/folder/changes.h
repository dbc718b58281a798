// What differs between a run as it is resumed and as it was saved.
#pragma once

#include "cli/folder/input_checksums.h"
#include "cli/run/run.h"
#include "cli/run/start.h"

typedef struct {
    bool may_spoil; // the rate, the rule or the data: a mistake there ruins the weights
    bool repeats;   // the steps that were logged after the checkpoint will come out the same
    bool replaces_validation; // with text that has nothing to do with the former
} Changes;

// Whether the run's data has no file of the checkpoint's, neither by path nor by contents.
bool changes_replace_data(const Run *run, const Json *trainer);

// Warns of inputs that have changed, and of validation on text that has been trained on.
Changes changes_find(const Run *run, const Start *start, const InputChecksums *inputs);

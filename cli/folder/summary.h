// summary.json: how far a run has got, its last losses, its speed and its peak memory. It is for
// people, for their scripts and for `train compare`.
#pragma once

#include "cli/run/run.h"

bool summary_save(const Run *run, Error *error);

// What a comparison reads of it. A number that is not known is NaN.
typedef struct {
    double val_loss, tokens_per_second;
    bool has_diverged, saves;
} Summary;

// False unless there is one, of a run that has diverged or has got through step `step`.
bool summary_read(Summary *summary, const char *folder, int64_t step);

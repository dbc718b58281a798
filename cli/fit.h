// Whether a run fits in memory, and what would if it does not.
#pragma once

#include "cli/machine.h"
#include "model/activations.h"

// A bound on footprint_scarce_bytes.
typedef struct {
    DeviceTraits device;
    Keep keep;
    int64_t bytes;
} Budget;

// The largest batch within the budget, up to `most`; 0 if not even one row fits.
int64_t fit_largest_batch(const Settings *settings, Budget budget, int64_t most);

// Fails, with the sizes and with flags that would fit, if the GPU has too little memory free.
bool fit_check(const Settings *settings, Keep keep, const Machine *machine, Error *error);

// Whether a run fits in memory, and what would if it does not.
#pragma once

#include "cli/limits.h"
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

// Fails, with the sizes and with flags that would fit, if the GPU or the host has too little
// memory left. Warns if the run fits only with swap.
bool fit_check(const Settings *settings, Keep keep, const Machine *machine, Error *error);
bool fit_check_within(const Settings *settings, Keep keep, const Backend *device,
                      const MemoryLimits *limits, Error *error);

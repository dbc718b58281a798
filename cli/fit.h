// Whether a run fits in memory, and what would if it does not.
#pragma once

#include "cli/machine.h"
#include "model/activations.h"

// Fails, with the sizes and with flags that would fit, if the GPU has too little memory free.
bool fit_check(const Settings *settings, Keep keep, const Machine *machine, Error *error);

// The first release gave four presets other encodings of the moments than they have now. A run
// that was saved then goes on with those, even if its command line repeats --optimizer.
#pragma once

#include "cli/flags/settings.h"
#include "core/io/json.h"

// Whether `saved` is such a run of the preset in `settings`. A moment that was given is left out
// of the question, since it is not the preset's.
bool former_preset_is_saved(const Settings *settings, const Json *saved);

// Gives the preset's former encodings to the moments that were not given.
void former_preset_take(Settings *settings);

// Says so, and names the flags that would convert the run.
void former_preset_announce(const Settings *settings);

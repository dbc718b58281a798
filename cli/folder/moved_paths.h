// A run's saved paths are absolute, so they go wrong when it is moved with its data. A path such as
// /old/books/a.txt is then looked for by its endings, from the whole down to a.txt, in the run's
// folder and in each above it. What is found must match the checkpoint's fingerprints.
#pragma once

#include "cli/flags/settings.h"
#include "core/io/json.h"

// Corrects the saved paths that lead nowhere. If `may_have_moved`, a copy that came along with the
// run is also preferred to an original that stayed. `trainer` is zeroed if there is no checkpoint.
void moved_paths_follow(Settings *settings, const Json *trainer, bool may_have_moved);

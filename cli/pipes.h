// Data from stdin or a pipe can be read only once, so it is copied to a file, which takes its place
// in the settings. A failure ends the program.
#pragma once

#include "cli/settings.h"

bool pipes_are_named(const Settings *settings);

// Into a run's folder, so that the run can be resumed. The first rank copies, for all.
void pipes_keep(Settings *settings, const char *folder);

// Into a folder that is removed when the program ends.
void pipes_keep_for_now(Settings *settings);

// The other ranks learn where the first has put its copies. `advice` is for one that cannot see
// them.
void pipes_share(Settings *settings, const char *advice);

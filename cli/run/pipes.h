// Data from stdin or a pipe can be read only once, so it is copied to a file, which takes its place
// in the settings. The first rank copies, for all. A failure ends the program.
#pragma once

#include "cli/flags/settings.h"

bool pipes_are_named(const DataSettings *data);

// Copies into a run's folder, provisionally, so that the run can be resumed. A run that branches
// from the folder `trunk`, which is otherwise NULL, gets its own copies of those in there.
void pipes_keep(DataSettings *data, const char *folder, const char *trunk);

// Copies into a folder that is removed when the program ends.
void pipes_keep_temporarily(DataSettings *data);

// Takes the copies' folder out of a message, so that it says "stdin". Returns its argument.
char *pipes_shorten_names(char *message);

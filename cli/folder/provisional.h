// A command that is refused changes nothing on disk. Yet piped data and state on disk need their
// folders before all has been checked, so what is made here is provisional: it is removed at exit,
// unless provisional_keep has been called.
#pragma once

#include "core/error.h"

// Makes the folder and any missing parents.
bool provisional_folder(const char *path, Error *error);

// Makes the first free runs/NNN, and gives its path, to free().
bool provisional_numbered_folder(char **path, Error *error);

// For a file or a folder that the caller makes.
void provisional_add(const char *path);

void provisional_keep(void);

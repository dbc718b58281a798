// Copies of files and folders, a piece at a time, so that their size takes no memory.
#pragma once

#include "core/error.h"

// Makes `to` the first `bytes` of `from`, or all of a shorter one. As atomic as file_replace.
bool copy_file(const char *to, const char *from, int64_t bytes, Error *error);

// Copies all that the folder `from` holds into the folder `to`, following links.
bool copy_folder(const char *to, const char *from, Error *error);

// Whether both files can be read, and hold the same bytes.
bool copy_is_exact(const char *path, const char *other_path);

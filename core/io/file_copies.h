// Small files held in memory, to be written into other folders after their own may be gone.
#pragma once

#include "core/error.h"

#define FILE_COPIES_MAX_BYTES (128 * MIB) // in all
enum { FILE_COPIES_MAX_COUNT = 256 };

typedef struct {
    char *name; // within the folder; it may have a subfolder before it
    char *contents;
    int64_t bytes;
} FileCopy;

// Start from {0}.
typedef struct {
    FileCopy *items;
    int count;
    int64_t bytes;
} FileCopies;

// Links are followed. A failure leaves the copies as they were.
bool file_copies_add(FileCopies *copies, const char *folder, const char *name, Error *error);

// Syncs the files and any subfolder, but not `folder` itself.
bool file_copies_write(const FileCopies *copies, const char *folder, Error *error);
void file_copies_free(FileCopies *copies);

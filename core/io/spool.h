// Bytes that are written once, in order, and then read from anywhere. A few stay in memory. More go
// to a file that has no name, and so is gone when the process ends.
#pragma once

#include "core/io/file.h"

// The first `bytes_in_file` are in the file, which is made only when the memory first fills up.
typedef struct {
    char *folder, *name;
    File file;
    char *memory; // [capacity], or NULL once everything is in the file
    int64_t capacity, bytes_in_file, bytes_in_memory;
} Spool;

Spool spool_create(const char *folder, int64_t memory_bytes);
void spool_close(Spool *spool); // a zeroed one may be closed too

bool spool_append(Spool *spool, const void *data, int64_t bytes, Error *error);
bool spool_finish(Spool *spool, Error *error); // after the last append, and before the first read
bool spool_read(void *out, const Spool *spool, int64_t offset, int64_t bytes, Error *error);

static inline int64_t spool_bytes(const Spool *spool) {
    return spool->bytes_in_file + spool->bytes_in_memory;
}

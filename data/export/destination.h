// Where an export goes. It is written in the folder OUT.partial and then renamed to OUT, so that it
// appears whole or not at all. What a killed export left there is removed by the next.
#pragma once

#include "core/error.h"

// Creates `path`, a file or a folder, and syncs all that it wrote.
typedef bool ExportWriter(const char *path, const void *contents, Error *error);

// Fails if `bytes` will not fit on the disk, or if another export is writing to `out`. It replaces
// a file or an empty folder, so the caller checks what is there.
bool destination_publish(const char *out, int64_t bytes, ExportWriter *write, const void *contents,
                         Error *error);

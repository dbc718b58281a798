#include "data/export/destination.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/heap.h"
#include "core/io/file.h"

// Nothing else in OUT.partial is ever removed, since a folder of that name may be the user's.
#define INCOMPLETE_NAME "incomplete-export"

static bool check_room(const char *out, const char *folder, int64_t bytes, Error *error) {
    int64_t free_bytes = folder_free_bytes(folder);
    return bytes <= free_bytes ||
           error_set(error,
                     "too little disk: %s needs %.1f MiB, and %.1f MiB are free; choose another "
                     "disk with --out, or a smaller --dtype",
                     out, (double)bytes / (double)MIB, (double)free_bytes / (double)MIB);
}

bool destination_publish(const char *out, int64_t bytes, ExportWriter *write, const void *contents,
                         Error *error) {
    char *partial = heap_format("%s" FILE_PARTIAL_SUFFIX, out);
    char *path = path_join(partial, INCOMPLETE_NAME);
    File lock = {0};
    bool ok = folder_create(partial, error);
    if (ok && !folder_lock(&lock, partial)) {
        ok = error_set(error, "%s: another export is writing it; wait, or choose another --out",
                       out);
    } else {
        ok = ok && file_remove(path, error) && check_room(out, partial, bytes, error) &&
             write(path, contents, error) && file_rename(path, out, error);
        Error ignored;
        file_remove(path, &ignored);
        rmdir(partial);
    }
    file_close(&lock);
    free(path);
    free(partial);
    return ok;
}

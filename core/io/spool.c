#include "core/io/spool.h"

#include <stdlib.h>
#include <string.h>

#include "core/heap.h"

Spool spool_create(const char *folder, int64_t memory_bytes) {
    return (Spool){.folder = heap_format("%s", folder),
                   .name = heap_format("a temporary file in %s", folder),
                   .memory = heap_resize(NULL, memory_bytes, 1),
                   .capacity = memory_bytes};
}

void spool_close(Spool *spool) {
    file_close(&spool->file);
    free(spool->folder);
    free(spool->name);
    free(spool->memory);
    *spool = (Spool){0};
}

static bool flush(Spool *spool, Error *error) {
    bool ok =
        (spool->file.path || file_open_nameless(&spool->file, spool->folder, spool->name, error)) &&
        file_write(&spool->file, spool->memory, spool->bytes_in_memory, error);
    if (!ok)
        return error_set(error,
                         "%s; it holds the data's tokens, so make room there, or choose another "
                         "folder with --out, or with TMPDIR if no run is written",
                         error->message);
    spool->bytes_in_file += spool->bytes_in_memory;
    spool->bytes_in_memory = 0;
    return true;
}

bool spool_append(Spool *spool, const void *data, int64_t bytes, Error *error) {
    for (int64_t done = 0; done < bytes;) {
        if (spool->bytes_in_memory == spool->capacity && !flush(spool, error)) return false;
        int64_t piece = smaller(bytes - done, spool->capacity - spool->bytes_in_memory);
        memcpy(spool->memory + spool->bytes_in_memory, (const char *)data + done, (size_t)piece);
        spool->bytes_in_memory += piece;
        done += piece;
    }
    return true;
}

bool spool_finish(Spool *spool, Error *error) {
    if (!spool->file.path) return true;
    bool ok = flush(spool, error);
    free(spool->memory);
    spool->memory = NULL;
    return ok;
}

bool spool_read(void *out, const Spool *spool, int64_t offset, int64_t bytes, Error *error) {
    if (!spool->memory) return file_read_at(out, &spool->file, offset, bytes, error);
    memcpy(out, spool->memory + offset, (size_t)bytes);
    return true;
}

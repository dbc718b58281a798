#include "core/io/file_copies.h"

#include <stdlib.h>
#include <string.h>

#include "core/io/file.h"
#include "core/list.h"

bool file_copies_add(FileCopies *copies, const char *folder, const char *name, Error *error) {
    if (copies->count == FILE_COPIES_MAX_COUNT)
        return error_set(error, "%s/%s: comes after %d other files to keep, which is the limit",
                         folder, name, FILE_COPIES_MAX_COUNT);
    FileCopy copy = {0};
    char *path = path_join(folder, name);
    int64_t room = FILE_COPIES_MAX_BYTES - copies->bytes;
    bool ok = file_read_all(&copy.contents, &copy.bytes, path, room, error);
    free(path);
    if (!ok) return false;
    copy.name = heap_format("%s", name);
    copies->items = list_grow(copies->items, copies->count, sizeof copy);
    copies->items[copies->count++] = copy;
    copies->bytes += copy.bytes;
    return true;
}

static bool write_copy(const FileCopy *copy, const char *folder, Error *error) {
    char *path = path_join(folder, copy->name);
    char *parent = heap_format("%.*s", (int)(strrchr(path, '/') - path), path);
    bool is_nested = strchr(copy->name, '/') != NULL;
    File file = {0};
    bool ok = (!is_nested || folder_create(parent, error)) &&
              file_open(&file, path, FILE_CREATE, error) &&
              file_write(&file, copy->contents, copy->bytes, error) && file_sync(&file, error) &&
              (!is_nested || folder_sync(parent, error));
    file_close(&file);
    free(parent);
    free(path);
    return ok;
}

bool file_copies_write(const FileCopies *copies, const char *folder, Error *error) {
    for (int i = 0; i < copies->count; i++)
        if (!write_copy(&copies->items[i], folder, error)) return false;
    return true;
}

void file_copies_free(FileCopies *copies) {
    for (int i = 0; i < copies->count; i++) {
        free(copies->items[i].name);
        free(copies->items[i].contents);
    }
    free(copies->items);
    *copies = (FileCopies){0};
}

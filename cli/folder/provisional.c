#include "cli/folder/provisional.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/flags/flag_value.h"
#include "core/heap.h"
#include "core/io/file.h"
#include "data/checkpoint/run_files.h"

static TextList made; // parents first

void provisional_keep(void) {
    text_list_free(&made);
}

// A folder that is not empty stays: someone else has put something there.
static void remove_all(void) {
    for (int i = made.count - 1; i >= 0; i--) remove(made.items[i]);
    provisional_keep();
}

void provisional_add(const char *path) {
    static bool is_registered;
    if (!is_registered) is_registered = atexit(remove_all) == 0;
    text_list_add(&made, path);
}

bool provisional_folder(const char *path, Error *error) {
    if (!file_is_missing(path)) return folder_create(path, error);
    char *parent = path_parent(path);
    bool ok = strcmp(parent, path) == 0 || provisional_folder(parent, error);
    free(parent);
    if (ok && file_is_missing(path) && !file_is_link(path)) provisional_add(path);
    return ok && folder_create(path, error);
}

// Making the folder is the claim on it, so two runs that start together get different ones.
bool provisional_numbered_folder(char **path, Error *error) {
    for (int number = 1; provisional_folder(RUNS_FOLDER, error); number++) {
        *path = heap_format(RUNS_FOLDER "/%03d", number);
        if (mkdir(*path, 0777) == 0) {
            provisional_add(*path);
            return folder_sync(RUNS_FOLDER, error);
        }
        if (errno != EEXIST)
            return error_set(error, "cannot create %s: %s; choose a folder with --out", *path,
                             strerror(errno));
        free(*path);
        *path = NULL;
    }
    return false;
}

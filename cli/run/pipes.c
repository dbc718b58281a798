#include "cli/run/pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/folder/provisional.h"
#include "cli/machine/job.h"
#include "core/heap.h"
#include "core/io/copy.h"
#include "core/io/file.h"
#include "data/checkpoint/run_files.h"

#define BUFFER_BYTES MIB

static char first_copy[sizeof(Error)]; // its path, with which the others' paths begin

static bool is_stdin(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
}

static bool is_pipe(const char *path) {
    struct stat status;
    return path && (is_stdin(path) || (stat(path, &status) == 0 && S_ISFIFO(status.st_mode)));
}

static bool has_pipe(const TextList *paths) {
    for (int i = 0; i < paths->count; i++)
        if (is_pipe(paths->items[i])) return true;
    return false;
}

bool pipes_are_named(const DataSettings *data) {
    return has_pipe(&data->paths) || has_pipe(&data->val_paths);
}

static bool copy_to_end(const File *out, int in, const char *name, Error *error) {
    char *buffer = heap_allocate(BUFFER_BYTES, 1);
    int64_t total = 0;
    bool ok = true;
    for (ssize_t bytes; ok && (bytes = read(in, buffer, BUFFER_BYTES)) != 0;) {
        if (bytes < 0 && errno == EINTR) continue;
        ok = bytes > 0 ? file_write(out, buffer, bytes, error)
                       : error_set(error, "cannot read %s: %s", name, strerror(errno));
        total += bytes;
    }
    free(buffer);
    return ok && (total > 0 || error_set(error, "%s is empty: nothing came through it", name));
}

static bool copy_pipe(const char *to, const char *from, Error *error) {
    const char *name = is_stdin(from) ? "stdin" : from;
    int in = is_stdin(from) ? dup(STDIN_FILENO) : open(from, O_RDONLY | O_CLOEXEC);
    if (in < 0) return error_set(error, "cannot open %s: %s", name, strerror(errno));
    if (isatty(in)) notice("reading the text from the terminal; end it with Ctrl-D");
    File out = {0};
    bool ok = file_open(&out, to, FILE_CREATE, error) && copy_to_end(&out, in, name, error) &&
              file_sync(&out, error);
    file_close(&out);
    close(in);
    return ok;
}

// The first of STEM, STEM-2... that is free, or holds the same bytes already. An earlier copy is
// never replaced, since a checkpoint may have been trained on it.
static char *choose_name(const char *stem, const char *contents) {
    char *name = heap_format("%s", stem);
    for (int number = 2; file_exists(name) && !copy_is_exact(name, contents); number++) {
        free(name);
        name = heap_format("%s-%d", stem, number);
    }
    return name;
}

// The copy gets its real name only once it is complete.
static void keep(char **path, const char *stem) {
    char *partial = heap_format("%s" FILE_PARTIAL_SUFFIX, stem);
    Error error;
    provisional_add(partial);
    if (!copy_pipe(partial, *path, &error)) fail("%s", error.message);
    free(*path);
    *path = choose_name(stem, partial);
    bool is_new = !file_exists(*path);
    if (is_new) provisional_add(*path);
    if (is_new ? !file_rename(partial, *path, &error) : !file_remove(partial, &error))
        fail("%s", error.message);
    free(partial);
}

static bool is_copy_in(const char *path, const char *folder) {
    const char *slash = strrchr(path, '/');
    if (!folder || !slash || strncmp(slash + 1, PIPE_COPY_PREFIX, strlen(PIPE_COPY_PREFIX)) != 0)
        return false;
    char *parent = path_parent(path);
    bool is_inside = file_is_same(parent, folder);
    free(parent);
    return is_inside;
}

static void keep_list(TextList *paths, const char *folder, const char *name, const char *trunk) {
    char *stem = path_join(folder, name);
    for (int i = 0; i < paths->count; i++) {
        if (!is_pipe(paths->items[i]) && !is_copy_in(paths->items[i], trunk)) continue;
        keep(&paths->items[i], stem);
        snprintf(first_copy, sizeof first_copy, "%.*s" PIPE_COPY_PREFIX,
                 (int)(strlen(stem) - strlen(name)), stem);
    }
    free(stem);
}

static void keep_all(DataSettings *data, const char *folder, const char *trunk) {
    keep_list(&data->paths, folder, PIPE_COPY_PREFIX, trunk);
    keep_list(&data->val_paths, folder, PIPE_COPY_PREFIX "-validation", trunk);
}

char *pipes_shorten_names(char *message) {
    if (!first_copy[0]) return message;
    size_t folder_bytes = strlen(first_copy) - strlen(PIPE_COPY_PREFIX);
    for (char *found = message; (found = strstr(found, first_copy)); found++)
        memmove(found, found + folder_bytes, strlen(found + folder_bytes) + 1);
    return message;
}

static void share_path(char **path, const char *advice) {
    bool was_pipe = is_pipe(*path);
    job_broadcast_text(path);
    if (was_pipe && !file_exists(*path))
        fail("rank %d cannot see %s, where the first rank has copied a pipe; %s", ranks().number,
             *path, advice);
}

// The other ranks learn where the first has put its copies. One that cannot see them gets `advice`.
static void share_paths(DataSettings *data, const char *advice) {
    for (int i = 0; i < data->paths.count; i++) share_path(&data->paths.items[i], advice);
    for (int i = 0; i < data->val_paths.count; i++) share_path(&data->val_paths.items[i], advice);
}

void pipes_keep(DataSettings *data, const char *folder, const char *trunk) {
    if (ranks_is_first()) keep_all(data, folder, trunk);
    share_paths(data, "give --out a folder that all ranks share");
}

void pipes_keep_temporarily(DataSettings *data) {
    if (ranks_is_first() && pipes_are_named(data)) {
        const char *parent = folder_for_temporaries();
        char *folder = path_join(parent, "adamant-XXXXXX");
        if (!mkdtemp(folder))
            fail("cannot copy stdin into %s: %s; set TMPDIR to a folder with room", parent,
                 strerror(errno));
        provisional_add(folder);
        keep_all(data, folder, NULL);
        free(folder);
    }
    share_paths(data, "set TMPDIR to a folder that all ranks share");
}

// A clone made without Git LFS has, in place of each large file, a few lines that start with
// "version https://git-lfs.github.com/spec/v1". No file of a model starts with that word.
#pragma once

#include <string.h>

#include "core/error.h"

// For data, which may start with any word. `bytes` is all of the file, or at least 1 KiB of it.
static inline bool git_lfs_is_pointer(const void *start, int64_t bytes) {
    static const char line[] = "version https://git-lfs.github.com/spec/";
    return bytes < KIB && bytes > (int64_t)strlen(line) && memcmp(start, line, strlen(line)) == 0;
}

// Fails if the file that starts with these bytes is such a pointer. Eight of them are enough.
static inline bool git_lfs_check(const void *start, int64_t bytes, const char *path, Error *error) {
    static const char word[] = "version ";
    if (bytes < (int64_t)strlen(word) || memcmp(start, word, strlen(word)) != 0) return true;
    return error_set(error, "%s: is a Git LFS pointer, not the file itself; run `git lfs pull`",
                     path);
}

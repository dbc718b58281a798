// The files that one path stands for: itself, those under a folder, or those that a glob matches.
#pragma once

#include "core/error.h"
#include "data/own_output.h"

enum { INPUTS_MAX_FILES = 1 << 20, INPUTS_MAX_FOLDER_DEPTH = 32 };

// Files that are passed over for one reason. Start from {0}.
typedef struct {
    char *first;
    int64_t count;
} LeftOut;

void left_out_add(LeftOut *left_out, const char *path);
// Names them in a notice, unless there are none or `reason` is NULL, and frees them.
void left_out_report(LeftOut *left_out, const char *reason);

// "a.txt" or "a.txt and 2 more", to free().
char *inputs_name_several(const char *first, int64_t count);

// Always returns false.
bool inputs_refuse_too_many(const char *path, Error *error);

typedef struct {
    const char *path;
    bool is_group; // a folder or a glob
    char **found;  // sorted
    int64_t count;
    LeftOut own; // this program's output
} Search;

// Hidden files and this program's output are passed over, unless the path spells them out. Free the
// search whatever the outcome. `out` is as in OwnOutput.
bool inputs_search(Search *search, const char *path, const char *out, Error *error);
void inputs_search_free(Search *search);

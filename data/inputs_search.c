#include "data/inputs_search.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/list.h"

typedef struct {
    Search *search;
    OwnOutput own;
    Error *error;
} Walk;

char *inputs_name_several(const char *first, int64_t count) {
    return count == 1 ? heap_format("%s", first)
                      : heap_format("%s and %" PRId64 " more", first, count - 1);
}

void left_out_add(LeftOut *left_out, const char *path) {
    if (left_out->count++ == 0) left_out->first = heap_format("%s", path);
}

void left_out_report(LeftOut *left_out, const char *reason) {
    if (left_out->count > 0 && reason) {
        char *name = inputs_name_several(left_out->first, left_out->count);
        notice("leaving out %s: %s", name, reason);
        free(name);
    }
    free(left_out->first);
    *left_out = (LeftOut){0};
}

bool inputs_refuse_too_many(const char *path, Error *error) {
    return error_set(error, "%s: brings the files above the limit of %d; join some of them", path,
                     INPUTS_MAX_FILES);
}

static bool add_file(Search *search, const char *path, Error *error) {
    if (search->count == INPUTS_MAX_FILES) return inputs_refuse_too_many(search->path, error);
    search->found = list_grow(search->found, search->count, sizeof(char *));
    search->found[search->count++] = heap_format("%s", path);
    return true;
}

// Windows and macOS hide the last three without a dot.
static bool is_hidden(const char *name) {
    return name[0] == '.' || strcasecmp(name, "Thumbs.db") == 0 ||
           strcasecmp(name, "desktop.ini") == 0 || strcmp(name, "__MACOSX") == 0;
}

static bool add_matches(Walk *walk, const char *path, const char *pattern, int depth);

// At depth 0 no wildcard has been passed, so the user has spelled the entry out.
static bool add_entry(Walk *walk, const char *folder, const char *name, const char *rest,
                      int depth) {
    char *path = path_join(folder, name);
    bool ok = true;
    if (depth == 0 || !own_output_is_entry(&walk->own, folder, name))
        ok = add_matches(walk, path, rest, depth);
    else if (!*rest || file_is_folder(path))
        left_out_add(&walk->search->own, path);
    free(path);
    return ok;
}

// Goes on with `rest` in each entry of the folder that the glob `part` matches.
static bool add_entries(Walk *walk, const char *folder, const char *part, const char *rest,
                        int depth) {
    if (depth == INPUTS_MAX_FOLDER_DEPTH)
        return error_set(walk->error,
                         "%s: folders go deeper than the limit of %d; remove any link that loops "
                         "back to a folder above it in %s",
                         walk->search->path, INPUTS_MAX_FOLDER_DEPTH, folder);
    Listing listing;
    bool ok = folder_list(&listing, *folder ? folder : ".", walk->error);
    for (int64_t i = 0; ok && i < listing.count; i++) {
        const char *name = listing.names[i];
        if ((is_hidden(name) && part[0] != '.') || fnmatch(part, name, 0) != 0) continue;
        ok = add_entry(walk, folder, name, rest, depth + 1);
    }
    listing_free(&listing);
    return ok;
}

// Adds what `pattern` matches under `path`, a name at a time. With no pattern left, adds `path`.
static bool add_matches(Walk *walk, const char *path, const char *pattern, int depth) {
    bool is_folder = !*path || file_is_folder(path);
    if (!is_folder) return *pattern || add_file(walk->search, path, walk->error);
    pattern += strspn(pattern, "/");
    if (!*pattern) return add_entries(walk, path, "*", "", depth);

    char *part = heap_format("%.*s", (int)strcspn(pattern, "/"), pattern);
    const char *rest = pattern + strlen(part);
    bool ok = true;
    if (file_exists_in(path, part))
        ok = add_entry(walk, path, part, rest, depth);
    else if (strcmp(part, "**") == 0 && *rest) // no folder, or one folder and ** again
        ok = add_matches(walk, path, rest, depth) && add_entries(walk, path, "*", pattern, depth);
    else
        ok = add_entries(walk, path, part, rest, depth);
    free(part);
    return ok;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

// A glob with ** may reach a file both by its name and through its folder.
static void sort_without_repeats(Search *search) {
    qsort(search->found, (size_t)search->count, sizeof(char *), compare_paths);
    int64_t kept = 1;
    for (int64_t i = 1; i < search->count; i++) {
        if (strcmp(search->found[i], search->found[kept - 1]) == 0)
            free(search->found[i]);
        else
            search->found[kept++] = search->found[i];
    }
    search->count = kept;
}

bool inputs_search(Search *search, const char *path, const char *out, Error *error) {
    bool is_glob = !file_exists(path) && strpbrk(path, "*?[");
    *search = (Search){.path = path, .is_group = is_glob || file_is_folder(path)};
    if (!search->is_group) return add_file(search, path, error);
    Walk walk = {search, {.out = out}, error};
    const char *root = path[0] == '/' ? "/" : "";
    bool ok = add_matches(&walk, is_glob ? root : path, is_glob ? path : "", 0);
    own_output_free(&walk.own);
    if (ok && search->count > 0) sort_without_repeats(search);
    return ok && (search->count + search->own.count > 0 ||
                  error_set(error, "%s: %s", path,
                            is_glob ? "no file matches this pattern"
                                    : "the folder has no files, hidden ones aside"));
}

void inputs_search_free(Search *search) {
    for (int64_t i = 0; i < search->count; i++) free(search->found[i]);
    free(search->found);
    left_out_report(&search->own, NULL);
    *search = (Search){0};
}

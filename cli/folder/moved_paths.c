#include "cli/folder/moved_paths.h"

#include <stdlib.h>

#include "cli/flags/flags.h"
#include "cli/machine/job.h"
#include "core/heap.h"
#include "core/io/crc32.h"

typedef struct {
    char *run; // with no links in it
    const Json *trainer;
    bool may_have_moved;
    bool has_told;
} Lookup;

// What the fingerprints say of the files under a candidate. The stronger evidence comes later.
typedef enum { EVIDENCE_NONE, EVIDENCE_NAMES, EVIDENCE_CONTENTS, EVIDENCE_AGAINST } Evidence;

static Evidence judge_file(const char *path, const Json *item) {
    // An item that covers several files names only the first.
    if (json_find(item, "files")) return file_exists(path) ? EVIDENCE_NAMES : EVIDENCE_AGAINST;
    File file = {0};
    Error ignored;
    int64_t bytes, saved_crc;
    uint32_t crc;
    bool matches = json_get_integer(&bytes, item, "bytes", 0, INT64_MAX, &ignored) &&
                   json_get_integer(&saved_crc, item, "crc32", 0, UINT32_MAX, &ignored) &&
                   !file_is_folder(path) && file_open(&file, path, FILE_READ, &ignored) &&
                   file.bytes == bytes && crc32_of_file(&crc, &file, &ignored) && crc == saved_crc;
    file_close(&file);
    return matches ? EVIDENCE_CONTENTS : EVIDENCE_AGAINST;
}

static Evidence judge(const char *candidate, const char *old, const Json *fingerprint) {
    Evidence evidence = EVIDENCE_NONE;
    size_t length = strlen(old);
    for (int64_t i = 0; fingerprint && i < fingerprint->count && evidence < EVIDENCE_AGAINST; i++) {
        const Json *saved = json_find(&fingerprint->items[i], "path");
        if (!saved || !saved->text || strncmp(saved->text, old, length) != 0 ||
            (saved->text[length] != '\0' && saved->text[length] != '/'))
            continue;
        char *path = heap_format("%s%s", candidate, saved->text + length);
        evidence = (Evidence)larger(evidence, judge_file(path, &fingerprint->items[i]));
        free(path);
    }
    return evidence;
}

// The nearest folder, from the run's own upwards, that has `ending` with enough evidence for it.
// If the `original` is still there, the search ends below the first folder that holds it.
static char *find_ending(const Lookup *lookup, const char *old, const char *ending,
                         const Json *fingerprint, Evidence least, const char *original) {
    for (const char *end = strchr(lookup->run, '\0'); end > lookup->run;
         end = memrchr(lookup->run, '/', (size_t)(end - lookup->run))) {
        int length = (int)(end - lookup->run);
        if (original && strncmp(original, lookup->run, length) == 0 &&
            (original[length] == '/' || original[length] == '\0'))
            break;
        char *candidate = heap_format("%.*s%s", length, lookup->run, ending);
        if (file_exists(candidate) && !file_is_same(candidate, old)) {
            Evidence evidence = judge(candidate, old, fingerprint);
            if (evidence >= least && evidence != EVIDENCE_AGAINST) return candidate;
        }
        free(candidate);
    }
    return NULL;
}

// The longest ending first. The empty one stands for a folder of data that holds the run.
static char *find_moved(const Lookup *lookup, const char *old, const Json *fingerprint) {
    if (file_exists(old) && !(lookup->may_have_moved && fingerprint)) return NULL;
    char *original = realpath(old, NULL), *found = NULL;
    for (const char *ending = old; ending && !found;
         ending = *ending ? strchrnul(ending + 1, '/') : NULL) {
        Evidence least = original ? EVIDENCE_CONTENTS : *ending ? EVIDENCE_NONE : EVIDENCE_NAMES;
        found = find_ending(lookup, old, ending, fingerprint, least, original);
    }
    free(original);
    return found;
}

// The part of a path that names one file or folder: not a glob's pattern, nor a closing "/.".
static size_t literal_length(const char *path) {
    size_t length = file_exists(path) ? strlen(path) : strcspn(path, "*?[");
    while (path[length] && length > 0 && path[length] != '/') length--;
    while (length > 1 && (path[length - 1] == '/' || strncmp(path + length - 2, "/.", 2) == 0))
        length--;
    return length;
}

static void follow(Lookup *lookup, char **path, const Json *fingerprint) {
    char *old = heap_format("%.*s", (int)literal_length(*path), *path);
    char *found = old[0] == '/' ? find_moved(lookup, old, fingerprint) : NULL;
    if (found) {
        if (!lookup->has_told) notice("the run has moved: reading %s in place of %s", found, old);
        lookup->has_told = true;
        char *whole = heap_format("%s%s", found, *path + strlen(old));
        free(*path);
        *path = whole;
    }
    free(found);
    free(old);
}

// The first rank looks, for all.
static void follow_flag(Lookup *lookup, Settings *settings, void *field, const char *key) {
    const Flag *flag = flag_of_field(settings, field);
    if (flag_origin(settings, flag) != ORIGIN_SAVED) return;
    TextList paths = flag_is_repeatable(flag) ? *(TextList *)field : (TextList){field, 1};
    const Json *fingerprint = key ? json_find(lookup->trainer, key) : NULL;
    for (int i = 0; i < paths.count; i++) {
        if (lookup->run) follow(lookup, &paths.items[i], fingerprint);
        job_broadcast_text(&paths.items[i]);
    }
}

void moved_paths_follow(Settings *settings, const Json *trainer, bool may_have_moved) {
    Lookup lookup = {ranks_is_first() ? realpath(settings->resume, NULL) : NULL, trainer,
                     may_have_moved, false};
    follow_flag(&lookup, settings, &settings->data.paths, "data");
    follow_flag(&lookup, settings, &settings->data.val_paths, "val_data");
    follow_flag(&lookup, settings, (void *)&settings->disk_dir, NULL);
    if (trainer->type != JSON_OBJECT) { // a checkpoint has its own weights and tokenizer
        follow_flag(&lookup, settings, (void *)&settings->init, NULL);
        follow_flag(&lookup, settings, (void *)&settings->data.tokenizer, NULL);
    }
    free(lookup.run);
}

#include "cli/folder/changes.h"

#include <stdlib.h>

#include "cli/flags/settings_json.h"
#include "data/checkpoint/run_files.h"

static bool steers_update(const Flag *flag) {
    return flag->group == GROUP_SCHEDULE || flag->group == GROUP_RULE || flag->group == GROUP_MODEL;
}

static bool changes_losses(const Flag *flag) {
    return flag->group != GROUP_OUTPUT && flag->group != GROUP_PLACEMENT;
}

static bool has_changed(const Corpus *corpus, const Json *fingerprint, const char *what) {
    Error error;
    if (!fingerprint || corpus->tokens == 0 ||
        corpus_matches_fingerprint(corpus, fingerprint, &error))
        return false;
    warning("%s; going on with the %s as it is now", error.message, what);
    return true;
}

// ---- Fingerprints, which are arrays of files ----

static Json fingerprint_of(const Corpus *corpus) {
    JsonWriter writer = {0};
    corpus_write_fingerprint(&writer, NULL, corpus);
    Json files = {0};
    Error error;
    if (!json_parse(&files, writer.text, writer.bytes, "", &error)) fail("%s", error.message);
    json_writer_free(&writer);
    return files;
}

static bool is_same_member(const Json *item, const Json *other, const char *key) {
    const Json *value = json_find(item, key);
    return value && value->text && json_is(json_find(other, key), value->text);
}

// The number of the last file with the same contents, or if `by_path` the same path; or -1.
static int64_t find_file(const Json *files, const Json *file, bool by_path) {
    int64_t i = files ? files->count - 1 : -1;
    while (i >= 0 && !(by_path && is_same_member(file, &files->items[i], "path")) &&
           !(is_same_member(file, &files->items[i], "crc32") &&
             is_same_member(file, &files->items[i], "bytes")))
        i--;
    return i;
}

static double total_bytes(const Json *files) {
    double total = 0, bytes;
    Error ignored;
    for (int64_t i = 0; i < files->count; i++)
        if (json_get_double(&bytes, &files->items[i], "bytes", &ignored)) total += bytes;
    return total;
}

static bool has_none_of(const Corpus *corpus, const Json *former) {
    Json files = fingerprint_of(corpus);
    bool has_none = true;
    for (int64_t i = 0; has_none && i < files.count; i++)
        has_none = find_file(former, &files.items[i], true) < 0;
    json_free(&files);
    return has_none;
}

bool changes_replace_data(const Run *run, const Json *trainer) {
    return has_none_of(&run->text.corpus, json_find(trainer, "data"));
}

// ---- Validation on what has been trained on ----

static void warn_of_trained_files(const Json *validation, const Json *trained) {
    for (const Json *file = validation->items; file < validation->items + validation->count; file++)
        if (find_file(trained, file, false) >= 0)
            warning("%s: the run has had this among its training data, so its validation loss may "
                    "be too low",
                    json_find(file, "path")->text);
}

// The tail is clean if it ends in a new file, or lies within the former tail.
static void warn_of_trained_tail(double fraction, const Json *data, const Json *trainer) {
    const Json *saved = json_find(trainer, "settings"), *trained = json_find(trainer, "data");
    const Json *paths = json_find(saved, "val_data");
    double former = 0;
    Error ignored;
    if (!paths || paths->type == JSON_NULL)
        json_get_double(&former, saved, "val_fraction", &ignored);
    int64_t last = find_file(trained, &data->items[data->count - 1], false);
    if (fraction > 0 && last >= 0 &&
        (last < trained->count - 1 || fraction * total_bytes(data) > former * total_bytes(trained)))
        warning("--val-fraction %g holds out text that the run has had to train on, so its "
                "validation loss may be too low",
                fraction);
}

// ---- All together ----

static void compare_with_checkpoint(Changes *changes, const Run *run, const Json *trainer) {
    const TrainingText *text = &run->text;
    const Json *data = json_find(trainer, "data"), *val_data = json_find(trainer, "val_data");
    const Json *saved = json_find(trainer, "settings");
    Error difference;
    changes->may_spoil = has_changed(&text->corpus, data, "text") ||
                         !settings_agree(run->settings, saved, steers_update, &difference);
    bool has_other_files = has_changed(&text->validation_corpus, val_data, "validation text");
    bool has_files = run->settings->data.val_paths.count > 0;
    Json validated = fingerprint_of(has_files ? &text->validation_corpus : &text->corpus);
    if (has_files) {
        const Json *paths = json_find(saved, "val_data");
        warn_of_trained_files(&validated, data);
        changes->replaces_validation = has_other_files
                                           ? has_none_of(&text->validation_corpus, val_data)
                                           : !paths || paths->type == JSON_NULL;
    } else {
        warn_of_trained_tail(run->settings->data.val_fraction, &validated, trainer);
        changes->replaces_validation = val_data || changes_replace_data(run, trainer);
    }
    json_free(&validated);
}

Changes changes_find(const Run *run, const Start *start, const InputChecksums *inputs) {
    const Json *saved = &start->saved_settings;
    InputChecksums former = input_checksums_read(saved);
    const char *changed = input_checksums_compare(inputs, &former);
    bool has_checkpoint = start->checkpoint.found;
    if (changed && !has_checkpoint)
        warning("what %s names has changed since the run began; going on with it as it is now",
                changed);
    Error difference;
    // A run that has lost its checkpoints has kept the link to them.
    char *link = run->place.trunk ? path_join(run->place.trunk, LATEST_LINK) : NULL;
    bool has_lost_them = !has_checkpoint && link && file_is_link(link);
    free(link);
    Changes changes = {
        .repeats = former.of[INPUT_DATA] != CHECKSUM_UNKNOWN && !changed && !has_lost_them &&
                   settings_agree(run->settings, saved, changes_losses, &difference)};
    if (has_checkpoint) compare_with_checkpoint(&changes, run, &start->checkpoint.trainer);
    if (has_checkpoint && !changes.may_spoil && corpus_is_chats(&run->text.corpus) &&
        former.of[INPUT_DATA] != CHECKSUM_UNKNOWN &&
        former.of[INPUT_DATA] != inputs->of[INPUT_DATA]) {
        warning("the chats give other tokens than before, or others are scored; going on so");
        changes.may_spoil = true;
    }
    return changes;
}

#include "cli/folder/changes.h"

#include <stdlib.h>

#include "cli/flags/settings_json.h"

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

static bool is_same_member(const Json *item, const Json *other, const char *key) {
    const Json *value = json_find(item, key);
    return value && value->text && json_is(json_find(other, key), value->text);
}

// `trained` is the fingerprint of the data so far.
static void warn_of_trained_files(const Corpus *validation, const Json *trained) {
    JsonWriter writer = {0};
    corpus_write_fingerprint(&writer, NULL, validation);
    Json files = {0};
    Error error;
    if (!json_parse(&files, writer.text, writer.bytes, "", &error)) fail("%s", error.message);
    for (const Json *file = files.items; file < files.items + files.count; file++)
        for (int64_t i = 0; trained && i < trained->count; i++)
            if (is_same_member(file, &trained->items[i], "crc32") &&
                is_same_member(file, &trained->items[i], "bytes"))
                warning("%s: the run has had this among its training data, so its validation loss "
                        "may be too low",
                        json_find(file, "path")->text);
    json_free(&files);
    json_writer_free(&writer);
}

static void warn_of_trained_tail(double fraction, const Json *saved) {
    const Json *paths = json_find(saved, "val_data");
    double former = 0;
    Error ignored;
    if (!paths || paths->type == JSON_NULL)
        json_get_double(&former, saved, "val_fraction", &ignored);
    if (fraction > former)
        warning("--val-fraction %g holds out text that the run has had to train on, so its "
                "validation loss may be too low",
                fraction);
}

static bool compare_with_checkpoint(const Run *run, const Json *trainer) {
    const TrainingText *text = &run->text;
    const Json *saved = json_find(trainer, "settings"), *data = json_find(trainer, "data");
    bool has_other_data = has_changed(&text->corpus, data, "text");
    has_changed(&text->validation_corpus, json_find(trainer, "val_data"), "validation text");
    if (run->settings->data.val_paths.count > 0)
        warn_of_trained_files(&text->validation_corpus, data);
    else if (!has_other_data)
        warn_of_trained_tail(run->settings->data.val_fraction, saved);
    Error difference;
    return has_other_data || !settings_agree(run->settings, saved, steers_update, &difference);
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
    return (Changes){
        .may_spoil = has_checkpoint && compare_with_checkpoint(run, &start->checkpoint.trainer),
        .repeats = former.of[INPUT_DATA] != CHECKSUM_UNKNOWN && !changed && !has_lost_them &&
                   settings_agree(run->settings, saved, changes_losses, &difference)};
}

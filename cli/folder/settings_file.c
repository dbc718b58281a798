#include "cli/folder/settings_file.h"

#include <stdlib.h>

#include "cli/flags/former_presets.h"
#include "cli/flags/settings_json.h"
#include "cli/folder/moved_paths.h"
#include "cli/machine/job.h"
#include "core/io/file.h"
#include "data/checkpoint/run_files.h"

#define FOLDER_KEY "folder"

bool settings_file_save(const char *folder, const Settings *settings, const InputChecksums *inputs,
                        Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    settings_write_members(&writer, settings);
    char *absolute = path_absolute(folder);
    json_write_string(&writer, FOLDER_KEY, absolute);
    free(absolute);
    input_checksums_write(&writer, inputs);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, SETTINGS_FILE, error);
}

// Several ranks refuse --release-grads, which changes no result, so a saved one gives way.
static void forget_release_on_ranks(Settings *settings) {
    bool *releases = &settings->optimizer.release_grads;
    bool has_ranks = ranks().count > 1 || settings->optimizer.ranks > 1; // or a plan for them
    if (!has_ranks || !*releases || settings_given(settings, releases)) return;
    *releases = false;
    notice("going on without --release-grads, which several ranks cannot use");
}

// The first rank reads it for all, so that equal command lines give equal settings.
static void read_file(Json *file, const char *folder, bool has_copy) {
    char *path = path_join(folder, SETTINGS_FILE);
    char *text = NULL;
    int64_t bytes = 0;
    Error error;
    if (ranks_is_first() && !json_read_text(&text, &bytes, path, &error)) fail("%s", error.message);
    job_broadcast_bytes(&text, &bytes);
    if (!json_parse(file, text, bytes, path, &error))
        fail("%s%s", error.message,
             has_copy ? "; mend it, or remove it to use the checkpoint's settings" : "");
    free(text);
    free(path);
}

void settings_file_inherit(Settings *settings, Json *file, const Checkpoint *checkpoint,
                           const RunPlace *place) {
    const char *run = place && place->trunk ? place->trunk : settings->resume;
    bool has_file = job_broadcast_bool(file_exists_in(run, SETTINGS_FILE) || !checkpoint->found);
    bool takes_copy = !has_file || (place && place->names_checkpoint);
    if (has_file) read_file(file, run, checkpoint->found);
    const Json *saved = file;
    Error error;
    if (takes_copy && !json_get(&saved, &checkpoint->trainer, "settings", JSON_OBJECT, &error))
        fail("%s", error.message);
    bool is_usage;
    if (!settings_inherit(settings, &is_usage, saved, &error)) {
        if (is_usage) fail_usage("%s", error.message);
        fail("%s", error.message);
    }
    if (former_preset_is_saved(settings, saved)) {
        former_preset_take(settings);
        if (settings->command != COMMAND_COMPARE) former_preset_announce(settings);
    }
    forget_release_on_ranks(settings);
    // A comparison's runs all read alike, also those that it has yet to start.
    const Json *fingerprint = json_find(&checkpoint->trainer, "data");
    settings->data.keeps_former_reading = settings->command != COMMAND_COMPARE && fingerprint &&
                                          corpus_fingerprint_is_former(fingerprint);
    const Json *folder = json_find(saved, FOLDER_KEY);
    bool may_have_moved =
        takes_copy || (folder && folder->text && !file_is_same(folder->text, run));
    moved_paths_follow(settings, &checkpoint->trainer, may_have_moved);
}

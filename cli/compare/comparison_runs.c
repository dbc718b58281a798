#include "cli/compare/comparison_runs.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/flags/flag_value.h"
#include "cli/flags/former_presets.h"
#include "cli/folder/summary.h"
#include "core/heap.h"
#include "core/io/file.h"
#include "data/checkpoint/run_files.h"
#include "optim/presets.h"

static void set_flag(Settings *settings, const char *name, const char *value) {
    Error error;
    if (!flag_set(settings, flag_find(name), value, ORIGIN_GIVEN, &error))
        fail_usage("%s", error.message);
}

char *comparison_run_folder(const Settings *shared, int preset, int64_t seed) {
    char name[64];
    snprintf(name, sizeof name, "%s-seed%" PRId64, presets[preset].name, seed);
    return path_join(shared->out, name);
}

bool comparison_run_is_named(int *preset, int64_t *seed, const char *name) {
    const char *suffix = strstr(name, "-seed");
    if (!suffix) return false;
    char *preset_name = heap_format("%.*s", (int)(suffix - name), name);
    const Preset *found = preset_find(preset_name);
    free(preset_name);
    const char *digits = suffix + strlen("-seed");
    if (!found || !digits[0] || digits[strspn(digits, "0123456789")] != '\0') return false;
    *preset = (int)(found - presets);
    *seed = strtoll(digits, NULL, 10);
    return true;
}

static bool has_begun(const Settings *shared, int preset, int64_t seed) {
    if (!shared->out) return false;
    char *folder = comparison_run_folder(shared, preset, seed);
    bool has_settings = file_exists_in(folder, SETTINGS_FILE);
    free(folder);
    return has_settings;
}

// A folder or a file that cannot be read is left for comparison_check to report.
static bool holds_former_preset(const Settings *shared, int preset) {
    Listing listing;
    Error ignored;
    if (!shared->out || !folder_list(&listing, shared->out, &ignored)) return false;
    Settings settings = *shared;
    settings.preset = preset;
    bool is_former = false;
    for (int64_t i = 0; i < listing.count && !is_former; i++) {
        int other;
        int64_t seed;
        if (!comparison_run_is_named(&other, &seed, listing.names[i]) || other != preset) continue;
        char *folder = path_join(shared->out, listing.names[i]);
        Json saved = {0};
        is_former = json_load_in(&saved, folder, SETTINGS_FILE, &ignored) &&
                    former_preset_is_saved(&settings, &saved);
        json_free(&saved);
        free(folder);
    }
    listing_free(&listing);
    return is_former;
}

RunHistory comparison_run_history(const Settings *shared, int preset, int64_t seed) {
    return (RunHistory){has_begun(shared, preset, seed), holds_former_preset(shared, preset)};
}

Settings comparison_run_settings(const Settings *shared, int preset, int64_t seed,
                                 RunHistory history) {
    Settings settings = settings_copy(shared);
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, seed);
    set_flag(&settings, "seed", number);
    set_flag(&settings, "optimizer", presets[preset].name);
    if (history.is_former) former_preset_take(&settings);
    if (!settings_given(shared, &shared->sample_every)) set_flag(&settings, "sample-every", "0");
    if (!shared->out) return settings;

    char *folder = comparison_run_folder(shared, preset, seed);
    flag_clear(&settings, flag_find("out"));
    set_flag(&settings, history.has_begun ? "resume" : "out", folder);
    free(folder);
    return settings;
}

// The summary is written first, so a run may have been stopped between it and the checkpoint, or
// before the link to that. A run with no checkpoint at all may have had them removed on purpose.
static bool save_was_cut_off(const char *folder, int64_t step) {
    char *newest = step_folders_find_newest(folder);
    Json trainer = {0};
    Error ignored;
    int64_t linked = 0;
    if (json_load_in(&trainer, folder, LATEST_TRAINER_FILE, &ignored))
        json_get_integer(&linked, &trainer, "step", 0, INT64_MAX, &ignored);
    bool is_behind = linked < step && (newest || step_folders_has_partial(folder, step));
    json_free(&trainer);
    free(newest);
    return is_behind;
}

bool comparison_run_is_done(const char *folder, int64_t step) {
    Summary summary;
    return summary_read(&summary, folder, step) &&
           (summary.has_diverged || !summary.saves || !save_was_cut_off(folder, step));
}

RunResult comparison_run_result(const char *folder, int64_t step) {
    Summary summary;
    if (!summary_read(&summary, folder, step))
        fail("%s has no " SUMMARY_FILE " of step %" PRId64
             ", which the table needs; make sure that "
             "it can be written, and repeat the command",
             folder, step);
    return (RunResult){summary.val_loss, summary.tokens_per_second};
}

// Everything that could stop a comparison halfway or make it unfair, found before it starts.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/compare/comparison_runs.h"
#include "cli/flags/command_line.h"
#include "cli/flags/flags.h"
#include "cli/flags/resolve.h"
#include "cli/flags/settings_json.h"
#include "cli/machine/fit.h"
#include "cli/run/pipes.h"
#include "cli/run/run_files.h"
#include "cli/run/run_folder.h"
#include "cli/run/start.h"
#include "core/heap.h"
#include "optim/presets.h"

// What all the runs start from.
typedef struct {
    const Settings *shared;
    Start start;
    Tokenizer tokenizer;
    TrainingText text;
} Common;

static Settings resolved_settings(const Common *common, int preset, int64_t seed) {
    RunHistory history = comparison_run_history(common->shared, preset, seed);
    Settings settings = comparison_run_settings(common->shared, preset, seed, history);
    char *resume = settings.resume;
    settings.resume = NULL; // what these flags alone ask for, to compare with what was saved
    Error error;
    if (!start_resolve(&settings, &common->start, &common->tokenizer, &error))
        fail_usage("with the preset %s: %s", presets[preset].name, error.message);
    settings.resume = resume;
    return settings;
}

static void check_presets(Comparison *comparison, Common *common, Machine *machine) {
    const Settings *shared = common->shared;
    for (int i = 0; i < comparison->row_count; i++) {
        ComparisonRow *row = &comparison->rows[i];
        int preset = shared->compared.values[i];
        Settings settings = resolved_settings(common, preset, shared->seed + shared->seeds - 1);
        Error error;
        if (i == 0 && !text_open(&common->text, &settings, &common->tokenizer, &error))
            fail("%s", pipes_shorten_names(error.message));
        row->name = presets[preset].name;
        if (!fit_choose_gpu(&settings, MODE_TRAIN, machine, &error))
            fail("with the preset %s: %s", row->name, error.message);
        Footprint plan = engine_plan(&settings, MODE_TRAIN, machine->device->traits);
        row->device_bytes_per_parameter = footprint_bytes_per_parameter(&plan);
        settings_free(&settings);
    }
}

// Settings as this release saves them, with every key and in one order.
static Json as_saved(const Settings *settings) {
    JsonWriter writer = {0};
    settings_write(&writer, NULL, settings);
    Json saved;
    Error error;
    if (!json_parse(&saved, writer.text, writer.bytes, "the settings", &error))
        fail("%s", error.message);
    json_writer_free(&writer);
    return saved;
}

// A run's settings.json, with the defaults for the keys that it lacks.
static Json load_saved(const char *folder, int64_t tokenizer_vocab) {
    char program[] = "train";
    Settings settings;
    Json file;
    bool is_usage;
    Error error;
    if (!settings_parse(&settings, 1, (char *[]){program, NULL}, &error) ||
        !json_load_in(&file, folder, SETTINGS_FILE, &error) ||
        !settings_inherit(&settings, &is_usage, &file, &error))
        fail("%s; remove %s to train it again", error.message, folder);
    if (!settings_resolve(&settings, NULL, tokenizer_vocab, &error))
        fail("%s has a wrong setting: %s", file.origin, error.message);
    Json saved = as_saved(&settings);
    json_free(&file);
    settings_free(&settings);
    return saved;
}

// The flag that a key stands for, or NULL if runs that differ in it may still be compared.
static const Flag *flag_that_counts(const char *key) {
    char *name = heap_format("%s", key);
    for (char *c = strchr(name, '_'); c; c = strchr(c, '_')) *c = '-';
    const Flag *flag = flag_find(name);
    free(name);
    if (flag == flag_find("eval-batches")) return flag; // chooses the text that is scored
    if (!flag || flag->group == GROUP_OUTPUT || flag == flag_find("disk-dir")) return NULL;
    return flag == flag_find("model") ? NULL : flag; // the numbers of its shape count instead
}

// A new string.
static char *value_text(const Json *value) {
    if (value->type != JSON_NULL && value->text) return heap_format("%s", value->text);
    char *text = heap_format("%s", value->count ? value->items[0].text : "none");
    for (int64_t i = 1; i < value->count; i++) {
        char *longer = heap_format("%s, %s", text, value->items[i].text);
        free(text);
        text = longer;
    }
    return text;
}

static void check_same_settings(const char *folder, const Json *saved, const Json *wanted) {
    for (const Json *value = wanted->items; value < wanted->items + wanted->count; value++) {
        const Flag *flag = flag_that_counts(value->key);
        if (!flag) continue;
        char *ours = value_text(value);
        char *theirs = value_text(json_find(saved, value->key));
        if (strcmp(ours, theirs) != 0)
            fail("--%s is %s here, but %s in the run %s; give the same settings to go on, or "
                 "choose another folder with --out",
                 flag->name, ours, theirs, folder);
        free(ours);
        free(theirs);
    }
}

// The data's fingerprint is saved only in a checkpoint.
static void check_same_text(const char *folder, const Corpus *corpus) {
    Json trainer = {0};
    const Json *fingerprint;
    Error error;
    if (json_load_in(&trainer, folder, LATEST_TRAINER_FILE, &error) &&
        json_get(&fingerprint, &trainer, "data", JSON_ARRAY, &error) &&
        !corpus_matches_fingerprint(corpus, fingerprint, &error))
        fail("--data: %s; %s read other text, so choose another folder with --out", error.message,
             folder);
    json_free(&trainer);
}

// The ranks multiply the rows in a step. A summary without their number is that of one process.
static void check_same_ranks(const char *folder) {
    Json summary;
    Error absent;
    if (!json_load_in(&summary, folder, SUMMARY_FILE, &absent)) return;
    int64_t count;
    if (!json_get_integer(&count, &summary, "ranks", 1, INT32_MAX, &absent)) count = 1;
    if (count != ranks().count)
        fail("the number of ranks is %d here, but %" PRId64 " in the run %s; start as many to go "
             "on, or choose another folder with --out",
             ranks().count, count, folder);
    json_free(&summary);
}

static void check_earlier_run(const Common *common, int preset, int64_t seed) {
    Settings settings = resolved_settings(common, preset, seed);
    if (settings.resume) {
        Json saved = load_saved(settings.resume, common->tokenizer.vocab);
        Json wanted = as_saved(&settings);
        check_same_settings(settings.resume, &saved, &wanted);
        check_same_ranks(settings.resume);
        check_same_text(settings.resume, &common->text.corpus);
        json_free(&saved);
        json_free(&wanted);
    }
    run_folder_check(&settings);
    settings_free(&settings);
}

// Every run in the folder counts, named this time or not: any of them may be compared later.
static void check_earlier_runs(const Common *common) {
    const char *out = common->shared->out;
    if (file_exists_in(out, SETTINGS_FILE) || file_exists_in(out, METRICS_FILE))
        fail("--out %s holds a single run, not a comparison; choose another folder", out);
    Listing listing;
    Error error;
    if (!folder_list(&listing, out, &error)) fail("%s", error.message);
    for (int64_t i = 0; i < listing.count; i++) {
        int preset;
        int64_t seed;
        if (comparison_run_is_named(&preset, &seed, listing.names[i]))
            check_earlier_run(common, preset, seed);
    }
    listing_free(&listing);
}

void comparison_check(Comparison *comparison, const Settings *shared) {
    if (shared->data.val_paths.count == 0 && shared->data.val_fraction == 0)
        fail_usage("--val-fraction 0 turns off the validation that compare judges by; give a "
                   "fraction above 0, or --val-data");
    if (shared->json && shared->sample_every)
        fail_usage("--sample-every would print samples into the output of --json; leave out one");
    Common common = {.shared = shared};
    start_open(&common.start, &common.tokenizer, shared);
    Machine machine = machine_open(&shared->machine);
    check_presets(comparison, &common, &machine);
    if (ranks_is_first() && shared->out && file_exists(shared->out)) check_earlier_runs(&common);
    Error error;
    const ModelFolder *model = start_model(&common.start);
    if (model && !source_check_finite(&model->weights, &error)) fail("%s", error.message);
    if (shared->disk_dir && !folder_create(shared->disk_dir, &error)) fail("%s", error.message);
    machine_announce(&machine);
    machine_close(&machine);
    text_close(&common.text);
    start_close(&common.start);
    tokenizer_free(&common.tokenizer);
}

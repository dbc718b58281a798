#include "cli/run_folder.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "cli/job.h"
#include "cli/plot.h"
#include "cli/settings_json.h"
#include "core/heap.h"

#define RUNS_FOLDER "runs"
#define SETTINGS_FILE "settings.json"
#define BRANCH_MARK "branch" FILE_ASIDE_SUFFIX
#define METRICS_FILE "metrics.jsonl"

static bool holds_run(const char *folder) {
    return file_exists_in(folder, SETTINGS_FILE) || file_exists_in(folder, METRICS_FILE) ||
           file_exists_in(folder, "latest");
}

// Whether a resumed run moves to a folder of its own.
static bool branches_off(const Settings *settings) {
    if (!settings->resume || !settings->out) return false;
    struct stat from;
    struct stat to;
    return stat(settings->resume, &from) != 0 || stat(settings->out, &to) != 0 ||
           from.st_dev != to.st_dev || from.st_ino != to.st_ino;
}

// Such a folder has nothing of its own yet, and the same command may start it again.
static bool holds_half_a_branch(const char *folder) {
    return file_exists_in(folder, BRANCH_MARK) && !file_exists_in(folder, SETTINGS_FILE);
}

void run_folder_check(const Settings *settings) {
    const char *resume = settings->resume;
    if (resume && !file_exists(resume)) fail("--resume %s: there is no such folder", resume);
    if (resume && file_exists_in(resume, "trainer.json"))
        fail("--resume %s: this is one checkpoint; give the run's folder that holds it, or use "
             "--init to start a new run from its weights",
             resume);
    if (resume && !holds_run(resume))
        fail("--resume %s: this is not a run's folder, as it has no " SETTINGS_FILE, resume);
    if (settings->out && file_exists_in(settings->out, "compare.json"))
        fail("--out %s holds a comparison; choose another folder", settings->out);
    if (settings->out && holds_run(settings->out) &&
        (!resume || (branches_off(settings) && !holds_half_a_branch(settings->out))))
        fail("--out %s already holds a run; go on with --resume %s, or choose another folder",
             settings->out, settings->out);
}

// Every checkpoint has a copy of the settings, which serves if settings.json is gone.
void run_folder_inherit_settings(Settings *settings) {
    bool has_own = file_exists_in(settings->resume, SETTINGS_FILE);
    char *path = path_join(settings->resume, has_own ? SETTINGS_FILE : "latest/trainer.json");
    Json root;
    const Json *saved = &root;
    Error error;
    if (!json_load(&root, path, &error) ||
        (!has_own && !json_get(&saved, &root, "settings", JSON_OBJECT, &error)))
        fail("%s", error.message);
    bool is_usage;
    if (!settings_inherit(settings, &is_usage, saved, &error)) {
        if (is_usage) fail_usage("%s", error.message);
        fail("%s", error.message);
    }
    json_free(&root);
    free(path);
}

static void write_settings(JsonWriter *writer, const char *key, const Settings *settings) {
    json_begin_object(writer, key);
    settings_write(writer, settings);
    json_end_object(writer);
}

static void write_trainer_members(JsonWriter *writer, const void *context) {
    const Run *run = context;
    json_write_integer(writer, "rows", run->rows);
    json_write_integer(writer, "updates", optimizer_updates(run->engine.optimizer));
    LossScale scale = optimizer_loss_scale(run->engine.optimizer);
    json_write_double(writer, "loss_scale", (double)scale.value);
    if (loss_scale_is_needed(run->settings->optimizer.variant))
        json_write_integer(writer, "clean_steps", scale.clean_steps);
    json_begin_array(writer, "frozen");
    const Gpt *gpt = &run->engine.gpt;
    for (int i = 0; i < gpt->tensor_count; i++)
        if (gpt->tensors[i].frozen) json_write_string(writer, NULL, gpt->tensors[i].name);
    json_end_array(writer);
    write_settings(writer, "settings", run->settings);
    corpus_write_fingerprint(writer, "data", &run->text.corpus);
}

// A run that had no fp16 saved no clean steps, and its scale of 1 is no guide for one that has.
static bool restore_loss_scale(Optimizer *optimizer, const Json *trainer, Error *error) {
    if (!json_find(trainer, "clean_steps")) return true;
    double value;
    int64_t clean_steps;
    int exponent;
    if (!json_get_double(&value, trainer, "loss_scale", error) ||
        !json_get_integer(&clean_steps, trainer, "clean_steps", 0, LOSS_SCALE_PATIENCE, error))
        return false;
    if (!(value >= 1 && value <= (double)LOSS_SCALE_MOST) || frexp(value, &exponent) != 0.5)
        return error_set(error, "%s: \"loss_scale\" is %g, not a power of two from 1 to 2^100",
                         trainer->origin, value);
    optimizer_restore_loss_scale(optimizer, (LossScale){(float)value, clean_steps});
    return true;
}

// A frozen tensor has no moments, and those of the others were gathered over the same steps.
static void check_frozen(const Gpt *gpt, const Json *frozen) {
    for (const Tensor *tensor = gpt->tensors; tensor < gpt->tensors + gpt->tensor_count; tensor++) {
        bool was_frozen = false;
        for (int64_t i = 0; frozen && i < frozen->count; i++)
            was_frozen |= frozen->items[i].text && strcmp(frozen->items[i].text, tensor->name) == 0;
        if (was_frozen != tensor->frozen)
            fail_usage("--freeze: the run %s %s, and a resumed run cannot change that; leave out "
                       "--freeze, or start a new run with --init",
                       was_frozen ? "froze" : "trained", tensor->name);
    }
}

bool run_folder_restore(Run *run, const Checkpoint *checkpoint, Error *error) {
    const Json *trainer = &checkpoint->trainer;
    const Json *fingerprint;
    int64_t updates;
    if (!json_get_integer(&run->rows, trainer, "rows", 0, INT64_MAX / 2, error) ||
        !json_get_integer(&updates, trainer, "updates", 0, checkpoint->step, error) ||
        !json_get(&fingerprint, trainer, "data", JSON_ARRAY, error))
        return false;
    check_frozen(&run->engine.gpt, json_find(trainer, "frozen"));
    if (!restore_loss_scale(run->engine.optimizer, trainer, error)) return false;
    if (!corpus_matches_fingerprint(&run->text.corpus, fingerprint, error))
        warning("%s; going on with the text as it is now", error->message);
    return optimizer_load_state(run->engine.optimizer, &checkpoint->optimizer, updates, error);
}

// A folder that cannot be written is no reason to fail a run that is done.
void run_folder_tidy_finished(const Settings *settings, const Checkpoint *checkpoint) {
    if (branches_off(settings) || !file_is_writable_folder(settings->resume)) return;
    Error error;
    if (!checkpoint_tidy(settings->resume, checkpoint, settings->keep, &error))
        fail("%s", error.message);
}

// Making the folder is the claim on it, so two runs that start together get different ones.
bool run_folder_claim(char **folder, Error *error) {
    if (!folder_create(RUNS_FOLDER, error)) return false;
    for (int number = 1;; number++) {
        *folder = heap_format(RUNS_FOLDER "/%03d", number);
        if (mkdir(*folder, 0777) == 0) return folder_sync(RUNS_FOLDER, error);
        if (errno != EEXIST)
            return error_set(error, "cannot create %s: %s; choose a folder with --out", *folder,
                             strerror(errno));
        free(*folder);
    }
}

// A run that branches off keeps the curve that led to it.
static bool copy_metrics(const char *path, const char *old_folder, Error *error) {
    char *old_path = path_join(old_folder, METRICS_FILE);
    char *text = NULL;
    int64_t bytes;
    bool ok = !file_exists(old_path) || (file_read_all(&text, &bytes, old_path, 4 * GIB, error) &&
                                         file_replace(path, text, bytes, error));
    free(text);
    free(old_path);
    return ok;
}

static bool save_json(JsonWriter *writer, const Run *run, const char *name, Error *error) {
    char *path = path_join(run->folder, name);
    bool ok = json_save_and_free(writer, path, error);
    free(path);
    return ok;
}

static bool save_checkpoint(Run *run, Error *error) {
    if (run->settings->no_save || run->has_diverged) return true;
    CheckpointContents contents = {.step = run->step,
                                   .shape = run->settings->shape,
                                   .dropout = run->settings->dropout,
                                   .tokenizer = &run->tokenizer,
                                   .weights = optimizer_weights(run->engine.optimizer),
                                   .optimizer = optimizer_state(run->engine.optimizer),
                                   .write_members = write_trainer_members,
                                   .context = run};
    return checkpoint_save(run->folder, &contents, run->settings->keep, error);
}

static bool create_and_lock(Run *run, Error *error) {
    const char *named = run->settings->out ? run->settings->out : run->settings->resume;
    if (named) run->folder = heap_format("%s", named);
    if (named ? !folder_create(named, error) : !run_folder_claim(&run->folder, error)) return false;
    if (!folder_lock(&run->lock, run->folder))
        return error_set(error,
                         "%s is in use by another process; stop that one, or choose another "
                         "folder with --out",
                         run->folder);
    if (!run->lock.path)
        return error_set(error, "%s: cannot lock it: %s", run->folder, strerror(errno));
    run_folder_check(run->settings); // again: another may have come and gone since
    return true;
}

bool run_folder_create(Run *run, Error *error) {
    if (run->folder) return true;
    if (ranks_is_first() && !create_and_lock(run, error)) return false;
    job_share_text(&run->folder);
    return true;
}

// The first rank does the writing, and the others send it their shares of what it reads.
static bool write_with_ranks(bool (*write)(Run *run, Error *error), Run *run, Error *error) {
    if (!ranks_is_first()) {
        optimizer_serve(run->engine.optimizer);
        return true;
    }
    if (!write(run, error)) return false;
    optimizer_dismiss(run->engine.optimizer);
    return true;
}

static bool mark_half_a_branch(const char *path, Error *error) {
    File mark;
    bool ok = file_open(&mark, path, FILE_CREATE, error);
    file_close(&mark);
    return ok;
}

// A branch gets its settings last: with them and no checkpoint, --resume would start from step 0.
static bool write_beginning(Run *run, Error *error) {
    const Settings *settings = run->settings;
    bool is_branch = branches_off(settings) && run->step > 0;
    JsonWriter writer = {.indented = true};
    write_settings(&writer, NULL, settings);
    char *mark_path = path_join(run->folder, BRANCH_MARK);
    char *metrics_path = path_join(run->folder, METRICS_FILE);
    bool ok = (!is_branch || (mark_half_a_branch(mark_path, error) &&
                              copy_metrics(metrics_path, settings->resume, error) &&
                              save_checkpoint(run, error))) &&
              save_json(&writer, run, SETTINGS_FILE, error) && file_remove(mark_path, error) &&
              metrics_open(&run->metrics, metrics_path, run->step, error);
    json_writer_free(&writer);
    free(metrics_path);
    free(mark_path);
    return ok;
}

bool run_folder_open(Run *run, Error *error) {
    return run_folder_create(run, error) && write_with_ranks(write_beginning, run, error);
}

static bool save_summary(const Run *run, Error *error) {
    Footprint footprint = engine_footprint(&run->engine);
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    json_write_integer(&writer, "step", run->step);
    json_write_bool(&writer, "finished",
                    run->step == run->settings->schedule.steps && !run->has_diverged);
    json_write_bool(&writer, "diverged", run->has_diverged);
    json_write_double(&writer, "loss", run->loss);
    json_write_double(&writer, "val_loss", run->val_loss);
    json_write_double(&writer, "tokens_per_second", 1e3 * run->tokens_trained / run->training_ms);
    json_write_integer(&writer, "parameters", footprint.parameters);
    json_write_integer(&writer, "peak_device_bytes", footprint_total(&footprint, PLACE_DEVICE));
    json_write_integer(&writer, "peak_host_bytes", footprint_total(&footprint, PLACE_HOST));
    json_write_integer(&writer, "peak_resident_bytes", usage.ru_maxrss * KIB);
    json_write_string(&writer, "device", run->engine.machine.device->name);
    json_write_integer(&writer, "ranks", ranks().count);
    write_settings(&writer, "settings", run->settings);
    json_end_object(&writer);
    return save_json(&writer, run, "summary.json", error);
}

static bool save_plot(const Run *run, Error *error) {
    RunCurves curves;
    if (!metrics_read(&curves, run->metrics.path, error)) return false;
    curves.name = run->folder;
    char *path = path_join(run->folder, "loss.svg");
    bool ok = plot_write_losses(path, &curves, 1, error);
    free(path);
    metrics_free_curves(&curves);
    return ok;
}

// The checkpoint comes last: a run whose last one exists has nothing left to write.
static bool write_results(Run *run, Error *error) {
    return metrics_sync(&run->metrics, error) && save_summary(run, error) &&
           save_plot(run, error) && save_checkpoint(run, error);
}

bool run_folder_save(Run *run, Error *error) {
    return write_with_ranks(write_results, run, error);
}

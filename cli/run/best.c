#include "cli/run/best.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/machine/job.h"
#include "cli/run/evaluate.h"
#include "core/heap.h"
#include "core/io/crc32.h"
#include "data/checkpoint/integrity.h"
#include "data/checkpoint/run_files.h"

// All that decides which tokens a validation scores, and with what before them.
static int64_t basis_of(const Run *run) {
    const Settings *settings = run->settings;
    const Split *split = &run->text.validation;
    int64_t choices[] = {split->first, split->tokens, settings->seq_len,
                         settings->eval_batches * settings->batch};
    return crc32_extend(corpus_checksum(split->corpus), choices, sizeof choices);
}

static char *folder_of(const Run *run, const Checkpoint *resumed, int64_t step) {
    if (step == 0 || step > resumed->step) return NULL;
    if (step == resumed->step) return heap_format("%s", resumed->model.path);
    char *folder = run->place.trunk ? step_folders_find(run->place.trunk, step) : NULL;
    Json trainer = {0};
    Error error;
    if (folder && !integrity_verify(&trainer, folder, VERIFY_WEIGHTS, &error)) {
        if (!integrity_proves_damage(folder))
            fail("%s; to go on without this, the best checkpoint, move %s away", error.message,
                 folder);
        warning("%s; so it is not the best checkpoint any more", error.message);
        free(folder);
        return NULL;
    }
    json_free(&trainer);
    return folder;
}

static int by_loss(const void *a, const void *b) {
    double first = ((const CurvePoint *)a)->loss, second = ((const CurvePoint *)b)->loss;
    return (first > second) - (first < second);
}

// The lowest validation in the log that still has its checkpoint. That of step `lost` has not.
static char *find_in_log(Score *best, const Run *run, const Checkpoint *resumed, int64_t lost) {
    RunCurves curves = {0};
    Error ignored;
    char *path = path_join(run->place.trunk, METRICS_FILE), *folder = NULL;
    Curve *logged = &curves.validation;
    if (metrics_read(&curves, path, &ignored) && logged->count > 0)
        qsort(logged->points, (size_t)logged->count, sizeof(CurvePoint), by_loss);
    for (int64_t i = 0; !folder && i < logged->count; i++) {
        int64_t step = (int64_t)logged->points[i].step;
        folder = step == lost ? NULL : folder_of(run, resumed, step);
        if (folder) *best = (Score){step, logged->points[i].loss};
    }
    metrics_free_curves(&curves);
    free(path);
    return folder;
}

// On the first rank. `is_recorded` says whether it is the one that the scores knew.
static char *find_best(Score *best, bool *is_recorded, const Run *run, const Checkpoint *resumed) {
    char *folder = folder_of(run, resumed, best->step);
    *is_recorded = folder != NULL;
    if (folder) return folder;
    int64_t lost = best->step;
    *best = scores_none().best;
    return run->place.trunk ? find_in_log(best, run, resumed, lost) : NULL;
}

static bool validate_again(double *loss, Run *run, const char *folder, Error *error) {
    ModelFolder model = {0};
    Evaluation result;
    bool ok = model_folder_open_verified(&model, folder, error) &&
              model_check_source(&run->engine.model, &model.weights, error);
    notice_set_quiet(true); // what becomes of these weights is of no interest
    ok = job_all_succeed(ok, error) &&
         optimizer_load_weights(run->engine.optimizer, &model.weights, error) &&
         evaluate(&result, &run->engine, &run->text.validation, run->settings->eval_batches, error);
    notice_set_quiet(run->settings->quiet);
    model_folder_close(&model);
    if (ok) *loss = result.loss;
    return ok && (isfinite(*loss) || error_set(error, "%s: its loss is not finite", folder));
}

void best_check_basis(Run *run) {
    Scores *scores = &run->scores;
    if (!run->text.validation.corpus || scores->basis == basis_of(run)) return;
    if (scores->best.step > 0)
        notice("validation now scores other tokens, so its losses do not compare with the earlier "
               "ones; validating the best checkpoint again");
    scores->basis = basis_of(run);
    scores->last = scores_none().last;
    scores->best.loss = (double)NAN;
    scores->since_best = 0;
    scores->initial_compares = false;
}

char *best_restore(Run *run, const Checkpoint *resumed) {
    Scores *scores = &run->scores;
    bool is_recorded = false;
    char *folder = NULL;
    if (ranks_is_first() && resumed->found)
        folder = find_best(&scores->best, &is_recorded, run, resumed);
    job_broadcast_text(&folder);
    ranks_broadcast(&scores->best, sizeof scores->best);
    is_recorded = job_broadcast_bool(is_recorded);
    Error error;
    if (folder && run->text.validation.corpus && (isnan(scores->best.loss) || !is_recorded) &&
        !validate_again(&scores->best.loss, run, folder, &error))
        fail("%s; to go on without this, the best checkpoint, move %s away", error.message, folder);
    return folder;
}

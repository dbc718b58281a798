#include "cli/run/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/chat/answer.h"
#include "cli/chat/chat_report.h"
#include "cli/flags/flag_text.h"
#include "cli/flags/label.h"
#include "cli/flags/resolve.h"
#include "cli/machine/job.h"
#include "cli/run/generate.h"
#include "core/heap.h"
#include "data/checkpoint/run_files.h"
#include "optim/presets.h"

// ---- The beginning ----

static void report_length(const Run *run) {
    const Settings *settings = run->settings;
    int64_t steps = settings->schedule.steps, rows = run_rows_per_step(settings);
    double epochs =
        batches_epochs_before(&run->text.batches, run->rows + (steps - run->step) * rows);
    notice("length     %" PRId64 " step%s of %" PRId64
           " tokens: %.*f passes over the data (epochs)",
           steps, plural(steps), rows * settings->seq_len,
           epochs >= 10 ? 1 : 1 - (int)floor(log10(fmin(epochs, 0.1))), epochs);
}

static void report_model(const Model *model) {
    ModelShape shape = model->shape;
    char keys[48] = "";
    if (shape_key_heads(&shape) < shape.heads)
        snprintf(keys, sizeof keys, " (%" PRId64 " of keys)", shape.key_heads);
    notice("model      %s, %" PRId64 " layer%s, %" PRId64 " head%s%s, width %" PRId64
           ", %s %" PRId64 ", vocabulary %" PRId64 ": %.2f million parameters",
           shape.family->name, shape.layers, plural(shape.layers), shape.heads, plural(shape.heads),
           keys, shape.width, shape.is_windowed ? "sliding window" : "context", shape.context,
           shape.vocab, (double)model_parameter_count(model) / 1e6);
}

static void report_data(const TrainingText *text, const Settings *settings) {
    if (corpus_is_chats(&text->corpus)) {
        chat_report_data(text, settings);
        return;
    }
    notice("data       %s: %" PRId64 " tokens to train on, %" PRId64 " to validate",
           text->corpus.name, text->batches.split.tokens, text->validation.tokens);
    chat_report_losses(text, settings);
}

static void report_traffic(const Settings *settings, const Footprint *footprint) {
    Tier weights = settings->optimizer.weights;
    Traffic traffic = footprint->traffic;
    if (weights != TIER_DEVICE)
        notice("weights    streamed from %s, a layer at a time",
               weights == TIER_DISK ? "the disk" : "RAM");
    if (traffic.read + traffic.written > 0)
        notice("disk       a step reads %s and writes %s", size_text(traffic.read).text,
               size_text(traffic.written).text);
}

void report_beginning(const Run *run) {
    const Settings *settings = run->settings;
    const Engine *engine = &run->engine;
    Variant variant = settings->optimizer.variant;
    report_model(&engine->model);
    report_data(&run->text, settings);
    report_length(run);
    char *label = settings_label(settings);
    notice("optimizer  %s: precision %s, master %s, moments %s and %s, state %s", label,
           format_name(variant.precision), master_names[variant.master],
           encoding_names[variant.moment1], encoding_names[variant.moment2],
           placement_names[variant.state]);
    free(label);
    machine_announce(&engine->machine);
    machine_advise(&engine->machine, variant.precision);
    machine_advise_bf16(&engine->machine);
    if (ranks().count > 1)
        notice("ranks      %d, with %" PRId64 " rows in a step; the memory is that of one",
               ranks().count, run_rows_per_step(settings));
    Footprint footprint = engine_footprint(engine);
    notice("memory     %s", footprint_summary(&footprint).text);
    report_traffic(settings, &footprint);
    notice("folder     %s", run->place.folder);
    if (run->step > 0)
        notice("resuming after step %" PRId64, run->step);
    else if (settings->resume)
        notice("there is no checkpoint, so starting from the first step");
}

void report_nothing_to_do(const Run *run) {
    const Settings *settings = run->settings;
    const char *flag = run_is_out_of_patience(run) ? "patience"
                       : !run_is_finished(run)     ? "stop-after"
                       : settings->epochs > 0      ? "epochs"
                                                   : "steps";
    notice("%s has done %" PRId64 " step%s already; to go on, give a larger --%s", settings->resume,
           run->step, plural(run->step), flag);
}

// ---- On the way ----

void report_step(Run *run, StepOutcome outcome, double lr, double step_ms) {
    StepMetrics metrics = {.step = run->step,
                           .loss = run->loss,
                           .lr = lr,
                           .grad_norm = (double)outcome.norm,
                           .step_ms = step_ms,
                           .optimizer_ms = outcome.milliseconds,
                           .skipped = outcome.skipped};
    if (run->log) run_log_step(run->log, &metrics);
    if (outcome.rescaled)
        notice("step %" PRId64 " overflowed fp16 and was skipped; the loss scale is now %g",
               run->step, (double)optimizer_loss_scale(run->engine.optimizer).value);
    else if (outcome.skipped)
        warning("step %" PRId64 " was skipped: its gradient is not finite", run->step);
}

// The last one is also said aloud, with the tensor that has strayed furthest.
void report_diagnosis(Run *run, Diagnosis diagnosis) {
    if (run->log) run_log_diagnosis(run->log, &diagnosis);
    if (!run_is_finished(run)) return;
    int worst = 0;
    for (int i = 1; i < diagnosis.count; i++)
        if (diagnosis.of_tensor[i].of[MEASURE_DRIFT] > diagnosis.of_tensor[worst].of[MEASURE_DRIFT])
            worst = i;
    const double *whole = diagnosis.whole.of;
    char *where = heap_format(", most in %s (%.2g)", diagnosis.tensors[worst].name,
                              diagnosis.of_tensor[worst].of[MEASURE_DRIFT]);
    notice("step %" PRId64 ": against exact AdamW, update error %.2g, gain %.2f, drift %.2g%s",
           run->step, whole[MEASURE_UPDATE_ERROR], whole[MEASURE_UPDATE_GAIN], whole[MEASURE_DRIFT],
           whole[MEASURE_DRIFT] > 0 ? where : "");
    free(where);
}

void report_validation(Run *run, double loss) {
    const Scores *scores = &run->scores;
    if (run->log) run_log_validation(run->log, run->step, loss);
    notice("step %" PRId64 ": validation loss %.4f", run->step, loss);
    if (!scores_have_turned_upward(scores) || run->warned_best == scores->best.step) return;
    run->warned_best = scores->best.step;
    warning("the validation loss has turned upward, from %.4f at step %" PRId64 " to %.4f: the "
            "model is overfitting, or the rate is too high%s",
            scores->best.loss, scores->best.step, loss,
            run->settings->patience || run->settings->command == COMMAND_COMPARE
                ? ""
                : "; --patience 3 stops such a run early");
}

static bool answer_held_out_prompt(const Run *run, Error *error) {
    TokenList prompt = {0};
    bool ok = chat_report_prompt(&prompt, &run->text, error) &&
              answer_print_sample(&run->engine, &run->text.format, run->settings, prompt.ids,
                                  prompt.count, run->step, error);
    free(prompt.ids);
    return ok;
}

// A sample that cannot be shown is no reason to stop training.
void report_sample(const Run *run) {
    if (!ranks_is_first()) return;
    Error error;
    notice("step %" PRId64 ": a sample", run->step);
    char *png_path = path_join(run->place.folder, SAMPLE_GRID_FILE);
    bool ok = corpus_is_chats(&run->text.corpus)
                  ? answer_held_out_prompt(run, &error)
                  : generate_sample(png_path, &run->engine, &run->tokenizer, run->settings,
                                    run->step, &error);
    if (!ok) warning("%s", error.message);
    free(png_path);
}

// ---- The end ----

// Its link, or where there are no links its folder, in a new string. NULL if there is none.
static char *best_path(const Run *run) {
    char *folder =
        run->settings->no_save ? NULL : step_folders_find(run->place.folder, run->scores.best.step);
    char *link = path_join(run->place.folder, BEST_LINK);
    bool has_link = folder && file_is_same(link, folder);
    free(has_link ? folder : link);
    return has_link ? link : folder;
}

static void report_best(const Run *run, const char *path, const char *rest) {
    const Score *best = &run->scores.best;
    if (path)
        notice("the best checkpoint is %s, from step %" PRId64 ", with a validation loss of %.4f%s",
               path, best->step, best->loss, rest);
    else if (best->step > 0)
        notice("the best validation loss was %.4f, at step %" PRId64, best->loss, best->step);
}

// Flags with which a run that has diverged can go on, in a new string. A tenth of a mistyped rate
// may still be far too much.
static char *calmer_flags(const Settings *settings) {
    const Schedule *schedule = &settings->schedule;
    double lr = fmin(schedule->lr / 10, settings_default_lr(settings));
    bool keeps_min_lr = flag_origin(settings, flag_find("min-lr")) != ORIGIN_DEFAULT;
    bool decay_overshoots = schedule->lr * settings->optimizer.rule.weight_decay > 1 &&
                            settings->optimizer.rule.weight_decay > 1;
    char *min_lr =
        keeps_min_lr ? heap_format(" --min-lr %g", fmin(schedule->min_lr, lr / 10)) : NULL;
    char *text = heap_format("--lr %g%s%s", lr, min_lr ? min_lr : "",
                             decay_overshoots ? " --weight-decay 0.01" : "");
    free(min_lr);
    return text;
}

// The best checkpoint's own schedule and rule are the safer ones. --steps stands for --epochs too.
static bool goes_along(const Flag *flag) {
    return flag->group != GROUP_SCHEDULE && flag->group != GROUP_RULE &&
           flag->resume != RESUME_FIXES && flag != flag_find("epochs");
}

// What has been set since the checkpoint was saved, in a new string.
static char *flags_since(const char *checkpoint, const Settings *settings) {
    Json trainer = {0};
    Error ignored;
    json_load_in(&trainer, checkpoint, TRAINER_FILE, &ignored);
    char *text = settings_flags_since(settings, json_find(&trainer, "settings"), goes_along);
    json_free(&trainer);
    return text;
}

// The checkpoints since the best may be spoilt already. The best then branches into a new folder.
static void fail_as_diverged(const Run *run, const char *launch, const char *best) {
    bool goes_back = best && run->scores.best.step < run->saved_step;
    char *from = shell_quoted(goes_back ? best : run->place.folder);
    char *calmer = calmer_flags(run->settings);
    char *others = goes_back ? flags_since(best, run->settings) : NULL;
    Error error;
    error_set(&error,
              "training diverged, and its last weights were not saved. %s with a lower rate, as "
              "in: %s --resume %s %s%s; a longer --warmup or --clip 1 may help too",
              goes_back             ? "Go on from the best checkpoint"
              : run->saved_step > 0 ? "Go on from the last checkpoint"
                                    : "Start again",
              launch, from, calmer, others ? others : "");
    free(others);
    free(from);
    free(calmer);
    fail("%s", error.message);
}

static void report_finished(const Run *run, const char *best) {
    const Settings *settings = run->settings;
    char *program = shell_quoted(settings->program);
    if (!settings_validates(settings)) best = NULL; // nothing since has been held against it
    char *model = shell_quoted(best ? best : run->place.folder);
    char *more = heap_format("; for more: %s %s %s%s", program,
                             corpus_is_chats(&run->text.corpus) ? "chat" : "sample", model,
                             run->tokenizer.kind == TOKENIZER_PALETTE ? " --out grid.png" : "");
    notice("saved in %s, with its curve in loss.svg%s", run->place.folder, best ? "" : more);
    if (best) report_best(run, best, more);
    free(more);
    free(model);
    free(program);
}

static void warn_if_no_better(const Scores *scores) {
    if (scores->initial_compares && scores->best.loss > scores->initial_loss)
        warning("no checkpoint is better than the model from --init: the validation loss was %.4f "
                "before the first step, and %.4f at best since",
                scores->initial_loss, scores->best.loss);
}

// A model that guesses has a loss of log(vocabulary).
static void warn_if_blown_up(const Run *run) {
    const Settings *settings = run->settings;
    double guess = log((double)settings->shape.vocab);
    if (run->loss > 2 * guess && run->health == RUN_SOUND && !settings->optimizer.rule.maximize)
        warning("the loss is %.4g, where guessing gives %.2f; --lr %g may be far too high",
                run->loss, guess, settings->schedule.lr);
}

// How to resume after a stop is worth a line even under --quiet.
void report_end(const Run *run) {
    const Settings *settings = run->settings;
    if (settings->command == COMMAND_COMPARE) return;
    if (job_is_asked_to_stop()) notice_set_quiet(false);
    if (!ranks_is_first()) return;
    char *launch = settings_launch(settings), *folder = shell_quoted(run->place.folder);
    char *best = best_path(run);
    bool is_finished = run_is_finished(run) && run->health != RUN_DIVERGED;
    warn_if_blown_up(run);
    if (is_finished) warn_if_no_better(&run->scores);
    if (run_is_out_of_patience(run))
        notice("stopping early: no new best in %" PRId64 " validation%s", run->scores.since_best,
               plural(run->scores.since_best));
    if (!is_finished || settings->no_save) report_best(run, best, "");
    if (run->health == RUN_DIVERGED) fail_as_diverged(run, launch, best);
    if (settings->no_save)
        notice("ended after step %" PRId64 "; its curve is in %s/loss.svg", run->step,
               run->place.folder);
    else if (!is_finished)
        notice("stopped after step %" PRId64 "; go on with: %s --resume %s", run->step, launch,
               folder);
    else
        report_finished(run, best);
    free(best);
    free(launch);
    free(folder);
}

void report_failure(const Run *run, const Error *cause) {
    if (run->saved_step == 0) fail("%s", cause->message);
    char *launch = settings_launch(run->settings), *folder = shell_quoted(run->place.folder);
    Error error;
    error_set(&error, "%s; step %" PRId64 " is saved, so mend that and go on with: %s --resume %s",
              cause->message, run->saved_step, launch, folder);
    free(launch);
    free(folder);
    fail("%s", error.message);
}

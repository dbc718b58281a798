// Adamant trains a GPT. This file reads from main down to one step, which is
//
//   first:          read rows of text
//   for each pass:  run the model forward on some of them, score it, run it backward
//   then:           clip the gradient, and let AdamW move the weights
//
// model/ has the passes, optim/ the update, and cli/run/run_open.c what precedes the first step.
// Under mpirun every rank runs this loop on its own rows, and only rank 0 prints and writes.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/flags/command_line.h"
#include "cli/flags/help.h"
#include "cli/folder/run_folder.h"
#include "cli/machine/job.h"
#include "cli/machine/signals.h"
#include "cli/run/evaluate.h"
#include "cli/run/progress.h"
#include "cli/run/report.h"
#include "cli/run/run_open.h"
#include "core/clock.h"
#include "core/heap.h"
#include "core/team.h"

enum { MOST_FAILED_STEPS = 10 }; // consecutive

static void run_command(const Settings *given);
static void train(const Settings *given);
static void take_step(Run *run);
static double read_rows(Run *run);
static void compute_gradient(Run *run, double scored_tokens);
static double diagnose(Run *run);
static void validate(Run *run);
static void save(Run *run, bool is_last);
static void give_up(Run *run, const char *reason);
__attribute__((noreturn)) static void save_and_fail(Run *run, const Error *cause);

int main(int argc, char **argv) {
    static Settings settings;
    Error error;
    heap_prepare();
    signals_prepare();
    ranks_open();
    if (!settings_parse(&settings, argc, argv, &error)) fail_usage("%s", error.message);
    if (settings_is_training(&settings)) signals_survive_closed_pipes();
    notice_set_quiet(settings.quiet);

    if (job_join(&settings)) run_command(&settings);

    // Training writes its results to the run folder, so a broken stdout does not fail it.
    bool prints_result = settings.command != COMMAND_TRAIN || settings.help || settings.version;
    settings_free(&settings);
    if (prints_result && (fflush(stdout) != 0 || ferror(stdout)))
        fail("cannot write to stdout: %s", strerror(errno));
    team_resize(1);
    ranks_close();
    return EXIT_SUCCESS;
}

static void run_command(const Settings *given) {
    if (given->help) {
        help_print(stdout, given->command);
        return;
    }
    if (given->version) {
        puts("Adamant " PROGRAM_VERSION);
        return;
    }
    switch (given->command) {
    case COMMAND_COMPARE: command_compare(given, train); break;
    case COMMAND_PLAN: command_plan(given); break;
    case COMMAND_PLOT: command_plot(given); break;
    case COMMAND_SAMPLE: command_sample(given); break;
    case COMMAND_CHAT: command_chat(given); break;
    case COMMAND_EVAL: command_eval(given); break;
    case COMMAND_TOKENIZE: command_tokenize(given); break;
    case COMMAND_EXPORT: command_export(given); break;
    case COMMAND_INFO: command_info(given); break;
    case COMMAND_CHECK: command_check(given); break;
    default: train(given); break;
    }
}

// ---- The loop ----

static int64_t tokens_per_step(const Settings *settings) {
    return run_rows_per_step(settings) * settings->seq_len;
}

static bool is_over(const Run *run) {
    return run->health != RUN_SOUND || run_is_finished(run) ||
           run->step >= run_last_step(run->settings);
}

static void train(const Settings *given) {
    Run run;
    if (!run_open(&run, given)) return;
    const Settings *settings = run.settings;
    signals_protect_run();
    if (run.validates_first) {
        validate(&run);
        if (run.step > 0) save(&run, true);
    }
    Progress progress = {.style = progress_style(settings->quiet),
                         .steps = settings->schedule.steps,
                         .first_step = run.step + 1,
                         .last_step = run_last_step(settings),
                         .tokens_per_step = tokens_per_step(settings),
                         .start_ms = clock_ms()};

    for (bool is_last = is_over(&run); !is_last;) {
        take_step(&run);
        progress_update(&progress, run.step, run.loss, clock_ms());
        if (run.health != RUN_SOUND) break;
        if (run.text.validation.corpus && run_is_due(&run, settings->eval_every)) validate(&run);
        is_last = is_over(&run) || job_is_asked_to_stop();
        save(&run, is_last);
        if (run.health != RUN_SOUND) break;
        if (settings->sample_every && run_is_due(&run, settings->sample_every) &&
            !job_is_asked_to_stop())
            report_sample(&run);
    }
    report_end(&run);
    run_close(&run);
}

// ---- One step ----

static void take_step(Run *run) {
    Optimizer *optimizer = run->engine.optimizer;
    double start_ms = clock_ms();
    double scored_tokens = read_rows(run);
    run->step++;
    double lr = schedule_rate(&run->settings->schedule, run->step);
    int64_t diagnose_every = run->settings->diagnose_every;
    bool diagnoses = diagnose_every && run_is_due(run, diagnose_every);

    optimizer_begin_step(optimizer, run->step, lr);
    if (diagnoses) optimizer_measure_step(optimizer);
    compute_gradient(run, scored_tokens);
    StepOutcome outcome = optimizer_finish_step(optimizer); // waits for the device

    int64_t tokens = tokens_per_step(run->settings);
    run->loss = job_sum(engine_loss_sum(&run->engine, tokens / ranks().count)) / scored_tokens;
    if (diagnoses && !outcome.skipped) outcome.milliseconds += diagnose(run);
    double step_ms = clock_ms() - start_ms;
    run->tokens_trained += (double)tokens;
    run->training_ms += step_ms;
    report_step(run, outcome, lr, step_ms);

    // The loss scale plays no part in the forward pass, so lowering it cannot mend a loss.
    bool has_failed = outcome.skipped && !(outcome.rescaled && isfinite(run->loss));
    run->skipped_steps = outcome.skipped ? run->skipped_steps + 1 : 0;
    run->failed_steps = has_failed ? run->failed_steps + 1 : 0;
    if (outcome.ruined)
        give_up(run, "--release-grads had updated some layers already");
    else if (run->failed_steps == MOST_FAILED_STEPS ||
             (run->skipped_steps >= MOST_FAILED_STEPS && is_over(run)))
        give_up(run, "ten gradients in a row were not finite");
}

// This rank's rows, for all of the step's passes. Returns how many tokens all the ranks will score:
// the loss is their mean, so the count scales the gradient from the first pass on.
static double read_rows(Run *run) {
    Rows rows = run->engine.activations.host_rows;
    Error error;
    bool ok =
        batches_fill(rows, &run->text.batches, run->rows + ranks().number * rows.count, &error);
    if (!job_all_succeed(ok, &error)) save_and_fail(run, &error);
    run->rows += ranks().count * rows.count;
    return job_sum((double)rows_scored_tokens(rows));
}

// Leaves the gradient of the step's mean loss with the optimizer. The device may still be working
// when this returns.
static void compute_gradient(Run *run, double scored_tokens) {
    const Settings *settings = run->settings;
    Optimizer *optimizer = run->engine.optimizer;
    Training training = {.seed = (uint64_t)settings->seed,
                         .step = run->step,
                         .passes = settings->accumulate,
                         .first_row = ranks().number * settings->batch * settings->accumulate,
                         .dropout = (float)settings->dropout,
                         .gradient_scale =
                             optimizer_loss_scale(optimizer).value / (float)scored_tokens,
                         .sink = optimizer_gradient_sink(optimizer)};
    Pass pass = engine_pass(&run->engine, settings->batch, settings->seq_len);
    pass.training = &training;

    for (pass.number = 0; pass.number < training.passes; pass.number++) {
        pass_forward(&pass);
        pass_loss(&pass);
        pass_backward(&pass);
    }
}

// Logs how far the step was from exact AdamW's, and returns the milliseconds that this took.
static double diagnose(Run *run) {
    double start_ms = clock_ms();
    report_diagnosis(run, optimizer_diagnosis(run->engine.optimizer));
    return clock_ms() - start_ms;
}

// ---- Between steps ----

static void validate(Run *run) {
    const Settings *settings = run->settings;
    Evaluation result;
    Error error;
    if (!evaluate(&result, &run->engine, &run->text.validation, settings->eval_batches, &error))
        save_and_fail(run, &error);
    if (run->step == 0) {
        run->scores.initial_loss = result.loss;
        run->scores.initial_compares = true;
    } else {
        scores_add(&run->scores, (Score){run->step, result.loss},
                   run_is_due(run, settings->eval_every));
    }
    report_validation(run, result.loss);
    if (run->step > 0 && !isfinite(result.loss)) give_up(run, "the validation loss is not finite");
}

// A new checkpoint replaces an older one. So it waits while steps make no progress, and weights
// that have diverged are never saved.
static void save(Run *run, bool is_last) {
    const Settings *settings = run->settings;
    bool is_stalled =
        run->failed_steps > 0 || run->skipped_steps >= smaller(2, settings->save_every);
    bool is_due = is_last || (run_is_due(run, settings->save_every) && !is_stalled);
    bool is_best = run->scores.best.step == run->step;
    if (run->health == RUN_DIVERGED || !(is_due || is_best)) return;

    Error error;
    if (run->scores.last.step != run->step && !evaluate_is_finite(&run->engine))
        give_up(run, "the loss is not finite");
    else if (!settings->no_save && !run_check_finite(run, &error))
        give_up(run, error.message);
    else if (!run_folder_save(run, true, is_due, &error))
        report_failure(run, &error);
}

// Ends the run as diverged, and leaves its checkpoints as they are.
static void give_up(Run *run, const char *reason) {
    Error none;
    run->health = RUN_DIVERGED;
    run_folder_save(run, false, false, &none);
    warning("the run diverged at step %" PRId64 ": %s", run->step, reason);
}

// For data that can no longer be read. The weights are none the worse for that.
static void save_and_fail(Run *run, const Error *cause) {
    run->health = RUN_FAILED;
    rows_blank(run->engine.activations.host_rows); // a failed read may leave ids of any size
    if (run->step > run->saved_step) save(run, true);
    report_failure(run, cause);
}

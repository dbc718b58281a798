// Adamant trains a GPT. This file is the training loop; a step is
//
//   for each pass:  read rows of text, run the model forward, score it, run it backward
//   then:           clip the gradient, and let AdamW move the weights
//
// model/ has the passes, optim/ the update, and cli/run.c what comes before the first step.
// Under mpirun every rank runs this loop on its own rows, and the first alone prints and writes.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/evaluate.h"
#include "cli/flag_text.h"
#include "cli/generate.h"
#include "cli/help.h"
#include "cli/job.h"
#include "cli/progress.h"
#include "cli/run_folder.h"
#include "cli/signals.h"
#include "core/clock.h"

enum { MOST_FAILED_STEPS = 10 }; // in a row

static int64_t rows_per_rank(const Settings *settings) {
    return settings->batch * settings->accumulate;
}

static int64_t tokens_per_step(const Settings *settings) {
    return ranks().count * rows_per_rank(settings) * settings->seq_len;
}

// Leaves the gradient of the step's mean loss with the optimizer. The device may still be working
// when this returns.
static void compute_gradient(Run *run, int64_t step) {
    const Settings *settings = run->settings;
    Optimizer *optimizer = run->engine.optimizer;
    Training training = {.seed = (uint64_t)settings->seed,
                         .step = step,
                         .passes = settings->accumulate,
                         .first_row = ranks().number * rows_per_rank(settings),
                         .dropout = (float)settings->dropout,
                         .gradient_scale = optimizer_loss_scale(optimizer).value /
                                           (float)tokens_per_step(settings),
                         .sink = optimizer_gradient_sink(optimizer)};
    Pass pass = engine_pass(&run->engine, settings->batch, settings->seq_len);
    pass.training = &training;

    for (pass.number = 0; pass.number < training.passes; pass.number++) {
        Tokens tokens = pass_host_tokens(&pass);
        int64_t row = run->rows + training.first_row + pass.number * pass.rows;
        Error error;
        if (!batches_fill(tokens.inputs, tokens.targets, &run->text.batches, row, pass.rows,
                          &error))
            fail("%s", error.message);

        pass_forward(&pass);
        pass_loss(&pass);
        pass_backward(&pass);
    }
    run->rows += ranks().count * rows_per_rank(settings);
}

static StepOutcome take_step(Run *run) {
    double start_ms = clock_ms();
    int64_t step = ++run->step;
    int64_t tokens = tokens_per_step(run->settings);
    double lr = schedule_rate(&run->settings->schedule, step);

    optimizer_expect_step(run->engine.optimizer, step, lr);
    compute_gradient(run, step);
    StepOutcome outcome = optimizer_step(run->engine.optimizer, step, lr); // waits for the device
    run->loss = job_sum(engine_loss_sum(&run->engine, tokens / ranks().count)) / (double)tokens;

    StepMetrics metrics = {.step = step,
                           .loss = run->loss,
                           .lr = lr,
                           .grad_norm = (double)outcome.norm,
                           .step_ms = clock_ms() - start_ms,
                           .optimizer_ms = outcome.milliseconds,
                           .skipped = outcome.skipped};
    run->tokens_trained += (double)tokens;
    run->training_ms += metrics.step_ms;
    Error error;
    if (ranks_is_first() && !metrics_write_step(&run->metrics, &metrics, &error))
        fail("%s", error.message);
    run->failed_steps = outcome.skipped && !outcome.rescaled ? run->failed_steps + 1 : 0;
    if (outcome.rescaled)
        notice("step %" PRId64 " overflowed fp16 and was skipped; the loss scale is now %g", step,
               (double)optimizer_loss_scale(run->engine.optimizer).value);
    else if (outcome.skipped)
        warning("step %" PRId64 " was skipped: its gradient is not finite", step);
    return outcome;
}

static void validate(Run *run) {
    run->val_loss = evaluate(&run->engine, &run->text.validation, run->settings->eval_batches).loss;
    Error error;
    if (ranks_is_first() &&
        !metrics_write_validation(&run->metrics, run->step, run->val_loss, &error))
        fail("%s", error.message);
    notice("step %" PRId64 ": validation loss %.4f", run->step, run->val_loss);
}

static void write_results(Run *run) {
    Error error;
    if (!run_folder_save(run, &error)) fail("%s", error.message);
}

// Ends the run, and leaves its checkpoints as they are.
static void give_up(Run *run, const char *reason) {
    run->has_diverged = true;
    run->val_loss = (double)NAN;
    write_results(run);
    warning("the run diverged at step %" PRId64 ": %s", run->step, reason);
}

// A checkpoint pushes out an older one, so weights that are in doubt are not saved.
static void save(Run *run, bool is_last) {
    Error error;
    if (run->failed_steps > 0 && !is_last) return;
    if (run->failed_steps > 0 && !isfinite(run->loss))
        give_up(run, "the loss is not finite");
    else if (!run->settings->no_save && !run_check_finite(run, &error))
        give_up(run, error.message);
    else
        write_results(run);
}

// A sample that cannot be shown is no reason to stop training.
static void show_sample(const Run *run) {
    if (!ranks_is_first()) return;
    Error error;
    notice("step %" PRId64 ": a sample", run->step);
    char *png_path = path_join(run->folder, "sample.png"); // for a model of pictures
    if (!generate_sample(png_path, &run->engine, &run->tokenizer, run->settings, run->step, &error))
        warning("%s", error.message);
    free(png_path);
}

// Whether something done every `interval` steps, and after the schedule's last, is due.
static bool is_due(const Run *run, int64_t interval) {
    return run->step == run->settings->schedule.steps || (interval && run->step % interval == 0);
}

// How to go on from a stop is worth a line even under --quiet.
static void say_what_next(const Run *run) {
    const Settings *settings = run->settings;
    if (settings->command == COMMAND_COMPARE) return;
    if (job_is_asked_to_stop()) notice_set_quiet(false);
    if (!ranks_is_first()) return;
    char *launch = settings_launch(settings);
    char *folder = shell_quoted(run->folder);
    if (run->has_diverged)
        fail("training diverged, and its last weights were not saved. Go on from the last "
             "checkpoint "
             "with a lower rate, as in: %s --resume %s --lr %g; a longer --warmup or --clip 1 may "
             "help too",
             launch, folder, settings->schedule.lr / 10);
    if (settings->no_save)
        notice("ended after step %" PRId64 "; its curve is in %s/loss.svg", run->step, run->folder);
    else if (run->step < settings->schedule.steps)
        notice("stopped after step %" PRId64 "; go on with: %s --resume %s", run->step, launch,
               folder);
    else
        notice("saved in %s, with its curve in loss.svg; for more: %s sample %s%s", run->folder,
               settings->program, folder,
               run->tokenizer.kind == TOKENIZER_PALETTE ? " --out grid.png" : "");
    free(launch);
    free(folder);
}

static void train(Settings *settings) {
    Run run;
    if (!run_open(&run, settings)) return;
    signals_protect_run();
    int64_t last_step = run_last_step(settings);
    Progress progress = {.style = progress_style(settings->quiet),
                         .steps = settings->schedule.steps,
                         .first_step = run.step + 1,
                         .last_step = last_step,
                         .tokens_per_step = tokens_per_step(settings),
                         .start_ms = clock_ms()};

    for (bool is_last = false; !is_last;) {
        StepOutcome outcome = take_step(&run);
        progress_update(&progress, run.step, run.loss, clock_ms());
        if (outcome.ruined) give_up(&run, "--release-grads had updated some layers already");
        if (run.failed_steps == MOST_FAILED_STEPS)
            give_up(&run, "ten gradients in a row were not finite");
        if (run.has_diverged) break;
        if (run.text.validation.corpus && is_due(&run, settings->eval_every)) validate(&run);
        is_last = run.step == last_step || job_is_asked_to_stop();
        if (is_last || is_due(&run, settings->save_every)) save(&run, is_last);
        if (run.has_diverged) break;
        if (settings->sample_every && is_due(&run, settings->sample_every) &&
            !job_is_asked_to_stop())
            show_sample(&run);
    }
    say_what_next(&run);
    run_close(&run);
}

static void run_command(Settings *settings) {
    switch (settings->command) {
    case COMMAND_COMPARE: command_compare(settings, train); break;
    case COMMAND_PLAN: command_plan(settings); break;
    case COMMAND_PLOT: command_plot(settings); break;
    case COMMAND_SAMPLE: command_sample(settings); break;
    case COMMAND_EVAL: command_eval(settings); break;
    case COMMAND_TOKENIZE: command_tokenize(settings); break;
    case COMMAND_INFO: command_info(settings); break;
    default: train(settings); break;
    }
}

static void obey(Settings *settings) {
    if (settings->help)
        help_print(stdout, settings->command);
    else if (settings->version)
        puts("Adamant " PROGRAM_VERSION);
    else
        run_command(settings);
}

int main(int argc, char **argv) {
    static Settings settings;
    Error error;
    signals_prepare();
    ranks_open();
    if (!settings_parse(&settings, argc, argv, &error)) fail_usage("%s", error.message);
    if (settings_train(&settings)) signals_survive_closed_pipes();
    notice_set_quiet(settings.quiet);

    if (job_join(&settings)) obey(&settings);

    // What a run makes is in its folder, so it has not failed if nobody read its samples.
    bool prints_result = settings.command != COMMAND_TRAIN || settings.help || settings.version;
    settings_free(&settings);
    if (prints_result && (fflush(stdout) != 0 || ferror(stdout)))
        fail("cannot write to stdout: %s", strerror(errno));
    ranks_close();
    return EXIT_SUCCESS;
}

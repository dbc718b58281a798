#include "cli/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/evaluate.h"
#include "cli/run_folder.h"
#include "data/checkpoint.h"
#include "model/init.h"
#include "optim/presets.h"

// Where the weights come from: the checkpoint if one was found, else --init, else the seed.
typedef struct {
    Checkpoint checkpoint;
    ModelFolder init;
} Start;

static const ModelFolder *start_model(const Start *start) {
    if (start->checkpoint.found) return &start->checkpoint.model;
    return start->init.path ? &start->init : NULL;
}

static void start_close(Start *start) {
    checkpoint_close(&start->checkpoint);
    model_folder_close(&start->init);
}

// Finds the weights, and with them completes the settings and the tokenizer.
static void start_open(Start *start, Run *run) {
    Settings *settings = run->settings;
    Error error;
    *start = (Start){0};
    if (settings->resume) {
        run_folder_inherit_settings(settings);
        if (!checkpoint_open_newest(&start->checkpoint, settings->resume, &error))
            fail("%s", error.message);
    }
    if (settings->init && !start->checkpoint.found &&
        !model_folder_open(&start->init, settings->init, &error))
        fail("%s", error.message);

    const ModelFolder *model = start_model(start);
    run->tokenizer = tokenizer_of_bytes();
    if (model && !settings_given(settings, &settings->tokenizer) &&
        !tokenizer_load(&run->tokenizer, model->path, &error))
        fail("%s", error.message);
    if (!settings_resolve(settings, model ? &model->shape : NULL, run->tokenizer.vocab, &error))
        fail_usage("%s", error.message);
}

static bool open_text(Run *run, Error *error) {
    const Settings *settings = run->settings;
    if (!corpus_open(&run->corpus, (const char *const *)settings->data.items, settings->data.count,
                     &run->tokenizer, error))
        return false;
    run->batches = (Batches){.split = split_whole(&run->corpus, "training"),
                             .seq_len = settings->seq_len,
                             .shuffled = settings->order == ROWS_SHUFFLED,
                             .seed = (uint64_t)settings->seed};
    if (settings->val_data) {
        if (!corpus_open(&run->validation_corpus, (const char *const *)&settings->val_data, 1,
                         &run->tokenizer, error))
            return false;
        run->validation = split_whole(&run->validation_corpus, "validation");
    } else if (settings->val_fraction > 0) {
        split_by_fraction(&run->batches.split, &run->validation, &run->corpus,
                          settings->val_fraction);
    }
    return batches_check(&run->batches, error) &&
           (!run->validation.corpus || evaluate_check(&run->validation, error));
}

// State on disk needs its folder before the optimizer starts.
static bool prepare_disk(Run *run, Error *error) {
    Settings *settings = run->settings;
    if (settings->optimizer.variant.state != PLACEMENT_DISK) return true;
    if (settings->disk_dir ? !folder_create(settings->disk_dir, error)
                           : !run_folder_create(run, error))
        return false;
    settings->optimizer.disk_folder = settings->disk_dir ? settings->disk_dir : run->folder;
    return true;
}

static bool load_weights(Engine *engine, const TensorSource *weights, Error *error) {
    return gpt_check_source(&engine->gpt, weights, error) &&
           optimizer_load_weights(engine->optimizer, weights, error);
}

static bool load_start(Run *run, const Start *start, Error *error) {
    const ModelFolder *model = start_model(start);
    if (model && model->weights.count > 0 && model->weights.tensors[0].type == ELEMENT_FP32 &&
        run->settings->optimizer.variant.master == MASTER_BF16)
        notice("%s holds fp32 weights: --master bf16 rounds them to bf16", model->weights.origin);
    if (model)
        return load_weights(&run->engine, &model->weights, error) &&
               (!start->checkpoint.found || run_folder_restore(run, &start->checkpoint, error));
    TensorSource random = init_open(&run->engine.gpt, (uint64_t)run->settings->seed);
    bool ok = load_weights(&run->engine, &random, error);
    init_close(&random);
    return ok;
}

static void announce(const Run *run) {
    const Settings *settings = run->settings;
    const Engine *engine = &run->engine;
    GptShape shape = settings->shape;
    Variant variant = settings->optimizer.variant;
    notice("model      %" PRId64 " layers, %" PRId64 " heads, width %" PRId64 ", context %" PRId64
           ", vocabulary %" PRId64 ": %.3g million parameters",
           shape.layers, shape.heads, shape.width, shape.context, shape.vocab,
           (double)gpt_parameter_count(&engine->gpt) / 1e6);
    notice("text       %s: %" PRId64 " tokens to train on, %" PRId64 " to validate",
           run->corpus.name, run->batches.split.tokens, run->validation.tokens);
    notice("optimizer  %s: precision %s, master %s, moments %s and %s, state %s",
           presets[settings->preset].name, format_name(variant.precision),
           master_names[variant.master], encoding_names[variant.moment1],
           encoding_names[variant.moment2], placement_names[variant.state]);
    machine_announce(&engine->machine, variant.precision);
    Footprint footprint = engine_footprint(engine);
    notice("memory     %s", footprint_summary(&footprint).text);
    notice("folder     %s", run->folder);
    if (run->step > 0) notice("resuming after step %" PRId64, run->step);
}

void run_resolve(Settings *settings) {
    Run run = {.settings = settings};
    Start start;
    if (settings->resume) run_folder_check(settings);
    start_open(&start, &run);
    start_close(&start);
}

int64_t run_last_step(const Settings *settings) {
    int64_t steps = settings->schedule.steps;
    return settings->stop_after ? smaller(settings->stop_after, steps) : steps;
}

bool run_open(Run *run, Settings *settings) {
    *run = (Run){.settings = settings, .loss = (double)NAN, .val_loss = (double)NAN};
    run_folder_check(settings);
    Start start;
    start_open(&start, run);
    run->step = start.checkpoint.step;
    if (run->step >= run_last_step(settings)) {
        notice("%s has done %" PRId64 " steps already; to go on, give a larger --%s",
               settings->resume, run->step,
               run->step >= settings->schedule.steps ? "steps" : "stop-after");
        start_close(&start);
        return false;
    }

    Error error;
    if (!open_text(run, &error) || !prepare_disk(run, &error)) fail("%s", error.message);
    engine_open(&run->engine, settings, KEEP_EVERYTHING);
    if (!load_start(run, &start, &error)) fail("%s", error.message);
    start_close(&start);
    if (!run_folder_open(run, &error)) fail("%s", error.message);
    if (settings->command == COMMAND_TRAIN) announce(run); // a comparison has many runs
    return true;
}

void run_close(Run *run) {
    metrics_close(&run->metrics);
    engine_close(&run->engine);
    corpus_close(&run->corpus);
    corpus_close(&run->validation_corpus);
    free(run->folder);
}

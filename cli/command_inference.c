// `train sample` and `train eval`: a saved model, run forward.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/evaluate.h"
#include "cli/generate.h"
#include "data/model_folder.h"

// Opens MODEL, and completes the settings with its shape.
static void open_model(ModelFolder *model, Tokenizer *tokenizer, Settings *settings) {
    Error error;
    if (!model_folder_open(model, settings->operands.items[0], &error) ||
        !tokenizer_load(tokenizer, model->path, &error))
        fail("%s", error.message);
    if (!settings_resolve(settings, &model->shape, tokenizer->vocab, &error))
        fail_usage("%s", error.message);
}

static void load_and_close_model(Engine *engine, ModelFolder *model, const Settings *settings,
                                 Keep keep) {
    Error error;
    engine_open(engine, settings, keep);
    if (!gpt_load_weights(&engine->gpt, engine->machine.device, &model->weights, &error))
        fail("%s", error.message);
    model_folder_close(model);
    machine_announce(&engine->machine, engine->gpt.precision);
}

void command_sample(Settings *settings) {
    ModelFolder model;
    Tokenizer tokenizer;
    open_model(&model, &tokenizer, settings);
    // One row, no longer than the text can get: a prompt has at most a token for each byte.
    settings->batch = 1;
    settings->seq_len =
        smaller(settings->shape.context, (int64_t)strlen(settings->prompt) + 1 + settings->tokens);

    Engine engine;
    Error error;
    load_and_close_model(&engine, &model, settings, KEEP_KEYS);
    if (!generate_text(&engine, &tokenizer, settings, 0, &error)) fail("%s", error.message);
    engine_close(&engine);
}

static void print_evaluation(Evaluation result, bool as_json) {
    if (!as_json) {
        printf("loss        %.6f\nperplexity  %.4f\ntokens      %" PRId64 "\n", result.loss,
               exp(result.loss), result.tokens);
        return;
    }
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    json_write_double(&writer, "loss", result.loss);
    json_write_double(&writer, "perplexity", exp(result.loss));
    json_write_integer(&writer, "tokens", result.tokens);
    json_end_object(&writer);
    fputs(writer.text, stdout);
    json_writer_free(&writer);
}

void command_eval(Settings *settings) {
    ModelFolder model;
    Tokenizer tokenizer;
    open_model(&model, &tokenizer, settings);

    Corpus corpus;
    Error error;
    if (!corpus_open(&corpus, (const char *const *)settings->data.items, settings->data.count,
                     &tokenizer, &error))
        fail("%s", error.message);
    Split split = split_whole(&corpus, "evaluation");
    if (!evaluate_check(&split, &error)) fail("%s", error.message);

    Engine engine;
    load_and_close_model(&engine, &model, settings, KEEP_NOTHING);
    print_evaluation(evaluate(&engine, &split, 0), settings->json);
    engine_close(&engine);
    corpus_close(&corpus);
}

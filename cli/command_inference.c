// `train sample` and `train eval`: a saved model, run forward.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/chat/chat_report.h"
#include "cli/commands.h"
#include "cli/flags/flag_value.h"
#include "cli/machine/engine_open.h"
#include "cli/machine/job.h"
#include "cli/run/evaluate.h"
#include "cli/run/generate.h"
#include "cli/run/load.h"
#include "cli/run/pipes.h"
#include "cli/run/prompt.h"
#include "cli/run/start.h"
#include "cli/run/text.h"
#include "cli/run/writer.h"
#include "core/heap.h"
#include "core/io/file.h"

// Images go to a file, and text to stdout.
static void check_sample_flags(const Settings *settings, bool draws) {
    const char *extension = settings->out ? strrchr(settings->out, '.') : NULL;
    if (draws && (!extension || strcasecmp(extension, ".png") != 0))
        fail_usage("%s draws images: name their file with --out FILE.png",
                   settings->operands.items[0]);
    if (draws && settings->prompt[0])
        fail_usage("--prompt: %s draws images, and reads no text", settings->operands.items[0]);
    if (draws && (settings->stops.count > 0 || settings->repeat_penalty != 1))
        fail_usage("--%s is for text, and %s draws images; leave it out",
                   settings->stops.count > 0 ? "stop" : "repeat-penalty",
                   settings->operands.items[0]);
    if (!draws && settings->out)
        fail_usage("--out %s is for a model of images; this one writes text, to stdout",
                   settings->out);
}

// Called before sampling, which may take minutes, so that a bad path fails early.
static void make_folder_for(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash || slash == path) return;
    char *folder = heap_format("%.*s", (int)(slash - path), path);
    Error error;
    if (!folder_create(folder, &error)) fail("%s", error.message);
    free(folder);
}

void command_sample(const Settings *given) {
    writer_check_flags(given);
    Start start;
    Tokenizer tokenizer;
    Settings settings = settings_copy(given);
    start_open(&start, &tokenizer, &settings);
    bool draws = tokenizer.kind == TOKENIZER_PALETTE;
    check_sample_flags(&settings, draws);
    Error error;
    if (!draws && !prompt_take_stdin(&settings, &error)) fail("%s", error.message);
    if (!start_resolve(&settings, &start, &tokenizer, &error)) fail_usage("%s", error.message);
    if (draws) make_folder_for(settings.out);

    Engine engine;
    load_engine(&engine, &start, &settings, MODE_SAMPLE);
    if (!generate_sample(settings.out, &engine, &tokenizer, &settings, 0, &error))
        fail("%s", error.message);
    engine_close(&engine);
    tokenizer_free(&tokenizer);
    settings_free(&settings);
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

void command_eval(const Settings *given) {
    Start start;
    Tokenizer tokenizer;
    const Settings *settings = start_open_resolved(&start, &tokenizer, given, NULL);

    TrainingText text;
    Error error;
    if (!text_open_for_evaluation(&text, settings, &tokenizer, &error))
        fail("%s", pipes_shorten_names(error.message));
    chat_report_losses(&text, settings);

    Engine engine;
    load_engine(&engine, &start, settings, MODE_EVALUATE);
    Evaluation result;
    if (!evaluate(&result, &engine, &text.validation, 0, &error)) fail("%s", error.message);
    if (!isfinite(result.loss))
        fail("%s: the loss is not finite, as the weights overflow %s", settings->operands.items[0],
             engine.model.precision == FORMAT_FP16 ? "fp16; try --precision fp32"
                                                   : "the passes; try an earlier checkpoint");
    if (ranks_is_first()) print_evaluation(result, settings->json);
    engine_close(&engine);
    text_close(&text);
    tokenizer_free(&tokenizer);
    start_free_settings(settings);
}

// `train export`: a saved model, written for other programs.
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/flags/flag_text.h"
#include "cli/run/progress.h"
#include "cli/run/start.h"
#include "core/heap.h"
#include "core/io/file.h"
#include "data/chat/template_files.h"
#include "data/checkpoint/run_files.h"
#include "data/export/export.h"
#include "model/gpt2.h"
#include "model/model.h"

enum { SUGGESTED_TOKENS = 128 };
enum { LLAMA_CPP_CONTEXT_STEP = 256 }; // it rounds a context up to a multiple of this

// ---- Checks

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static void check_flags(const Settings *settings) {
    static const char *const other_formats[] = {".safetensors", ".bin", ".ggml",
                                                ".onnx",        ".pt",  ".pth"};
    const char *out = settings->out;
    if (has_extension(out, GGUF_SUFFIX)) return;
    if (has_extension(out, GGUF_SUFFIX "/"))
        fail_usage("--out %s: a GGUF export is one file; leave out the slash", out);
    bool names_other = strcmp(out, "-") == 0;
    for (int i = 0; i < LENGTH(other_formats); i++)
        names_other |= has_extension(out, other_formats[i]);
    if (names_other)
        fail_usage("--out %s: an export is FILE" GGUF_SUFFIX " or a folder; name one of those",
                   out);
    if (settings->dtype == EXPORT_Q8_0)
        fail_usage("--dtype q8_0 is for --out FILE" GGUF_SUFFIX ", and %s would be a folder; give "
                   "such a name, or f32, f16 or bf16",
                   out);
}

// Returns the number of parameters.
static int64_t check_model(const ModelFolder *saved, const Tokenizer *tokenizer) {
    if (tokenizer->origin != TOKENIZER_MISSING && saved->shape.vocab < tokenizer->vocab)
        fail_usage("%s has %" PRId64 " ids, but the tokenizer has %" PRId64
                   "; give --tokenizer the one that the model was trained with",
                   saved->weights.origin, saved->shape.vocab, tokenizer->vocab);
    Model model = model_create(saved->shape, FORMAT_FP32);
    int64_t parameters = model_parameter_count(&model);
    model_destroy(&model);
    return parameters;
}

static void warn_if_in_checkpoint(const char *out) {
    char *parent = path_parent(out);
    if (file_exists_in(parent, TRAINER_FILE))
        warning("%s is inside a checkpoint, and is deleted with it if the run goes on; move it out",
                out);
    free(parent);
}

// ---- Progress and signals

static volatile sig_atomic_t caught_signal;

static void note_signal(int number) {
    caught_signal = number;
}

// A signal makes the next read fail, so that the export cleans up as after any other failure.
static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    for (int i = 0; i < LENGTH(numbers); i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (before.sa_handler != SIG_IGN) sigaction(numbers[i], &action, NULL); // as under nohup
    }
}

// Wraps the reader of the weights, to show the progress and to notice a signal.
typedef struct {
    const TensorSource *weights;
    bool shows_progress;
    int64_t total, done; // elements
    int64_t shown_percent;
} Watch;

static bool read_watched(void *out, const TensorSource *source, int tensor, int64_t offset,
                         int64_t bytes, Error *error) {
    Watch *watch = source->context;
    if (caught_signal) return error_set(error, "interrupted");
    watch->done += bytes / format_bytes((Format)source->tensors[tensor].type);
    int64_t percent = 100 * watch->done / watch->total;
    if (watch->shows_progress && percent > watch->shown_percent) {
        char line[48];
        snprintf(line, sizeof line, "exporting  %" PRId64 "%%", percent);
        status_line_show(line);
        watch->shown_percent = percent;
    }
    return watch->weights->read(out, watch->weights, tensor, offset, bytes, error);
}

// ---- What to do next

static bool has_chat_template(const Tokenizer *tokenizer) {
    char *text;
    Error ignored;
    chat_templates_read_default(&text, &tokenizer->files, &ignored); // the export has checked them
    bool found = text && text[0];
    free(text);
    return found;
}

static void say_how_to_run(const char *out, const ExportRequest *request) {
    const ModelShape *shape = &request->model->shape;
    if (shape->family == &gpt2_family && shape->context % LLAMA_CPP_CONTEXT_STEP != 0)
        notice("keep a text within the model's %" PRId64 " positions: llama.cpp aborts beyond them",
               shape->context);
    char *path = path_absolute(out), *from = heap_format("FROM \"%s\"", path);
    char *line = shell_quoted(from), *file = shell_quoted(out);
    notice("in Ollama:     echo %s > my-model.txt && ollama create my-model -f my-model.txt && "
           "ollama run my-model",
           line);
    if (has_chat_template(request->tokenizer))
        notice("in llama.cpp:  llama-cli -m %s", file);
    else
        notice("in llama.cpp:  llama-completion -m %s -p The -n %" PRId64, file,
               smaller(SUGGESTED_TOKENS, shape->context / 2));
    free(file), free(line), free(from), free(path);
}

void command_export(const Settings *given) {
    check_flags(given);
    Start start;
    Tokenizer tokenizer;
    start_open(&start, &tokenizer, given);
    int64_t parameters = check_model(start_model(&start), &tokenizer);

    Watch watch = {.weights = &start_model(&start)->weights,
                   .shows_progress = progress_style(given->quiet) == PROGRESS_TERMINAL,
                   .total = parameters};
    ModelFolder watched = *start_model(&start);
    watched.weights.read = read_watched;
    watched.weights.context = &watch;
    ExportRequest request = {&watched, &tokenizer, given->dtype};
    bool is_gguf = has_extension(given->out, GGUF_SUFFIX);
    Error error;
    catch_signals();
    bool ok = (is_gguf ? export_gguf : export_folder)(given->out, &request, &error);
    status_line_show("");
    if (caught_signal) raise(caught_signal);
    if (!ok) fail("%s", error.message);

    warn_if_in_checkpoint(given->out);
    if (tokenizer.origin == TOKENIZER_MISSING)
        warning("%s has no tokenizer, and so neither has %s; --tokenizer adds one", watched.path,
                given->out);
    notice("%s: %" PRId64 " parameters in %s, from %s", given->out, parameters,
           export_type_name(given->dtype), watched.path);
    if (is_gguf)
        say_how_to_run(given->out, &request);
    else
        notice("in transformers:  AutoModelForCausalLM.from_pretrained(\"%s\")", given->out);
    tokenizer_free(&tokenizer);
    start_close(&start);
}

#include "cli/run/tokenizer_choice.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/flags/flags.h"
#include "cli/run/text.h"
#include "core/io/file.h"
#include "data/checkpoint/run_files.h"
#include "data/checkpoint/side_files.h"
#include "data/checkpoint/step_folders.h"

// The value of --tokenizer. A run's folder stands for its newest checkpoint.
static bool load_named_tokenizer(Tokenizer *tokenizer, const char *name, Error *error) {
    *tokenizer = tokenizer_of_bytes();
    if (strcmp(name, "bytes") == 0) return true;
    char *latest = path_join(name, LATEST_LINK);
    const char *folder = tokenizer_is_in(latest) ? latest : name;
    bool ok = tokenizer_is_in(folder)
                  ? tokenizer_load(tokenizer, folder, error)
                  : error_set(error,
                              "--tokenizer %s: give bytes, or a folder with tokenizer.json or with "
                              "vocab.json and merges.txt",
                              name);
    free(latest);
    return ok;
}

// Learns a palette if the data is images. It is quiet: problems are reported when the data is read.
static bool learn_from_data(Tokenizer *tokenizer, const Settings *settings, Error *error) {
    *tokenizer = tokenizer_of_bytes();
    Inputs inputs, validation;
    notice_set_quiet(true);
    bool has_images =
        text_find_inputs(&inputs, &validation, settings, NULL, error) && inputs_are_images(&inputs);
    notice_set_quiet(settings->quiet);
    Palette palette;
    int side = settings->data.image_size ? (int)settings->data.image_size : PALETTE_DEFAULT_SIDE;
    bool ok = !has_images || palette_learn(&palette, &inputs, side, error);
    if (ok && has_images) *tokenizer = tokenizer_of_palette(&palette);
    inputs_free(&inputs);
    inputs_free(&validation);
    return ok;
}

void tokenizer_check_same(const Tokenizer *saved, const char *name) {
    Tokenizer named;
    Error error;
    if (!load_named_tokenizer(&named, name, &error)) fail("%s", error.message);
    tokenizer_shrink(&named, saved->vocab); // as the saved one was, to fit its model
    if (!tokenizer_equal(&named, saved))
        fail_usage("--tokenizer %s: the run has another, and a resumed run cannot change that; "
                   "leave out --tokenizer",
                   name);
    tokenizer_free(&named);
}

static bool find_tokenizer(Tokenizer *tokenizer, const ModelFolder *model, bool resumes,
                           const Settings *settings, Error *error) {
    bool has_own = model && tokenizer_is_in(model->path);
    if (settings->data.tokenizer && !(resumes && has_own))
        return load_named_tokenizer(tokenizer, settings->data.tokenizer, error);
    if (has_own) return tokenizer_load(tokenizer, model->path, error);
    if (!learn_from_data(tokenizer, settings, error)) return false;
    if (tokenizer->kind != TOKENIZER_BYTES) return true;
    tokenizer->origin = model ? TOKENIZER_MISSING : TOKENIZER_DEFAULT;
    if (settings->command == COMMAND_EXPORT) return true; // which reads no text
    if (model && (!resumes || settings_given(settings, &settings->data.paths)))
        warning("%s has %" PRId64 " ids but no tokenizer, so any text is taken as bytes; give "
                "--tokenizer DIR, or --tokenizer bytes if that is right",
                model->weights.origin, model->shape.vocab);
    return true;
}

// A token is often added without resizing the embeddings. transformers runs such a model on any
// text that lacks the token, and fails on the rest.
static void fit_to_model(Tokenizer *tokenizer, int64_t vocab) {
    int64_t count = tokenizer->vocab - vocab;
    Span first = tokenizer_token(tokenizer, (int32_t)vocab);
    if (tokenizer_shrink(tokenizer, vocab))
        warning(
            "the tokenizer adds %" PRId64 " token%s beyond the model's %" PRId64
            " ids, from \"%.*s\" on; such a token is read as ordinary text, unless you resize the "
            "model's embeddings",
            count, plural(count), vocab, (int)first.bytes, first.start);
}

bool tokenizer_choose(Tokenizer *tokenizer, const ModelFolder *model, bool resumes,
                      const Settings *settings, Error *error) {
    if (!find_tokenizer(tokenizer, model, resumes, settings, error)) return false;
    // A new model's --vocab may leave out the end of text, which the files often only imply.
    if (model || settings->shape.vocab == tokenizer->end_of_text)
        fit_to_model(tokenizer, model ? model->shape.vocab : settings->shape.vocab);
    return !model || !model->has_config || side_files_read_stops(tokenizer, model->path, error);
}

const Tokenizer *tokenizer_to_save(const Tokenizer *tokenizer, int64_t largest_id) {
    if (tokenizer->origin == TOKENIZER_MISSING) return NULL;
    return tokenizer->origin == TOKENIZER_DEFAULT && largest_id >= tokenizer->vocab ? NULL
                                                                                    : tokenizer;
}

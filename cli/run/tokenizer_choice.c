#include "cli/run/tokenizer_choice.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/run/text.h"
#include "core/io/file.h"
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
    if (!tokenizer_equal(&named, saved))
        fail_usage("--tokenizer %s: the run has another, and a resumed run cannot change that; "
                   "leave out --tokenizer",
                   name);
    tokenizer_free(&named);
}

bool tokenizer_choose(Tokenizer *tokenizer, const ModelFolder *model, bool resumes,
                      const Settings *settings, Error *error) {
    if (settings->data.tokenizer && !resumes)
        return load_named_tokenizer(tokenizer, settings->data.tokenizer, error);
    if (model && tokenizer_is_in(model->path)) return tokenizer_load(tokenizer, model->path, error);
    if (!learn_from_data(tokenizer, settings, error)) return false;
    if (model && model->shape.vocab > 4 * tokenizer->vocab)
        warning("%s has %" PRId64 " ids but no tokenizer, so text is taken as bytes; if the model "
                "was trained with one, give --tokenizer DIR",
                model->weights.origin, model->shape.vocab);
    return true;
}

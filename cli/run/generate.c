#include "cli/run/generate.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/flags/flags.h"
#include "cli/run/draw.h"
#include "cli/run/terminal.h"
#include "core/heap.h"
#include "model/sampler.h"

// An empty prompt is the start of a document, or else of a line.
static int64_t encode_prompt(int32_t *ids, const Tokenizer *tokenizer, const char *prompt) {
    if (prompt[0]) return tokenizer_encode(ids, tokenizer, prompt, (int64_t)strlen(prompt));
    if (tokenizer->end_of_text == TOKEN_NONE) return tokenizer_encode(ids, tokenizer, "\n", 1);
    ids[0] = tokenizer->end_of_text;
    return 1;
}

static bool write_failed(Error *error) {
    return error_set(error, "cannot write the sample to stdout: %s", strerror(errno));
}

static bool print_tokens(Sampler *sampler, const Tokenizer *tokenizer, const Settings *settings,
                         Error *error) {
    const char *prompt = settings->prompt;
    Terminal terminal = terminal_open(stdout);
    if (!terminal_write(&terminal, prompt, (int64_t)strlen(prompt))) return write_failed(error);
    for (int64_t i = 0; i < settings->tokens; i++) {
        int32_t token = sampler_next(sampler);
        if (token < 0) return error_set(error, "cannot sample: the model's logits are not finite");
        if (!settings->ignore_eos && tokenizer_is_stop(tokenizer, token)) break;
        int64_t bytes;
        const char *text = tokenizer_decode(&bytes, tokenizer, token);
        if (!terminal_write(&terminal, text, bytes)) return write_failed(error);
    }
    return (terminal_finish(&terminal) && terminal_write(&terminal, "\n", 1)) ||
           write_failed(error);
}

static bool generate_text(const Engine *engine, const Tokenizer *tokenizer,
                          const Settings *settings, SamplerSettings sampling, Error *error) {
    int32_t *ids = heap_allocate((int64_t)strlen(settings->prompt) + 1, sizeof(int32_t));
    int64_t length = encode_prompt(ids, tokenizer, settings->prompt);
    Sampler sampler = sampler_create(&engine->model, engine->machine.device, &engine->activations,
                                     sampling, ids, length);
    bool ok = print_tokens(&sampler, tokenizer, settings, error);
    sampler_destroy(&sampler);
    free(ids);
    return ok;
}

bool generate_sample(const char *png_path, const Engine *engine, const Tokenizer *tokenizer,
                     const Settings *settings, int64_t step, Error *error) {
    SamplerSettings sampling = {.temperature = settings->temperature,
                                .top_k = settings->top_k,
                                .top_p = settings->top_p,
                                .vocab = tokenizer->vocab,
                                .slides_by_half = settings_is_training(settings),
                                .key = {.seed = (uint64_t)settings->seed,
                                        .purpose = RANDOM_SAMPLE,
                                        .step = (uint32_t)step}};
    if (tokenizer->kind != TOKENIZER_PALETTE)
        return generate_text(engine, tokenizer, settings, sampling, error);
    // Below 1, the commonest colour takes over the image.
    if (!settings_given(settings, &settings->temperature)) sampling.temperature = 1;
    if (!draw_images(png_path, engine, &tokenizer->palette, sampling, error)) return false;
    notice("drew %s", png_path);
    return true;
}

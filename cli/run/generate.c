#include "cli/run/generate.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/flags/flags.h"
#include "cli/run/draw.h"
#include "cli/run/terminal.h"
#include "model/sampler.h"

static bool write_failed(Error *error) {
    return error_set(error, "cannot write the sample to stdout: %s", strerror(errno));
}

// `text` is working memory.
static bool print_tokens(TextBuffer *text, Sampler *sampler, const Tokenizer *tokenizer,
                         const Settings *settings, Error *error) {
    const char *prompt = settings->prompt;
    Terminal terminal = terminal_open(stdout);
    if (!terminal_write(&terminal, prompt, (int64_t)strlen(prompt))) return write_failed(error);
    for (int64_t i = 0; i < settings->tokens; i++) {
        int32_t token = sampler_next(sampler);
        if (token < 0) return error_set(error, "cannot sample: the model's logits are not finite");
        if (!settings->ignore_eos && tokenizer_is_stop(tokenizer, token)) break;
        text->bytes = 0;
        tokenizer_decode(text, tokenizer, token, i == 0 && !prompt[0]);
        if (!terminal_write(&terminal, text->start, text->bytes)) return write_failed(error);
    }
    return (terminal_finish(&terminal) && terminal_write(&terminal, "\n", 1)) ||
           write_failed(error);
}

static bool generate_text(const Engine *engine, const Tokenizer *tokenizer,
                          const Settings *settings, SamplerSettings sampling, Error *error) {
    TokenList prompt = tokenizer_encode_prompt(tokenizer, settings->prompt);
    Sampler sampler = sampler_create(&engine->model, engine->machine.device, &engine->activations,
                                     sampling, prompt.ids, prompt.count);
    TextBuffer text = {0};
    bool ok = print_tokens(&text, &sampler, tokenizer, settings, error);
    free(text.start);
    sampler_destroy(&sampler);
    free(prompt.ids);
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

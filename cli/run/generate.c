#include "cli/run/generate.h"

#include <stdlib.h>

#include "cli/flags/flags.h"
#include "cli/run/draw.h"
#include "cli/run/writer.h"

SamplerSettings generate_sampling(const Tokenizer *tokenizer, const Settings *settings,
                                  int64_t step) {
    return (SamplerSettings){.temperature = settings->temperature,
                             .top_k = settings->top_k,
                             .top_p = settings->top_p,
                             .repeat_penalty = settings->repeat_penalty,
                             .vocab = tokenizer->vocab,
                             .slides_by_half = settings_is_training(settings),
                             .key = {.seed = (uint64_t)settings->seed,
                                     .purpose = RANDOM_SAMPLE,
                                     .step = (uint32_t)step}};
}

static bool generate_text(const Engine *engine, const Tokenizer *tokenizer,
                          const Settings *settings, SamplerSettings sampling, Error *error) {
    TokenList prompt = tokenizer_encode_prompt(tokenizer, settings->prompt);
    Sampler sampler = sampler_create(&engine->model, engine->machine.device, &engine->activations,
                                     sampling, prompt.ids, prompt.count);
    Writer writer = writer_create(tokenizer, settings);
    bool ok = writer_print_prompt(&writer, span_of(settings->prompt), error) &&
              writer_run(&writer, &sampler, error);
    writer_destroy(&writer);
    sampler_destroy(&sampler);
    free(prompt.ids);
    return ok;
}

bool generate_sample(const char *png_path, const Engine *engine, const Tokenizer *tokenizer,
                     const Settings *settings, int64_t step, Error *error) {
    SamplerSettings sampling = generate_sampling(tokenizer, settings, step);
    if (tokenizer->kind != TOKENIZER_PALETTE)
        return generate_text(engine, tokenizer, settings, sampling, error);
    // Below 1, the commonest colour takes over the image.
    if (!settings_given(settings, &settings->temperature)) sampling.temperature = 1;
    if (!draw_images(png_path, engine, &tokenizer->palette, sampling, error)) return false;
    notice("drew %s", png_path);
    return true;
}

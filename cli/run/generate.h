// What a model makes by itself: text, printed after its prompt as it comes, or a grid of images.
#pragma once

#include "cli/machine/engine.h"
#include "data/tokenizer/tokenizer.h"
#include "model/sampler.h"

// What the sampling flags ask for. `step` varies the draws of a training run.
SamplerSettings generate_sampling(const Tokenizer *tokenizer, const Settings *settings,
                                  int64_t step);

// Follows the settings' prompt and sampling flags.
bool generate_sample(const char *png_path, const Engine *engine, const Tokenizer *tokenizer,
                     const Settings *settings, int64_t step, Error *error);

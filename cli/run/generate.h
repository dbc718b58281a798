// What a model makes by itself: text, printed after its prompt as it comes, or a grid of images.
#pragma once

#include "cli/machine/engine.h"
#include "data/tokenizer/tokenizer.h"

// Follows the settings' prompt and sampling flags. Text ends before a token that tokenizer_is_stop.
// `step` varies the draws of a training run.
bool generate_sample(const char *png_path, const Engine *engine, const Tokenizer *tokenizer,
                     const Settings *settings, int64_t step, Error *error);

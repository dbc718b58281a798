// Prints a prompt and what the model writes after it, as it comes.
#pragma once

#include "cli/engine.h"
#include "data/tokenizer.h"

// Follows the settings' prompt and sampling flags. `step` varies the draws of a training run.
bool generate_text(const Engine *engine, const Tokenizer *tokenizer, const Settings *settings,
                   int64_t step, Error *error);

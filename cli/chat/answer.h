// A model's answer: text that also ends where its chat template ends a turn.
#pragma once

#include "cli/machine/engine.h"
#include "cli/run/writer.h"
#include "data/chat/format.h"

Writer answer_writer(const ChatFormat *format, const Settings *settings);

// For a training run: prints the answer to a prompt that ends with the start of an assistant turn,
// and a newline. Where the activations serve fewer tokens, the model sees the last ones.
bool answer_print_sample(const Engine *engine, const ChatFormat *format, const Settings *settings,
                         const int32_t *prompt, int64_t prompt_length, int64_t step, Error *error);

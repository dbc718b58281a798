// Which tokenizer a command uses: a resumed checkpoint's, else --tokenizer, else the model's own,
// else a palette learnt from the data if that is images, else bytes.
#pragma once

#include "cli/flags/settings.h"
#include "data/checkpoint/model_folder.h"

// `model` is NULL if the weights come from the seed. `resumes` says that it is a run's checkpoint.
bool tokenizer_choose(Tokenizer *tokenizer, const ModelFolder *model, bool resumes,
                      const Settings *settings, Error *error);

// What a checkpoint should hold: NULL if bytes were only assumed, for a model that came without a
// tokenizer or for data whose largest id is no byte.
const Tokenizer *tokenizer_to_save(const Tokenizer *tokenizer, int64_t largest_id);

// Ends the program unless `name`, a value of --tokenizer, stands for the saved one.
void tokenizer_check_same(const Tokenizer *saved, const char *name);

// What a model's folder holds beside its weights, config.json and tokenizer: the model card, the
// licence, generation_config.json and the like. They are known by name, since the folder may also
// hold other weights, another trainer's state, or the user's own data.
#pragma once

#include "data/tokenizer/tokenizer.h"

#define GENERATION_FILE "generation_config.json"

bool side_file_is(const char *name);

// A file that cannot be read, or is beyond the copies' limits, is left out with a warning.
bool side_files_read(FileCopies *copies, const char *folder, Error *error);

// Sets the tokenizer's `stops` to the eos_token_id of generation_config.json, or else config.json.
bool side_files_read_stops(Tokenizer *tokenizer, const char *folder, Error *error);

// Which tokens a tokenizer adds. Over the years transformers has kept them in four files, and a
// folder may have any of them.
#pragma once

#include "core/io/json.h"
#include "data/tokenizer/added.h"

// A file that the folder lacks is zeroed.
typedef struct {
    Json description;       // tokenizer.json
    Json settings;          // tokenizer_config.json
    Json specials;          // special_tokens_map.json
    Json ids;               // added_tokens.json
    bool has_gpt2_defaults; // a bos_token, eos_token or unk_token that is not named is END_OF_TEXT
} AddedFiles;

// Lists the tokens, without ids, in the order in which new ones are to be numbered.
bool added_load(AddedTokens *added, const AddedFiles *files, Error *error);

// After added_load: the text of the eos_token, or END_OF_TEXT if none is named.
const char *added_files_eos(const AddedFiles *files);

void added_files_free(AddedFiles *files);

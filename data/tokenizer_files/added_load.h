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

// The text of the token that has a role such as "eos_token", or NULL.
const char *added_files_role(const AddedFiles *files, const char *role);

void added_files_free(AddedFiles *files);

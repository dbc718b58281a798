// Reads the stage "model" of tokenizer.json, or GPT-2's vocab.json and merges.txt.
#pragma once

#include "core/io/json.h"
#include "data/tokenizer/added.h"
#include "data/tokenizer/bpe.h"

// Before the rest of the file is read, so that another kind of tokenizer is refused as such.
bool bpe_check_model(const Json *root, Error *error);

// Both fill a Bpe that has only `is_byte_level` set, and is to be freed whatever the outcome. They
// number the added tokens too: one that the vocabulary spells has that id, and the others follow
// it.
bool bpe_read_model(Bpe *bpe, AddedTokens *added, const Json *model, Error *error);
bool bpe_read_pair(Bpe *bpe, AddedTokens *added, const Json *vocab, Span merges,
                   const char *merges_origin, Error *error);

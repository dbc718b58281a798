// Tokens as text, on stdout, with the scored ones in brackets.
#pragma once

#include "data/token_stream.h"

#define SHOW_OPEN "⟦"
#define SHOW_CLOSE "⟧"

// `is_scored` is [count], or NULL for no brackets. It adds no newline.
bool show_tokens(const Tokenizer *tokenizer, const int32_t *ids, const bool *is_scored,
                 int64_t count, Error *error);

// `tokenize --show`: the first chats, or the beginning of a text. It reads no further.
bool show_examples(const Inputs *inputs, const CorpusOptions *options, Error *error);

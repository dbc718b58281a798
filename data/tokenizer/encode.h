// Runs the stages on a text.
#pragma once

#include "data/tokenizer/stages.h"

// As tokenizer_encode.
void encode_text(TokenList *out, const Stages *stages, Span text, TextStart start);

// One thread's working memory. Kept from text to text, it remembers the words that it has seen.
typedef struct Encoder Encoder;

// An added token that `accepts` refuses is encoded as ordinary text.
Encoder *encoder_create(const Stages *stages, AddedFilter *accepts, const void *context);
void encoder_free(Encoder *encoder); // NULL may be freed too

// Appends the text's ids, with no special tokens around them.
void encoder_encode(TokenList *out, Encoder *encoder, Span text, TextStart start);

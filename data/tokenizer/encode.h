// Runs the stages on a text.
#pragma once

#include "data/tokenizer/stages.h"

// As tokenizer_encode.
void encode_text(TokenList *out, const Stages *stages, Span text, TextStart start);

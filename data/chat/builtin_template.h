// Our own chat templates, for a model that has none.
//
//   chatml   <|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n
//   plain    User:\nHi\n\nAssistant:\nHello END\n\n
//
// END is the end-of-text token, or with none the control character ETX, U+0003. Both templates
// begin with the beginning token if the tokenizer puts one before every text.
#pragma once

#include "data/tokenizer/tokenizer.h"

#define BUILTIN_ENDING_BYTE "\x03"

bool builtin_template_is(const char *name);

// A new string, or NULL if the tokenizer lacks the template's tokens.
char *builtin_template_create(const char *name, const Tokenizer *tokenizer, Error *error);

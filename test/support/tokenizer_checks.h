// What the tests of the tokenizer share.
#pragma once

#include "test/support/data_support.h"

// The ids of a text from its document's start. They last until the test ends.
TokenList encode_whole(const Tokenizer *tokenizer, const char *text, int64_t bytes);
void check_ids(TokenList found, const int32_t *wanted, int64_t count);

// Checks the tokens of a text, as the vocabulary has them, each followed by a bar.
void check_tokens(const Tokenizer *tokenizer, const char *text, const char *wanted);

// Cuts the text wherever the tokenizer says, after each number of its bytes. Returns how many
// different places there were.
int check_cuts(const Tokenizer *tokenizer, const char *text, int64_t bytes);

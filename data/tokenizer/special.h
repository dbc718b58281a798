// The stage "post_processor", which puts special tokens around each document.
#pragma once

#include "core/io/json.h"
#include "data/tokenizer/span.h"

#define END_OF_TEXT "<|endoftext|>" // as GPT-2 spells it

// Written between two documents, it has them encoded apart with the end-of-text token between,
// however that token is spelled and matched. It is not UTF-8, so no real text holds it.
#define DOCUMENT_BREAK "\xfe<document>\xff"

typedef struct {
    int32_t begin, end; // the ids added before and after a document, or TOKEN_NONE
} Specials;

#define SPECIALS_NONE ((Specials){TOKEN_NONE, TOKEN_NONE})

// The ids are not checked against the vocabulary.
bool specials_read(Specials *specials, const Json *root, Error *error);

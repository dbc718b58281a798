// A tokenizer as tokenizer.json describes it: a list of stages, through which a text passes in the
// order below. Each has a file of its own, and encode.c runs them.
#pragma once

#include "data/tokenizer/added.h"
#include "data/tokenizer/bpe.h"
#include "data/tokenizer/decode.h"
#include "data/tokenizer/normalize.h"
#include "data/tokenizer/special.h"
#include "data/tokenizer/split.h"

typedef struct Stages {
    AddedTokens raw_tokens;        // added.c takes these out of the text as it stands,
    Normalizer normalizer;         // normalize.c rewrites the rest,
    AddedTokens normalized_tokens; // added.c takes these out of that,
    Splitter splitter;             // split.c splits the rest into words,
    Bpe bpe;                       // merge.c turns each word into tokens,
    Specials specials;             // and special.c says which go around a document.
    Decoder decoder;               // decode.c is the way back.

    AddedTokens added;    // those of both kinds, as the files spell them
    bool parts_documents; // a DOCUMENT_BREAK in the text ends a document
    int32_t separator;    // the id that it becomes, or TOKEN_NONE
    int32_t named_begin, named_unknown, named_padding; // bos_token, unk_token, pad_token
} Stages;

// Whether they are one ByteLevel step and the merges.
bool stages_are_gpt2(const Stages *stages);

// Derives the two lists of tokens to look for, and the separator of documents.
void stages_prepare(Stages *stages, int32_t end_of_text);
// Forgets the added tokens from the id `vocab` on. The stages must then be prepared again.
void stages_shrink(Stages *stages, int32_t vocab);

bool stages_equal(const Stages *a, const Stages *b); // in how they encode
void stages_free(Stages *stages);                    // and the Stages itself, which may be NULL

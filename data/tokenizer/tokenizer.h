// From text or images to token ids, and back.
#pragma once

#include "core/io/file_copies.h"
#include "core/io/json.h"
#include "data/image/palette.h"
#include "data/tokenizer/special.h"

#define TOKENIZER_FILE "tokenizer.json"
#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"

typedef enum {
    TOKENIZER_BYTES,   // a byte's id is its value
    TOKENIZER_BPE,     // GPT-2's byte-level byte-pair encoding
    TOKENIZER_PALETTE, // for images: it encodes no text
} TokenizerKind;

typedef enum {
    TOKENIZER_KNOWN,   // it was named, came with the model, or was learnt from the data
    TOKENIZER_DEFAULT, // bytes, for a new model
    TOKENIZER_MISSING, // bytes, in place of the one that a model came without
} TokenizerOrigin;

enum { TOKENIZER_MAX_STOPS = 64 };

typedef struct Bpe Bpe; // data/tokenizer/bpe.h

typedef struct {
    TokenizerKind kind;
    int64_t vocab;       // ids run from 0 to vocab - 1
    int32_t end_of_text; // what DOCUMENT_BREAK becomes, or an image's start; or TOKEN_NONE
    Bpe *bpe;
    Palette palette;

    TokenizerOrigin origin;
    FileCopies files; // that it was loaded from, with its chat templates
    bool needs_class; // its files name no class, and beside a config.json would get GPT-2's
    int32_t stops[TOKENIZER_MAX_STOPS]; // more ids that end a sample, which the model names
    int stop_count;
} Tokenizer;

Tokenizer tokenizer_of_bytes(void);
Tokenizer tokenizer_of_palette(const Palette *palette);

// The tokenizer of a model's folder, or the byte tokenizer if the folder has none.
bool tokenizer_load(Tokenizer *tokenizer, const char *folder, Error *error);
bool tokenizer_is_in(const char *folder);
void tokenizer_free(Tokenizer *tokenizer); // a zeroed one may be freed too

// Adds the folder's files that belong to a tokenizer, whether or not they make a whole one.
bool tokenizer_read_files(FileCopies *files, const char *folder, Error *error);

// Forgets the added tokens from the id `vocab` on, so that their text is spelled out. It does
// nothing, and returns false, if there are none or the vocabulary proper does not fit either.
bool tokenizer_shrink(Tokenizer *tokenizer, int64_t vocab);

// Writes the files that Hugging Face's AutoTokenizer opens: those that it came in, if any.
bool tokenizer_save(const Tokenizer *tokenizer, const char *folder, Error *error);

bool tokenizer_equal(const Tokenizer *a, const Tokenizer *b);

// Returns the number of ids. `ids` has room for one for each byte of the text. A long text is
// shared among the OpenMP threads.
int64_t tokenizer_encode(int32_t *ids, const Tokenizer *tokenizer, const char *text, int64_t bytes);

// For a text that is still being read: the length of a prefix that can be encoded alone, with the
// same ids whatever follows. It is near the end, or 0 if there is no such place, as within one
// endless word.
int64_t tokenizer_safe_cut(const Tokenizer *tokenizer, const char *text, int64_t bytes);

// Whether a sample ends at this id.
bool tokenizer_is_stop(const Tokenizer *tokenizer, int32_t id);

// The bytes that an id stands for, with no NUL after them. An id that the tokenizer lacks has none.
const char *tokenizer_decode(int64_t *bytes, const Tokenizer *tokenizer, int32_t id);

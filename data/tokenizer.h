// Text to token ids and back. The byte tokenizer gives each byte its own value as an id.
#pragma once

#include "core/error.h"

enum { TOKEN_NONE = -1 };

typedef struct {
    int64_t vocab;       // ids run from 0 to vocab - 1
    int32_t end_of_text; // or TOKEN_NONE
} Tokenizer;

Tokenizer tokenizer_of_bytes(void);

// The tokenizer of a model's folder, or the byte tokenizer if the folder has none.
bool tokenizer_load(Tokenizer *tokenizer, const char *folder, Error *error);
bool tokenizer_is_in(const char *folder);

// Writes the files that Hugging Face's AutoTokenizer opens.
bool tokenizer_save(const Tokenizer *tokenizer, const char *folder, Error *error);

bool tokenizer_equal(const Tokenizer *a, const Tokenizer *b);

// Returns the number of ids. `ids` has room for one for each byte of the text.
int64_t tokenizer_encode(int32_t *ids, const Tokenizer *tokenizer, const char *text, int64_t bytes);

// The bytes that an id stands for, with no NUL after them. An id that the tokenizer lacks has none.
const char *tokenizer_decode(int64_t *bytes, const Tokenizer *tokenizer, int32_t id);

// From text or images to token ids, and back.
#pragma once

#include "core/io/file_copies.h"
#include "core/io/json.h"
#include "data/image/palette.h"
#include "data/tokenizer/special.h"

#define TOKENIZER_FILE "tokenizer.json"
#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define TOKENIZER_PLAIN_CLASS "PreTrainedTokenizerFast" // takes tokenizer.json as it is

typedef enum {
    TOKENIZER_BYTES,   // a byte's id is its value
    TOKENIZER_BPE,     // a list of stages around a byte-pair encoding
    TOKENIZER_PALETTE, // for images: it encodes no text
} TokenizerKind;

typedef enum {
    TOKENIZER_KNOWN,   // it was named, came with the model, or was learnt from the data
    TOKENIZER_DEFAULT, // bytes, for a new model
    TOKENIZER_MISSING, // bytes, in place of the one that a model came without
} TokenizerOrigin;

enum { TOKENIZER_MAX_STOPS = 64 };

typedef struct Stages Stages; // data/tokenizer/stages.h

typedef struct {
    TokenizerKind kind;
    int64_t vocab;       // ids run from 0 to vocab - 1
    int32_t end_of_text; // what stands between documents, or an image's start; or TOKEN_NONE
    Stages *stages;
    Palette palette;

    TokenizerOrigin origin;
    FileCopies files;        // that it was loaded from, with its chat templates
    bool needs_class;        // its files name no class, and beside a config.json would get GPT-2's
    bool config_needs_class; // the same, but its files cannot say so: a new config.json must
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

// The ids that every document gets around it.
Specials tokenizer_specials(const Tokenizer *tokenizer);
// Whether documents need a DOCUMENT_BREAK between them. If not, they are simply joined.
bool tokenizer_parts_documents(const Tokenizer *tokenizer);

// Appends the ids of a text, which may hold several documents. Each has its special tokens, but the
// last lacks its end, since it may go on. A long text is shared among the team's threads.
void tokenizer_encode(TokenList *out, const Tokenizer *tokenizer, Span text, TextStart start);

// The ids that a model is to continue: at least one, and never two beginning tokens. An empty
// prompt is the start of a document, or else of a line.
TokenList tokenizer_encode_prompt(const Tokenizer *tokenizer, const char *prompt);

typedef struct {
    int64_t at;
    TextStart start; // of the text from there on
} TextCut;

// For a text that is still being read: a place where it can be cut, so that the two parts have the
// ids of the whole, whatever follows. It is near the end, or at 0 if there is no such place, as
// within one endless word.
TextCut tokenizer_safe_cut(const Tokenizer *tokenizer, Span text);

// Whether a sample ends at this id.
bool tokenizer_is_stop(const Tokenizer *tokenizer, int32_t id);

// An id's entry in the vocabulary. It is empty for an id that the tokenizer lacks.
Span tokenizer_token(const Tokenizer *tokenizer, int32_t id);

// Appends the bytes that an id stands for in a text. `is_first` if it starts the text.
void tokenizer_decode(TextBuffer *text, const Tokenizer *tokenizer, int32_t id, bool is_first);

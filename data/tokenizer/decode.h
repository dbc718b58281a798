// The stage "decoder", from tokens back to text. A byte-level token is its own bytes. One in
// SentencePiece's style has U+2581 for a space or "<0x0A>" for a byte, and the first loses the
// space that was put before the text.
#pragma once

#include "data/tokenizer/span.h"
#include "data/tokenizer/stage_json.h"

typedef struct {
    enum { DECODE_REPLACE, DECODE_BYTE_FALLBACK, DECODE_STRIP, DECODE_JOIN } kind;
    StepCharacter from, to;
    bool drops_in_first; // DECODE_REPLACE puts nothing in the first token
    bool is_first_only;  // DECODE_STRIP takes one `from` off the start of no other token
} DecodeStep;

typedef struct {
    DecodeStep steps[STAGE_MAX_STEPS];
    int count;
    bool is_fused; // while it is read: the tokens have been joined into one text
} Decoder;

bool decoder_read(Decoder *decoder, const Json *root, bool is_byte_level, Error *error);

// Appends a token's text, which may be part of a character. `is_first` if it starts the text.
void decode_token(TextBuffer *text, const Decoder *decoder, Span token, bool is_first);

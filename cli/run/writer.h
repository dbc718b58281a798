// Prints a model's text on stdout as its tokens are drawn. The text ends before a token that
// tokenizer_is_stop, or before a stop text, which may span tokens or lie within one: so what may be
// the start of a stop text is held back until that is known.
#pragma once

#include "cli/flags/settings.h"
#include "cli/run/terminal.h"
#include "data/tokenizer/tokenizer.h"
#include "model/sampler.h"

typedef struct {
    const Tokenizer *tokenizer;
    const Settings *settings; // for --tokens, --stop and --ignore-eos
    int32_t end_token;        // one more token that ends the text, or TOKEN_NONE
    Span ending;              // one more stop text, or empty

    Terminal terminal;
    bool follows_prompt;
    TokenList tokens; // drawn so far, without one that ended the text
    TextBuffer text;  // theirs, up to any stop text
    int64_t printed;  // bytes of `text`
    bool has_ended;   // at a token or a stop text, rather than at --tokens
} Writer;

// Ends the program if a --stop is empty.
void writer_check_flags(const Settings *settings);

Writer writer_create(const Tokenizer *tokenizer, const Settings *settings);
void writer_destroy(Writer *writer);

// Prints what the text goes on from. Stop texts are not looked for in it.
bool writer_print_prompt(Writer *writer, Span prompt, Error *error);

bool writer_wants_more(const Writer *writer);
// Draws one token, and prints what can be printed.
bool writer_draw(Writer *writer, Sampler *sampler, Error *error);
// Its second half, for a piece of text.
bool writer_add(Writer *writer, Span piece, Error *error);
// Prints what was held back, and a newline.
bool writer_finish(Writer *writer, Error *error);

// Draws for as long as it wants more, and finishes.
bool writer_run(Writer *writer, Sampler *sampler, Error *error);

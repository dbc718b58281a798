// The end of a text, as GPT-2 spells it and as this program marks it.
#pragma once

#define END_OF_TEXT "<|endoftext|>"

// Written between two documents, it has them encoded apart with the end-of-text token between,
// however that token is spelled and matched. It is not UTF-8, so no real text holds it.
#define DOCUMENT_BREAK "\xfe<document>\xff"

enum { TOKEN_NONE = -1 }; // in place of an id

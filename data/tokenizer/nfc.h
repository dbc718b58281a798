// Unicode's canonical composition, NFC (UAX #15). It is optional: it needs utf8proc.
#pragma once

#include "data/tokenizer/span.h"

bool nfc_is_built_in(void);

// Appends the text in NFC. Bytes that are not UTF-8 are kept.
void nfc_append(TextBuffer *out, Span text);

// UTF-8 (RFC 3629): a code point is one to four bytes.
#pragma once

#include "core/shared.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { UTF8_MAX_BYTES = 4 };
enum { UTF8_REPLACEMENT = 0xfffd }; // the code point that stands for a broken character

// The length of the character that starts `text`, of which `bytes` (at least 1) may be read. It is
// 0 for one that is cut short, overlong, a surrogate or beyond U+10FFFF.
int utf8_length(const char *text, int64_t bytes);

// Returns the number of bytes written.
int utf8_encode(char *out, uint32_t code_point);

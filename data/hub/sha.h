// SHA-1 and SHA-256 (FIPS 180-4), by which the hub names a file's contents.
#pragma once

#include "core/shared.h"

// Each value is the number of hexadecimal digits in the hash.
typedef enum { SHA_1 = 40, SHA_256 = 64 } ShaKind;

enum { SHA_BLOCK_BYTES = 64 };

typedef struct {
    ShaKind kind;
    uint32_t state[8];
    uint8_t block[SHA_BLOCK_BYTES]; // the bytes since the last whole block
    int64_t bytes;
} Sha;

typedef struct {
    char text[SHA_256 + 1];
} ShaDigits;

Sha sha_begin(ShaKind kind);
void sha_add(Sha *sha, const void *data, int64_t bytes);
ShaDigits sha_finish(Sha *sha);

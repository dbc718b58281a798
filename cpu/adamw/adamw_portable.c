// The optimizer's kernels for any processor, vectorized as far as its baseline allows.
#include "cpu/adamw/adamw.h"

INLINED void adamw_random(uint16_t *random, RandomKey key, int64_t first) {
    for (int call = 0; call < BLOCK_SIZE / RANDOM_HALVES_PER_CALL; call++) {
        RandomBits bits = random_bits(key, (uint64_t)(first / RANDOM_HALVES_PER_CALL + call));
        for (int half = 0; half < RANDOM_HALVES_PER_CALL; half++)
            random[call * RANDOM_HALVES_PER_CALL + half] = (uint16_t)random_half(bits, half);
    }
}

INLINED void adamw_unpack(uint32_t *codes, const void *packed, int bits) {
    const uint8_t *bytes = packed;
    if (bits == 4) {
        for (int i = 0; i < BLOCK_SIZE / 2; i++) {
            codes[2 * i] = bytes[i] & 0xfU;
            codes[2 * i + 1] = bytes[i] >> 4;
        }
        return;
    }
    for (int i = 0; i < BLOCK_SIZE; i++) codes[i] = moment_code(packed, bits, i);
}

INLINED void adamw_pack(void *packed, const uint32_t *codes, int bits) {
    uint8_t *bytes = packed;
    if (bits == 4) {
        for (int i = 0; i < BLOCK_SIZE / 2; i++)
            bytes[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
        return;
    }
    for (int i = 0; i < BLOCK_SIZE; i++) moment_put_code(packed, bits, i, codes[i]);
}

INLINED void adamw_look_up(float *out, const uint8_t *codes, const float *book, float scale) {
    for (int i = 0; i < BLOCK_SIZE; i += 2) {
        out[i] = book[codes[i / 2] & 0xf] * scale;
        out[i + 1] = book[codes[i / 2] >> 4] * scale;
    }
}

INLINED void adamw_search(uint32_t *codes, const float *values, const float *boundaries) {
    for (int i = 0; i < BLOCK_SIZE; i++) {
        uint32_t code = 0;
        UNROLLED
        for (int k = 0; k < BOOK_SIZE - 1; k++) code += values[i] > boundaries[k];
        codes[i] = code;
    }
}

const AdamWKernels cpu_adamw_portable = ADAMW_KERNELS;

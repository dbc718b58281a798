// Loads a block of a chunk's array as fp32, and stores it again. A whole block of fp32 is worked on
// in place. Any other is decoded into spare room on the stack.
//
// Every loop runs over exactly BLOCK_SIZE elements, with its format already chosen, so the compiler
// turns it into a few vector instructions of whatever target it is building. A short block is
// padded with zeros on the way in, and cut on the way out.
#pragma once

#include "optim/factored.h"
#include "optim/math/master.h"

// For a function whose arguments must become constants in its loops.
#define INLINED static inline __attribute__((always_inline))
#define VECTORIZED _Pragma("omp simd")
#define ALIGNED _Alignas(64)

enum { PREFETCH_ELEMENTS = 20 * BLOCK_SIZE, CACHE_LINE_BITS = 512, BOOK_SIZE = 16 };

typedef struct {
    const UpdateRule *rule;
    const Chunk *chunk;
    int64_t at;              // elements from the chunk's start
    int count;               // at most BLOCK_SIZE
    const RandomLine *lines; // the tensor's, by RandomPurpose; only a store needs them
} Block;

// Room for a block's codes: its elements' stored bits, 32, 16, 8 or 4 of them.
typedef union {
    ALIGNED float floats[BLOCK_SIZE];
    uint16_t halves[BLOCK_SIZE];
    uint8_t bytes[BLOCK_SIZE];
} Codes;

// ---- What the file of each target defines ----

// The 16 random bits of each element of the block that starts at element `first` of its tensor.
INLINED void adamw_random(uint16_t *random, RandomKey key, int64_t first);

// Between a block of packed codes of 16, 8 or 4 bits, and a code in each 32-bit word.
INLINED void adamw_unpack(uint32_t *codes, const void *packed, int bits);
INLINED void adamw_pack(void *packed, const uint32_t *codes, int bits);

// out[i] = book[code i] * scale, for a block of codes that are packed two to a byte.
INLINED void adamw_look_up(float *out, const uint8_t *codes, const float *book, float scale);

// codes[i] = how many of BOOK_SIZE rising boundaries lie below values[i]. The last is infinite.
INLINED void adamw_search(uint32_t *codes, const float *values, const float *boundaries);

// ---- Random bits ----

static void block_random_halves(uint32_t *random, const Block *block, RandomPurpose purpose) {
    ALIGNED uint16_t halves[BLOCK_SIZE];
    RandomKey key = rounding_key(block->rule, block->chunk, purpose);
    adamw_random(halves, key, block->chunk->first + block->at);
    adamw_unpack(random, halves, 16);
}

INLINED void block_random(uint32_t *random, const Block *block, RandomPurpose purpose,
                          bool from_line) {
    if (!from_line) {
        block_random_halves(random, block, purpose);
        return;
    }
    RandomLine line = block->lines[purpose];
    int64_t first = block->chunk->first + block->at;
    for (int i = 0; i < BLOCK_SIZE; i++) random[i] = rounding_line_word(line, first, i);
}

// ---- Codes ----

// Copies codes that are fewer than a block, or that start in the middle of a byte.
static void block_copy_ragged(uint8_t *restrict out, const Block *block, const uint8_t *array,
                              int bits) {
    const uint8_t *bytes = array + block->at * bits / 8;
    int whole_bytes = block->count * bits / 8;
    memset(out, 0, BLOCK_SIZE * bits / 8);
    if (block->at * bits % 8 == 0)
        memcpy(out, bytes, whole_bytes);
    else
        for (int i = 0; i < whole_bytes; i++) out[i] = (uint8_t)(bytes[i] >> 4 | bytes[i + 1] << 4);
    if (block->count * bits % 8 != 0)
        out[whole_bytes] = (uint8_t)moment_code(array, bits, block->at + block->count - 1);
}

// Prefetches a later block of an array, so that memory is busy while this one is computed. A
// prefetch past the array's end is harmless.
INLINED void block_prefetch(const Block *block, const void *array, int bits) {
    const char *later = (const char *)array + (uint64_t)(block->at + PREFETCH_ELEMENTS) * bits / 8;
    UNROLLED
    for (int bit = 0; bit < BLOCK_SIZE * bits; bit += CACHE_LINE_BITS)
        __builtin_prefetch(later + bit / 8);
}

// Where to read a whole block of codes: in the array itself if possible, and otherwise in `spare`.
INLINED const void *block_source(Codes *spare, const Block *block, const void *array, int bits) {
    block_prefetch(block, array, bits);
    if (block->count == BLOCK_SIZE && block->at * bits % 8 == 0)
        return (const char *)array + block->at * bits / 8;
    block_copy_ragged((uint8_t *)spare, block, array, bits);
    return spare;
}

// Where to write a whole block of codes. block_finish then completes the store.
INLINED void *block_target(Codes *spare, const Block *block, void *array, int bits) {
    return block->count == BLOCK_SIZE ? (char *)array + block->at * bits / 8 : (void *)spare;
}

INLINED void block_finish(void *array, const Block *block, Codes *spare, int bits) {
    if (block->count == BLOCK_SIZE) return;
    if (block->count * bits % 8 != 0) spare->bytes[block->count / 2] &= 0xf;
    memcpy((char *)array + block->at * bits / 8, spare, divide_up(block->count * bits, 8));
}

INLINED void block_clear_padding(float *values, const Block *block) {
    for (int i = block->count; i < BLOCK_SIZE; i++) values[i] = 0.0F;
}

INLINED void block_load_codes(uint32_t *codes, const Block *block, StateArray array, int bits) {
    Codes spare;
    adamw_unpack(codes, block_source(&spare, block, block->chunk->state[array], bits), bits);
}

INLINED void block_store_codes(const Block *block, StateArray array, int bits,
                               const uint32_t *codes) {
    Codes spare;
    adamw_pack(block_target(&spare, block, block->chunk->state[array], bits), codes, bits);
    block_finish(block->chunk->state[array], block, &spare, bits);
}

// ---- Arrays of numbers ----

INLINED Array block_source_as(Codes *spare, Format format, const Block *block, const void *array) {
    return (Array){(void *)block_source(spare, block, array, 8 * (int)format_bytes(format)),
                   format};
}

INLINED void block_load_as(float *out, Format format, const Block *block, const void *array) {
    Codes spare;
    Array in = block_source_as(&spare, format, block, array);
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++) out[i] = array_load(in, i);
}

static void block_widen(float *out, const Block *block, Array array) {
    switch (array.format) {
    case FORMAT_FP32: block_load_as(out, FORMAT_FP32, block, array.data); break;
    case FORMAT_BF16: block_load_as(out, FORMAT_BF16, block, array.data); break;
    default: block_load_as(out, FORMAT_FP16, block, array.data);
    }
}

INLINED bool block_is_in_place(const Block *block, Array array) {
    return array.format == FORMAT_FP32 && block->count == BLOCK_SIZE;
}

// Returns the block's values: the array's own, or `spare`.
INLINED float *block_load(float *spare, const Block *block, Array array) {
    if (block_is_in_place(block, array)) {
        block_prefetch(block, array.data, 32);
        return (float *)array.data + block->at;
    }
    block_widen(spare, block, array);
    return spare;
}

INLINED void block_store_as(void *array, Format format, const Block *block, const float *values) {
    int bits = 8 * (int)format_bytes(format);
    Codes spare;
    block_prefetch(block, array, bits);
    Array out = {block_target(&spare, block, array, bits), format};
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++) array_store(out, i, values[i]);
    block_finish(array, block, &spare, bits);
}

static void block_narrow(Array array, const Block *block, const float *values) {
    switch (array.format) {
    case FORMAT_FP32: block_store_as(array.data, FORMAT_FP32, block, values); break;
    case FORMAT_BF16: block_store_as(array.data, FORMAT_BF16, block, values); break;
    default: block_store_as(array.data, FORMAT_FP16, block, values);
    }
}

// `values` are what block_load returned.
INLINED void block_store(Array array, const Block *block, const float *values) {
    if (!block_is_in_place(block, array)) block_narrow(array, block, values);
}

// ---- Masters ----

static Array block_master_array(const Block *block, StateArray array) {
    return (Array){block->chunk->state[array], master_format(block->chunk->recipe.master)};
}

INLINED void block_add_residual_as(float *w, const Block *block, Master master) {
    ALIGNED uint32_t residual[BLOCK_SIZE];
    block_load_codes(residual, block, STATE_RESIDUAL, master_residual_bits(master));
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++)
        w[i] = master_decode(master, (StoredMaster){w[i], residual[i]});
}

INLINED float *block_load_master(float *spare, const Block *block) {
    Master master = block->chunk->recipe.master;
    float *w = block_load(spare, block, block_master_array(block, STATE_MASTER));
#define ADD_RESIDUAL(kind, ...)                                                                    \
    if (master_has_residual(kind) && master == (kind)) block_add_residual_as(w, block, kind);
    MASTERS(ADD_RESIDUAL)
#undef ADD_RESIDUAL
    return w;
}

INLINED void block_round_master_as(const Block *block, Master master, bool stochastic,
                                   const float *w) {
    ALIGNED uint32_t random[BLOCK_SIZE];
    if (stochastic)
        block_random(random, block, RANDOM_ROUND_MASTER, master_draws_from_line(master));
    ALIGNED uint32_t values[BLOCK_SIZE], residuals[BLOCK_SIZE];
    for (int i = 0; i < BLOCK_SIZE; i++) {
        StoredMaster stored = master_encode(master, w[i], stochastic, stochastic ? random[i] : 0);
        values[i] = float_to_bits(stored.value) >> 16;
        residuals[i] = stored.residual;
    }
    block_store_codes(block, STATE_MASTER, 16, values);
    if (master_has_residual(master))
        block_store_codes(block, STATE_RESIDUAL, master_residual_bits(master), residuals);
}

INLINED void block_round_master_of(const Block *block, Master master, const float *w) {
    if (master_is_stochastic(master, block->rule->rounding))
        block_round_master_as(block, master, true, w);
    else
        block_round_master_as(block, master, false, w);
}

// For a master of 16 bits.
static void block_round_master(const Block *block, const float *w) {
    Master master = block->chunk->recipe.master;
#define ROUND_MASTER(kind, name, format, ...)                                                      \
    if ((format) != FORMAT_FP32 && master == (kind)) block_round_master_of(block, kind, w);
    MASTERS(ROUND_MASTER)
#undef ROUND_MASTER
}

// Stores the master, and the weights from the master as it was stored. `w` may be overwritten.
INLINED void block_store_master(const Block *block, float *w) {
    Array master = block_master_array(block, STATE_MASTER);
    Array weights = block->chunk->weights;
    if (master.format == FORMAT_FP32) {
        block_store(master, block, w);
    } else {
        block_round_master(block, w);
        if (weights.data) block_widen(w, block, master);
    }
    if (weights.data) block_narrow(weights, block, w);
}

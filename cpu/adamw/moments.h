// Loads and stores a block of either moment, with the scales that it needs. A function that ends in
// `_as` is inlined once for each row of ENCODINGS, with that row as a constant. The switches of
// optim/math/moment.h then fold away, and each encoding gets a vectorized loop of its own.
#pragma once

#include "cpu/adamw/block.h"

// ---- Scales ----

static float *block_scale(const Block *block, StateArray scales) {
    return (float *)block->chunk->state[scales] + block->at / BLOCK_SIZE;
}

// Magnitudes order as their bits do, and an integer maximum vectorizes.
static float block_largest_magnitude(const float *values) {
    int32_t largest = 0;
    for (int i = 0; i < BLOCK_SIZE; i++) {
        int32_t bits = (int32_t)float_to_bits(fabsf(values[i]));
        largest = bits > largest ? bits : largest;
    }
    return float_from_bits((uint32_t)largest);
}

// The first of the values with the largest magnitude. As signed integers the largest positive
// value's bits are the greatest, and as unsigned ones the most negative value's.
static float block_largest_element(const float *values) {
    int32_t highest = 0;
    uint32_t lowest = float_to_bits(-0.0F);
    for (int i = 0; i < BLOCK_SIZE; i++) {
        uint32_t bits = float_to_bits(values[i]);
        highest = (int32_t)bits > highest ? (int32_t)bits : highest;
        lowest = bits > lowest ? bits : lowest;
    }
    float positive = float_from_bits((uint32_t)highest), negative = float_from_bits(lowest);
    if (positive != -negative) return positive > -negative ? positive : negative;
    int first = 0;
    while (fabsf(values[first]) != positive) first++;
    return values[first];
}

INLINED void row_spread_margins(float *restrict out, const Chunk *chunk, Margins margins,
                                int64_t row, int64_t column, int64_t count) {
    const float *columns = margins.column + column;
    if (chunk->recipe.v == ENCODING_FACTORED) {
        float ratio = factored_row_ratio(margins.row[row], *margins.row_mean);
        for (int64_t i = 0; i < count; i++) out[i] = factored_second_moment(ratio, columns[i]);
    } else {
        for (int64_t i = 0; i < count; i++) out[i] = four_bit_scale_v(margins.row[row], columns[i]);
    }
}

static void block_spread_by_rows(float *out, const Block *block, Margins margins) {
    const Chunk *chunk = block->chunk;
    int64_t row = (chunk->first + block->at) / chunk->columns;
    int64_t column = (chunk->first + block->at) % chunk->columns;
    for (int64_t done = 0; done < block->count; row++, column = 0) {
        int64_t run = smaller(block->count - done, chunk->columns - column);
        row_spread_margins(out + done, chunk, margins, row, column, run);
        done += run;
    }
    block_clear_padding(out, block);
}

// What a matrix's margins give each element: v itself if it is factored, and otherwise the scale of
// its code. Most blocks lie within a row.
INLINED void block_spread_margins(float *out, const Block *block, Margins margins) {
    const Chunk *chunk = block->chunk;
    int64_t row = (chunk->first + block->at) / chunk->columns;
    int64_t column = (chunk->first + block->at) % chunk->columns;
    if (block->count == BLOCK_SIZE && column + BLOCK_SIZE <= chunk->columns)
        row_spread_margins(out, chunk, margins, row, column, BLOCK_SIZE);
    else
        block_spread_by_rows(out, block, margins);
}

// ---- The paper's four bits: its code book fits in a register, so a look-up beats arithmetic ----

INLINED void block_decode_m_4bit(float *out, const Block *block, float scale) {
    ALIGNED float book[BOOK_SIZE];
    UNROLLED
    for (int code = 0; code < BOOK_SIZE; code++) book[code] = four_bit_decode_m(code);
    Codes spare;
    adamw_look_up(out, block_source(&spare, block, block->chunk->state[STATE_M], 4), book, scale);
}

INLINED void block_encode_m_4bit(uint32_t *codes, const float *m, float scale) {
    ALIGNED float boundaries[BOOK_SIZE], fractions[BLOCK_SIZE];
    UNROLLED
    for (int code = 0; code < BOOK_SIZE; code++) boundaries[code] = four_bit_halfway_m(code);
    for (int i = 0; i < BLOCK_SIZE; i++) fractions[i] = moment_fraction(m[i], scale);
    adamw_search(codes, fractions, boundaries);
}

// ---- The first moment ----

static Array block_fp32_array(const Block *block, StateArray array) {
    return (Array){block->chunk->state[array], FORMAT_FP32};
}

INLINED void block_decode_m_as(float *m, Encoding encoding, const Block *block) {
    ALIGNED uint32_t codes[BLOCK_SIZE];
    block_load_codes(codes, block, STATE_M, encoding_bits(encoding));
    float scale = encoding_is_quantized(encoding) ? *block_scale(block, STATE_M_SCALE) : 1.0F;
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++) m[i] = first_moment_decode(encoding, codes[i], scale);
}

INLINED float *block_load_m_as(float *spare, Encoding encoding, const Block *block) {
    if (encoding == ENCODING_FP32)
        return block_load(spare, block, block_fp32_array(block, STATE_M));
    if (encoding_bits(encoding) == 0)
        memset(spare, 0, BLOCK_SIZE * sizeof(float));
    else if (encoding == ENCODING_4BIT)
        block_decode_m_4bit(spare, block, *block_scale(block, STATE_M_SCALE));
    else
        block_decode_m_as(spare, encoding, block);
    block_clear_padding(spare, block);
    return spare;
}

// Returns the block's values: the array's own, or `spare`.
INLINED float *block_load_m(float *spare, const Block *block) {
    Encoding chosen = block->chunk->recipe.m;
#define LOAD_M(row, ...)                                                                           \
    if (chosen == (row) && encoding_is_for(row, FOR_M)) return block_load_m_as(spare, row, block);
    ENCODINGS(LOAD_M)
    __builtin_unreachable();
}

INLINED void block_encode_m_as(const Block *block, Encoding encoding, const float *m) {
    bool stochastic = first_moment_is_stochastic(encoding, block->rule->rounding);
    float scale = 1.0F;
    if (encoding_is_quantized(encoding)) {
        scale = first_moment_has_signed_scale(encoding, stochastic) ? block_largest_element(m)
                                                                    : block_largest_magnitude(m);
        *block_scale(block, STATE_M_SCALE) = scale = moment_flush(scale);
    }
    ALIGNED uint32_t codes[BLOCK_SIZE];
    if (stochastic) {
        ALIGNED uint32_t random[BLOCK_SIZE];
        block_random(random, block, RANDOM_ROUND_M, first_moment_draws_from_line(encoding));
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = first_moment_encode(encoding, m[i], scale, true, random[i]);
    } else if (encoding == ENCODING_4BIT) {
        block_encode_m_4bit(codes, m, scale);
    } else {
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = first_moment_encode(encoding, m[i], scale, false, 0);
    }
    block_store_codes(block, STATE_M, encoding_bits(encoding), codes);
}

INLINED void block_store_m_as(const Block *block, Encoding encoding, const float *m) {
    if (encoding == ENCODING_FP32)
        block_store(block_fp32_array(block, STATE_M), block, m);
    else if (encoding_bits(encoding) > 0)
        block_encode_m_as(block, encoding, m);
}

// `m` is what block_load_m returned, and has been flushed.
INLINED void block_store_m(const Block *block, const float *m) {
    Encoding chosen = block->chunk->recipe.m;
#define STORE_M(row, ...)                                                                          \
    if (chosen == (row) && encoding_is_for(row, FOR_M)) block_store_m_as(block, row, m);
    ENCODINGS(STORE_M)
}

// ---- The second moment, or its running maximum. A factored one has only margins. ----
//
// Beside a ratio, `m` is the block's first moment, which is converted here while v's codes are at
// hand. Otherwise it is NULL.

INLINED void block_decode_v_as(float *restrict v, float *restrict m, Encoding encoding,
                               const Block *block, StateArray array) {
    ALIGNED float scales[BLOCK_SIZE];
    bool spread = encoding_has_margins(encoding);
    if (spread) block_spread_margins(scales, block, block->chunk->old_margins);
    float scale = encoding_has_block_scales(encoding) ? *block_scale(block, STATE_V_SCALE) : 1.0F;
    ALIGNED uint32_t codes[BLOCK_SIZE];
    block_load_codes(codes, block, array, encoding_bits(encoding));
    if (m) {
        VECTORIZED
        for (int i = 0; i < BLOCK_SIZE; i++) {
            v[i] = second_moment_decode(encoding, codes[i], spread ? scales[i] : scale);
            m[i] = ratio_to_moment(
                m[i], second_moment_root(encoding, codes[i], spread ? scales[i] : scale));
        }
    } else {
        for (int i = 0; i < BLOCK_SIZE; i++)
            v[i] = second_moment_decode(encoding, codes[i], spread ? scales[i] : scale);
    }
    block_clear_padding(v, block);
}

// For a v that has no codes.
static void block_ratios_to_m(float *restrict m, const float *v) {
    for (int i = 0; i < BLOCK_SIZE; i++) m[i] = ratio_to_moment(m[i], ratio_root(v[i]));
}

static void block_m_to_ratios(float *restrict m, const float *v) {
    for (int i = 0; i < BLOCK_SIZE; i++) m[i] = ratio_from_moment(m[i], ratio_root(v[i]));
}

INLINED float *block_load_v_as(float *spare, float *m, Encoding encoding, const Block *block,
                               StateArray array) {
    float *v = spare;
    if (encoding == ENCODING_FP32) {
        v = block_load(spare, block, block_fp32_array(block, array));
        if (m) block_ratios_to_m(m, v);
    } else if (encoding == ENCODING_FACTORED) {
        if (m) block_spread_margins(v, block, block->chunk->old_margins);
        if (m) block_ratios_to_m(m, v);
        block_spread_margins(v, block, block->chunk->new_margins);
    } else {
        block_decode_v_as(v, m, encoding, block, array);
    }
    return v;
}

// Returns the block's values: the array's own, or `spare`. A factored v is the new one already.
INLINED float *block_load_v(float *spare, float *m, const Block *block, StateArray array) {
    Encoding chosen = block->chunk->recipe.v;
#define LOAD_V(row, ...)                                                                           \
    if (chosen == (row) && encoding_is_for(row, FOR_V))                                            \
        return block_load_v_as(spare, m, row, block, array);
    ENCODINGS(LOAD_V)
    __builtin_unreachable();
}

INLINED void block_encode_v_as(float *restrict m, const Block *block, StateArray array,
                               Encoding encoding, const float *v) {
    ALIGNED float scales[BLOCK_SIZE];
    bool spread = encoding_has_margins(encoding);
    if (spread) block_spread_margins(scales, block, block->chunk->new_margins);
    float scale = 1.0F;
    if (encoding_has_block_scales(encoding)) {
        scale = block_largest_magnitude(v);
        *block_scale(block, STATE_V_SCALE) = scale;
    }
    ALIGNED uint32_t codes[BLOCK_SIZE];
    if (second_moment_is_stochastic(encoding, block->chunk->recipe.m, block->rule->rounding)) {
        ALIGNED uint32_t random[BLOCK_SIZE];
        block_random(random, block, array == STATE_V ? RANDOM_ROUND_V : RANDOM_ROUND_VMAX,
                     second_moment_draws_from_line(encoding));
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] =
                second_moment_encode(encoding, v[i], spread ? scales[i] : scale, true, random[i]);
    } else {
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = second_moment_encode(encoding, v[i], spread ? scales[i] : scale, false, 0);
    }
    block_store_codes(block, array, encoding_bits(encoding), codes);
    if (!m) return;
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++)
        m[i] = ratio_from_moment(
            m[i], second_moment_root(encoding, codes[i], spread ? scales[i] : scale));
}

INLINED void block_store_v_as(float *m, const Block *block, StateArray array, Encoding encoding,
                              const float *v) {
    if (encoding == ENCODING_FP32) block_store(block_fp32_array(block, array), block, v);
    if (encoding != ENCODING_FP32 && encoding != ENCODING_FACTORED)
        block_encode_v_as(m, block, array, encoding, v);
    else if (m)
        block_m_to_ratios(m, v);
}

// `v` is what block_load_v returned, and has been flushed.
INLINED void block_store_v(float *m, const Block *block, StateArray array, const float *v) {
    Encoding chosen = block->chunk->recipe.v;
#define STORE_V(row, ...)                                                                          \
    if (chosen == (row) && encoding_is_for(row, FOR_V)) block_store_v_as(m, block, array, row, v);
    ENCODINGS(STORE_V)
}

// Loads and stores a block of either moment, with the scales that it needs. The switches turn the
// recipe's encoding into a constant, so that each encoding gets a vectorized loop of its own.
#pragma once

#include "cpu/adamw_block.h"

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

// The first of the values with the largest magnitude.
static float block_largest_element(const float *values) {
    float largest = block_largest_magnitude(values);
    int first = BLOCK_SIZE - 1;
    for (int i = 0; i < BLOCK_SIZE; i++) {
        int candidate = fabsf(values[i]) == largest ? i : BLOCK_SIZE;
        first = candidate < first ? candidate : first;
    }
    return values[first];
}

// What a matrix's margins give each element, a row at a time: v itself if it is factored, and
// otherwise the scale of its code.
static void block_spread_margins(float *restrict out, const Block *block, Margins margins) {
    const Chunk *chunk = block->chunk;
    int64_t row = (chunk->first + block->at) / chunk->columns;
    int64_t column = (chunk->first + block->at) % chunk->columns;
    for (int64_t done = 0; done < block->count; row++, column = 0) {
        int64_t run = smaller(block->count - done, chunk->columns - column);
        const float *columns = margins.column + column;
        if (chunk->recipe.v == ENCODING_FACTORED) {
            float share = factored_row_share(margins.row[row], *chunk->row_mean);
            for (int64_t i = 0; i < run; i++)
                out[done + i] = factored_second_moment(share, columns[i]);
        } else {
            for (int64_t i = 0; i < run; i++)
                out[done + i] = four_bit_scale_v(margins.row[row], columns[i]);
        }
        done += run;
    }
    block_clear_padding(out, block);
}

// ---- The first moment ----

INLINED void block_load_m_as(float *m, Encoding encoding, const Block *block) {
    ALIGNED uint32_t codes[BLOCK_SIZE];
    if (encoding != ENCODING_NONE) block_load_codes(codes, block, STATE_M, encoding_bits(encoding));
    float scale = encoding_is_quantized(encoding) ? *block_scale(block, STATE_M_SCALE) : 1.0F;
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++)
        m[i] = encoding == ENCODING_NONE ? 0.0F : first_moment_decode(encoding, codes[i], scale);
}

// A book of 16 entries fits in a register, where looking up is faster than decoding.
static void block_load_m_4bit(float *m, const Block *block) {
    ALIGNED uint32_t codes[BLOCK_SIZE];
    block_load_codes(codes, block, STATE_M, 4);
    ALIGNED float book[16];
    UNROLLED
    for (int code = 0; code < 16; code++)
        book[code] = first_moment_decode(ENCODING_4BIT, code, 1.0F);
    adamw_look_up(m, codes, book, *block_scale(block, STATE_M_SCALE));
}

static void block_load_m(float *m, const Block *block) {
    switch (block->chunk->recipe.m) {
    case ENCODING_FP32: block_load_m_as(m, ENCODING_FP32, block); break;
    case ENCODING_BF16: block_load_m_as(m, ENCODING_BF16, block); break;
    case ENCODING_8BIT: block_load_m_as(m, ENCODING_8BIT, block); break;
    case ENCODING_4BIT: block_load_m_4bit(m, block); break;
    default: block_load_m_as(m, ENCODING_NONE, block);
    }
    block_clear_padding(m, block);
}

INLINED void block_store_m_as(const Block *block, Encoding encoding, const float *m) {
    bool stochastic = first_moment_is_stochastic(encoding, block->rule->rounding);
    float scale = 1.0F;
    if (encoding_is_quantized(encoding)) {
        scale = stochastic ? block_largest_element(m) : block_largest_magnitude(m);
        *block_scale(block, STATE_M_SCALE) = scale;
    }
    ALIGNED uint32_t codes[BLOCK_SIZE];
    if (stochastic) {
        ALIGNED uint16_t random[BLOCK_SIZE];
        block_random(random, block, RANDOM_ROUND_M);
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = first_moment_encode(encoding, m[i], scale, true, random[i]);
    } else {
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = first_moment_encode(encoding, m[i], scale, false, 0);
    }
    block_store_codes(block, STATE_M, encoding_bits(encoding), codes);
}

// `m` has been flushed.
static void block_store_m(const Block *block, const float *m) {
    switch (block->chunk->recipe.m) {
    case ENCODING_FP32: block_store_m_as(block, ENCODING_FP32, m); break;
    case ENCODING_BF16: block_store_m_as(block, ENCODING_BF16, m); break;
    case ENCODING_8BIT: block_store_m_as(block, ENCODING_8BIT, m); break;
    case ENCODING_4BIT: block_store_m_as(block, ENCODING_4BIT, m); break;
    default: break;
    }
}

// ---- The second moment, or its running maximum. A factored one has only margins. ----

INLINED void block_load_v_as(float *v, Encoding encoding, const Block *block, StateArray array) {
    ALIGNED uint32_t codes[BLOCK_SIZE];
    block_load_codes(codes, block, array, encoding_bits(encoding));
    ALIGNED float scales[BLOCK_SIZE];
    bool spread = encoding_has_margins(encoding);
    if (spread) block_spread_margins(scales, block, block->chunk->old_margins);
    float scale = encoding_has_block_scales(encoding) ? *block_scale(block, STATE_V_SCALE) : 1.0F;
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++)
        v[i] = second_moment_decode(encoding, codes[i], spread ? scales[i] : scale);
}

static void block_load_v(float *v, const Block *block, StateArray array) {
    switch (block->chunk->recipe.v) {
    case ENCODING_FP32: block_load_v_as(v, ENCODING_FP32, block, array); break;
    case ENCODING_BF16: block_load_v_as(v, ENCODING_BF16, block, array); break;
    case ENCODING_8BIT: block_load_v_as(v, ENCODING_8BIT, block, array); break;
    case ENCODING_4BIT: block_load_v_as(v, ENCODING_4BIT, block, array); break;
    case ENCODING_4BIT_BLOCK: block_load_v_as(v, ENCODING_4BIT_BLOCK, block, array); break;
    default: break;
    }
    block_clear_padding(v, block);
}

INLINED void block_store_v_as(const Block *block, StateArray array, Encoding encoding,
                              const float *v) {
    ALIGNED float scales[BLOCK_SIZE];
    bool spread = encoding_has_margins(encoding);
    if (spread) block_spread_margins(scales, block, block->chunk->new_margins);
    float scale = 1.0F;
    if (encoding_has_block_scales(encoding)) {
        scale = block_largest_magnitude(v);
        *block_scale(block, STATE_V_SCALE) = scale;
    }
    ALIGNED uint32_t codes[BLOCK_SIZE];
    if (second_moment_is_stochastic(encoding, block->rule->rounding)) {
        ALIGNED uint16_t random[BLOCK_SIZE];
        block_random(random, block, array == STATE_V ? RANDOM_ROUND_V : RANDOM_ROUND_VMAX);
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = second_moment_encode(encoding, v[i], scale, true, random[i]);
    } else {
        for (int i = 0; i < BLOCK_SIZE; i++)
            codes[i] = second_moment_encode(encoding, v[i], spread ? scales[i] : scale, false, 0);
    }
    block_store_codes(block, array, encoding_bits(encoding), codes);
}

// `v` has been flushed.
static void block_store_v(const Block *block, StateArray array, const float *v) {
    switch (block->chunk->recipe.v) {
    case ENCODING_FP32: block_store_v_as(block, array, ENCODING_FP32, v); break;
    case ENCODING_BF16: block_store_v_as(block, array, ENCODING_BF16, v); break;
    case ENCODING_8BIT: block_store_v_as(block, array, ENCODING_8BIT, v); break;
    case ENCODING_4BIT: block_store_v_as(block, array, ENCODING_4BIT, v); break;
    case ENCODING_4BIT_BLOCK: block_store_v_as(block, array, ENCODING_4BIT_BLOCK, v); break;
    default: break;
    }
}

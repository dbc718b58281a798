// Decodes and encodes a block of either moment. The switches turn the recipe's encoding into a
// constant, so that each encoding gets a vectorized loop of its own.
#pragma once

#include "cpu/adamw_block.h"

INLINED float *block_scale(const Chunk *chunk, StateArray scales, int64_t at) {
    return (float *)chunk->state[scales] + at / BLOCK_SIZE;
}

INLINED void block_load_m_as(float *m, Encoding encoding, const Chunk *chunk, int64_t at,
                             int count) {
    BLOCK_OF(uint32_t) codes[BLOCK_SIZE];
    block_load_codes(codes, chunk->state[STATE_M], encoding_bits(encoding), at, count);
    float scale = encoding_is_quantized(encoding) ? *block_scale(chunk, STATE_M_SCALE, at) : 1.0F;
    EACH(i, count) m[i] = first_moment_decode(encoding, codes[i], scale);
}

INLINED void block_load_m(float *m, const Chunk *chunk, int64_t at, int count) {
    switch (chunk->recipe.m) {
    case ENCODING_FP32: block_load_m_as(m, ENCODING_FP32, chunk, at, count); break;
    case ENCODING_BF16: block_load_m_as(m, ENCODING_BF16, chunk, at, count); break;
    case ENCODING_8BIT: block_load_m_as(m, ENCODING_8BIT, chunk, at, count); break;
    case ENCODING_4BIT: block_load_m_as(m, ENCODING_4BIT, chunk, at, count); break;
    default: block_fill(m, 0.0F, count);
    }
}

INLINED void block_store_m_as(Encoding encoding, const UpdateRule *rule, const Chunk *chunk,
                              int64_t at, const float *m, int count) {
    bool stochastic = first_moment_is_stochastic(encoding, rule->rounding);
    float scale = 1.0F;
    if (encoding_is_quantized(encoding)) {
        scale = stochastic ? block_largest_element(m, count) : block_largest_magnitude(m, count);
        *block_scale(chunk, STATE_M_SCALE, at) = scale;
    }
    BLOCK_OF(uint32_t) codes[BLOCK_SIZE];
    if (stochastic) {
        BLOCK_OF(uint16_t) random[BLOCK_SIZE];
        block_random(random, rounding_key(rule, chunk, RANDOM_ROUND_M), chunk->first + at);
        EACH(i, count) codes[i] = first_moment_encode(encoding, m[i], scale, true, random[i]);
    } else {
        EACH(i, count) codes[i] = first_moment_encode(encoding, m[i], scale, false, 0);
    }
    block_store_codes(chunk->state[STATE_M], encoding_bits(encoding), at, codes, count);
}

// `m` has been flushed.
INLINED void block_store_m(const UpdateRule *rule, const Chunk *chunk, int64_t at, const float *m,
                           int count) {
    switch (chunk->recipe.m) {
    case ENCODING_FP32: block_store_m_as(ENCODING_FP32, rule, chunk, at, m, count); break;
    case ENCODING_BF16: block_store_m_as(ENCODING_BF16, rule, chunk, at, m, count); break;
    case ENCODING_8BIT: block_store_m_as(ENCODING_8BIT, rule, chunk, at, m, count); break;
    case ENCODING_4BIT: block_store_m_as(ENCODING_4BIT, rule, chunk, at, m, count); break;
    default: break;
    }
}

INLINED void block_load_v_as(float *v, Encoding encoding, const Chunk *chunk, StateArray array,
                             int64_t at, int count) {
    BLOCK_OF(uint32_t) codes[BLOCK_SIZE];
    block_load_codes(codes, chunk->state[array], encoding_bits(encoding), at, count);
    BLOCK_OF(float) scales[BLOCK_SIZE];
    bool spread = encoding_has_margins(encoding);
    if (spread) block_spread_margins(scales, chunk, chunk->old_margins, at, count);
    float scale =
        encoding_has_block_scales(encoding) ? *block_scale(chunk, STATE_V_SCALE, at) : 1.0F;
    EACH(i, count) v[i] = second_moment_decode(encoding, codes[i], spread ? scales[i] : scale);
}

// `array` is STATE_V or STATE_VMAX, and is not factored.
INLINED void block_load_v(float *v, const Chunk *chunk, StateArray array, int64_t at, int count) {
    switch (chunk->recipe.v) {
    case ENCODING_FP32: block_load_v_as(v, ENCODING_FP32, chunk, array, at, count); break;
    case ENCODING_BF16: block_load_v_as(v, ENCODING_BF16, chunk, array, at, count); break;
    case ENCODING_8BIT: block_load_v_as(v, ENCODING_8BIT, chunk, array, at, count); break;
    case ENCODING_4BIT: block_load_v_as(v, ENCODING_4BIT, chunk, array, at, count); break;
    default: block_load_v_as(v, ENCODING_4BIT_BLOCK, chunk, array, at, count);
    }
}

INLINED void block_store_v_as(Encoding encoding, const UpdateRule *rule, const Chunk *chunk,
                              StateArray array, int64_t at, const float *v, int count) {
    BLOCK_OF(float) scales[BLOCK_SIZE];
    bool spread = encoding_has_margins(encoding);
    if (spread) block_spread_margins(scales, chunk, chunk->new_margins, at, count);
    float scale = 1.0F;
    if (encoding_has_block_scales(encoding)) {
        scale = block_largest_magnitude(v, count);
        *block_scale(chunk, STATE_V_SCALE, at) = scale;
    }
    BLOCK_OF(uint32_t) codes[BLOCK_SIZE];
    if (second_moment_is_stochastic(encoding, rule->rounding)) {
        RandomPurpose purpose = array == STATE_V ? RANDOM_ROUND_V : RANDOM_ROUND_VMAX;
        BLOCK_OF(uint16_t) random[BLOCK_SIZE];
        block_random(random, rounding_key(rule, chunk, purpose), chunk->first + at);
        EACH(i, count) codes[i] = second_moment_encode(encoding, v[i], scale, true, random[i]);
    } else {
        EACH(i, count)
        codes[i] = second_moment_encode(encoding, v[i], spread ? scales[i] : scale, false, 0);
    }
    block_store_codes(chunk->state[array], encoding_bits(encoding), at, codes, count);
}

// `v` has been flushed.
INLINED void block_store_v(const UpdateRule *rule, const Chunk *chunk, StateArray array, int64_t at,
                           const float *v, int count) {
    switch (chunk->recipe.v) {
    case ENCODING_FP32: block_store_v_as(ENCODING_FP32, rule, chunk, array, at, v, count); break;
    case ENCODING_BF16: block_store_v_as(ENCODING_BF16, rule, chunk, array, at, v, count); break;
    case ENCODING_8BIT: block_store_v_as(ENCODING_8BIT, rule, chunk, array, at, v, count); break;
    case ENCODING_4BIT: block_store_v_as(ENCODING_4BIT, rule, chunk, array, at, v, count); break;
    default: block_store_v_as(ENCODING_4BIT_BLOCK, rule, chunk, array, at, v, count);
    }
}

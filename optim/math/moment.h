// A moment as it is stored: one decode and one encode for each encoding. A `code` is an element's
// stored bits, as many as encoding_bits says. A quantized moment also has a `scale`:
//
//   first moment    its block's largest magnitude. For a ratio, or under stochastic rounding, that
//                   element with its sign (the first, on a tie), so that it is exact
//   second moment   its block's maximum, or the smaller of its row's and its column's
//   4bit-root       a 16th of the root of the latter
//   factored        v itself, since there is no code
//
// To store a moment: flush it, find its scale, flush that, and encode. Under a ratio, the `m` of
// these functions is the u of optim/ratio.h, so v is loaded first and stored first.
//
// No switch here has a default, so the compiler names any encoding that one of them forgets.
#pragma once

#include <float.h>

#include "optim/4bit.h"
#include "optim/8bit.h"
#include "optim/bf16.h"
#include "optim/math/encoding.h"
#include "optim/ratio.h"

// A moment whose gradient has stopped decays into the subnormals, where many processors are slow.
SHARED float moment_flush(float moment) {
    return fabsf(moment) < FLT_MIN ? 0.0F : moment;
}

SHARED float moment_larger(float a, float b) {
    return a > b ? a : b;
}

// A zero scale belongs to moments that are all zero.
SHARED float moment_divisor(float scale) {
    return scale == 0.0F ? 1.0F : scale;
}

SHARED float moment_fraction(float moment, float scale) {
    return moment / moment_divisor(scale);
}

// Code number `index` of an array of codes of 32, 16, 8 or 4 bits.
SHARED uint32_t moment_code(const void *codes, int bits, int64_t index) {
    if (bits == 32) return float_to_bits(((const float *)codes)[index]);
    if (bits == 16) return ((const uint16_t *)codes)[index];
    if (bits == 8) return ((const uint8_t *)codes)[index];
    return (uint32_t)(((const uint8_t *)codes)[index / 2] >> (index % 2 * 4)) & 0xfU;
}

// The inverse of moment_code, for codes that come in order.
SHARED void moment_put_code(void *codes, int bits, int64_t index, uint32_t code) {
    uint8_t *bytes = (uint8_t *)codes;
    if (bits == 32) ((float *)codes)[index] = float_from_bits(code);
    if (bits == 16) ((uint16_t *)codes)[index] = (uint16_t)code;
    if (bits == 8) bytes[index] = (uint8_t)code;
    if (bits == 4) bytes[index / 2] = (uint8_t)(index % 2 ? bytes[index / 2] | code << 4 : code);
}

SHARED bool first_moment_is_stochastic(Encoding encoding, Rounding rounding) {
    if (encoding == ENCODING_BF16 || encoding_is_ratio(encoding))
        return rounding != ROUNDING_NEAREST;
    return encoding_is_quantized(encoding) && rounding == ROUNDING_STOCHASTIC;
}

// Whether its random bits come from a RandomLine.
SHARED bool first_moment_draws_from_line(Encoding encoding) {
    return encoding_is_ratio(encoding);
}

SHARED bool first_moment_has_signed_scale(Encoding encoding, bool stochastic) {
    return stochastic || encoding_is_ratio(encoding);
}

SHARED float first_moment_decode(Encoding encoding, uint32_t code, float scale) {
    switch (encoding) {
    case ENCODING_FP32: return float_from_bits(code);
    case ENCODING_BF16: return bf16_to_float((uint16_t)code);
    case ENCODING_8BIT:
    case ENCODING_8BIT_RATIO: return eight_bit_decode_m_fast(code) * scale;
    case ENCODING_4BIT: return four_bit_decode_m_fast(code) * scale;
    case ENCODING_4BIT_RATIO: return ratio_decode_4bit(code) * scale;
    case ENCODING_4BIT_ROOT:
    case ENCODING_4BIT_BLOCK:
    case ENCODING_FACTORED:
    case ENCODING_NONE:
    case ENCODING_COUNT: break;
    }
    return 0.0F;
}

SHARED uint32_t first_moment_encode(Encoding encoding, float m, float scale, bool stochastic,
                                    uint32_t random) {
    float threshold = stochastic ? rounding_threshold(random) : 0.5F;
    float dither = stochastic ? rounding_dither(random) : 0.0F;
    switch (encoding) {
    case ENCODING_FP32: return float_to_bits(m);
    case ENCODING_BF16: return bf16_round(m, stochastic, random);
    case ENCODING_8BIT:
        return stochastic ? eight_bit_encode_m_stochastic(moment_fraction(m, scale), threshold)
                          : eight_bit_encode_m_fast(moment_fraction(m, scale));
    case ENCODING_4BIT: return four_bit_encode_m_fast(moment_fraction(m, scale), threshold);
    case ENCODING_8BIT_RATIO: return ratio_encode_8bit(m, moment_divisor(scale), dither);
    case ENCODING_4BIT_RATIO: return ratio_encode_4bit(m, moment_divisor(scale), dither);
    case ENCODING_4BIT_ROOT:
    case ENCODING_4BIT_BLOCK:
    case ENCODING_FACTORED:
    case ENCODING_NONE:
    case ENCODING_COUNT: break;
    }
    return 0;
}

// Rounded to nearest, v cannot follow beta2 = 0.999: a step changes it by less than half the gap
// between two codes. Beside any m but a ratio, an 8bit v is still rounded so, as it was released.
SHARED bool second_moment_is_stochastic(Encoding encoding, Encoding m, Rounding rounding) {
    if (rounding == ROUNDING_NEAREST) return false;
    return encoding == ENCODING_BF16 || encoding == ENCODING_4BIT_ROOT ||
           (encoding == ENCODING_8BIT && encoding_is_ratio(m));
}

SHARED bool second_moment_draws_from_line(Encoding encoding) {
    return encoding_is_quantized(encoding);
}

// Between the largest v of a row or a column, which a checkpoint holds, and the kernels' margin. A
// square root undoes a square exactly, so saving and loading change no bit.
SHARED float second_moment_margin(Encoding encoding, float maximum) {
    return encoding == ENCODING_4BIT_ROOT ? four_bit_root_unit(maximum) : maximum;
}

SHARED float second_moment_maximum(Encoding encoding, float margin) {
    return encoding == ENCODING_4BIT_ROOT ? four_bit_decode_root(15, margin) : margin;
}

SHARED float second_moment_decode(Encoding encoding, uint32_t code, float scale) {
    switch (encoding) {
    case ENCODING_FP32:
    case ENCODING_BF16: return first_moment_decode(encoding, code, scale);
    case ENCODING_8BIT: return eight_bit_decode_v(code) * scale;
    case ENCODING_4BIT:
    case ENCODING_4BIT_BLOCK: return four_bit_decode_v(code) * scale;
    case ENCODING_4BIT_ROOT: return four_bit_decode_root(code, scale);
    case ENCODING_FACTORED: return scale;
    case ENCODING_8BIT_RATIO:
    case ENCODING_4BIT_RATIO:
    case ENCODING_NONE:
    case ENCODING_COUNT: break;
    }
    return 0.0F;
}

// The root of what second_moment_decode gives, for a ratio. Some codes stand for roots already.
SHARED float second_moment_root(Encoding encoding, uint32_t code, float scale) {
    if (encoding == ENCODING_8BIT) return eight_bit_root_v(code) * sqrtf(scale);
    if (encoding == ENCODING_4BIT_ROOT) return four_bit_root(code, scale);
    return ratio_root(second_moment_decode(encoding, code, scale));
}

SHARED uint32_t second_moment_encode(Encoding encoding, float v, float scale, bool stochastic,
                                     uint32_t random) {
    float dither = stochastic ? rounding_dither(random) : 0.0F;
    switch (encoding) {
    case ENCODING_FP32:
    case ENCODING_BF16: return first_moment_encode(encoding, v, scale, stochastic, random);
    case ENCODING_8BIT:
        return stochastic ? eight_bit_encode_v_stochastic(v, scale, dither)
                          : eight_bit_encode_v(moment_fraction(v, scale));
    case ENCODING_4BIT:
    case ENCODING_4BIT_BLOCK: return four_bit_encode_v(moment_fraction(v, scale));
    case ENCODING_4BIT_ROOT: return four_bit_encode_root(v, scale, dither);
    case ENCODING_8BIT_RATIO:
    case ENCODING_4BIT_RATIO:
    case ENCODING_FACTORED:
    case ENCODING_NONE:
    case ENCODING_COUNT: break;
    }
    return 0;
}

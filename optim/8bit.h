// Moments in eight bits, with a scale for each block (Dettmers et al., "8-bit Optimizers via
// Block-wise Quantization", 2021). A code stands for a fraction x of its block's largest magnitude.
// Most fractions are small, so x is companded, as in Databricks' FlashOptim: a curve spreads the
// small values over more codes.
//
//   first moment    code = round(127 * 2x / (1 + |x|)), a signed byte
//   second moment   code k stands for x = ((k + 1) / 256)^2, so that none stands for zero
//
// The preset 8bit gives the first moment's codes to m / sqrt(v) instead (see optim/ratio.h), and
// rounds both moments stochastically.
#pragma once

#include <math.h>

#include "optim/math/rounding.h"

// ---- The first moment

// From a fraction in [-1, 1] to a level in [-127, 127], and back.
SHARED float eight_bit_compand(float fraction) {
    return 254.0F * fraction / (1.0F + fabsf(fraction));
}

SHARED float eight_bit_expand(float level) {
    return level / (254.0F - fabsf(level));
}

SHARED float eight_bit_decode_m(uint32_t code) {
    return eight_bit_expand((float)(int8_t)code);
}

SHARED uint32_t eight_bit_encode_m(float fraction) {
    return (uint8_t)(int32_t)rintf(eight_bit_compand(fraction));
}

// To be unbiased, the probability of rounding up comes from the decoded values, not the levels:
// `chance` is (magnitude - expand(low)) / (expand(low + 1) - expand(low)), multiplied out.
SHARED uint32_t eight_bit_encode_m_stochastic(float fraction, float threshold) {
    float magnitude = fabsf(fraction);
    int32_t level = (int32_t)eight_bit_compand(magnitude);
    float low = (float)level;
    float chance = (magnitude * (254.0F - low) - low) * (253.0F - low) * (1.0F / 254.0F);
    level += chance > (level == 0 ? rounding_threshold_at_zero(threshold) : threshold);
    return (uint32_t)(fraction < 0.0F ? -level : level) & 0xffU;
}

// ---- The second moment

SHARED float eight_bit_root_v(uint32_t code) {
    return (float)(int32_t)(code + 1) / 256.0F;
}

SHARED float eight_bit_decode_v(uint32_t code) {
    return eight_bit_root_v(code) * eight_bit_root_v(code);
}

// Halfway between j^2 and (j + 1)^2 lies (j + 1/2)^2 + 1/4, hence the quarter.
SHARED uint32_t eight_bit_encode_v(float fraction) {
    return rounding_to_code(sqrtf(fabsf(fraction * 65536.0F - 0.25F)) - 1.0F, 255);
}

SHARED uint32_t eight_bit_encode_v_stochastic(float v, float scale, float dither) {
    return rounding_to_square(v, sqrtf(scale) / 256.0F, dither);
}

// ---- The first moment again, with the same results, as the kernels run it: all in 32-bit lanes.

SHARED float eight_bit_decode_m_fast(uint32_t code) {
    return eight_bit_expand(rounding_from_signed_byte(code));
}

SHARED uint32_t eight_bit_encode_m_fast(float fraction) {
    return rounding_to_signed_byte(eight_bit_compand(fraction));
}

// A first moment stored as the step that it makes. One scale serves a whole block, so a code's
// error has the size of the block's loudest element, and AdamW then divides it by the element's own
// sqrt(v): a quiet element beside a loud one moves far too much. But m / sqrt(v) is of one size for
// loud and quiet elements alike, so that is what is quantized:
//
//   to store    u = m / sqrt(v'), or 0 where v' is 0
//   to load     m = u * sqrt(v')
//
// Here v' is the second moment as it is stored, rounded or factored. Its error cancels, so in exact
// arithmetic this is still AdamW. u is rounded stochastically, at zero too: to nearest, a code that
// decays by a tenth would round back to itself, and its weight would never come to rest.
//
// This is --moment1 4bit-ratio and 8bit-ratio. A block's scale is its u of largest magnitude, with
// its sign.
#pragma once

#include <float.h>

#include "optim/8bit.h"

// AdamW bounds u only while beta1^2 < beta2. A v' that would give more than this counts as 0, so
// that neither u nor the m that it gives back can overflow.
#define RATIO_MOST 0x1p60F

// sqrt(v'). A factored v' can round up to infinity, and 0 times that would be a NaN.
SHARED float ratio_root(float stored_v) {
    uint32_t bits = float_to_bits(stored_v), most = float_to_bits(FLT_MAX);
    return sqrtf(float_from_bits(bits < most ? bits : most));
}

SHARED float ratio_from_moment(float m, float root) {
    float u = m / root;
    return fabsf(m) < RATIO_MOST * root ? u : 0.0F;
}

SHARED float ratio_to_moment(float u, float root) {
    return u * root;
}

// ---- Four bits: code k stands for (k - 7) / 8 of the scale, so 0 and 1 are exact

SHARED float ratio_decode_4bit(uint32_t code) {
    return (float)((int32_t)code - 7) / 8.0F;
}

// `dither` is 0 to round to nearest. The cast rounds towards zero, so all below -7/8 gets code 0.
SHARED uint32_t ratio_encode_4bit(float u, float scale, float dither) {
    float eighths = u * (1.0F / scale) * 8.0F;
    return (uint32_t)(int32_t)(eighths + (7.5F + dither));
}

// ---- Eight bits: the codes of optim/8bit.h

// The level is eight_bit_compand(u / scale), in one division. It is rounded in proportion to its
// distance between levels, which the curve biases by at most 1/500 of the gap between two codes.
SHARED uint32_t ratio_encode_8bit(float u, float scale, float dither) {
    float level = u / (fabsf(scale) + fabsf(u)) * copysignf(254.0F, scale);
    return rounding_to_signed_byte(level + dither);
}

// Moments in four bits (Li, Chen and Zhu, "Memory Efficient Optimizers with 4-bit States", 2023).
// A code stands for a fraction of a scale. The even element takes a byte's low nibble.
//
//   m = book[code] * the largest |m| in its block
//   v = (code + 1) / 16 * min(the largest v in its row, the largest v in its column)
//
// Most of a block is far smaller than its largest value, so m's code book is dense near zero. No
// code of v is zero, since a v rounded to zero would make the next step m / eps. Large values of v
// lie along whole rows and columns, so those give a tighter scale than a block would.
//
// That is --optimizer 4bit-paper, which starts slowly and can let a rare token's row run away. The
// preset 4bit stores m as optim/ratio.h does, and v as 4bit-root, below.
#pragma once

#include <math.h>

#include "optim/math/rounding.h"

// ---- The first moment

enum { FOUR_BIT_ZERO_CODE = 7, FOUR_BIT_LEVELS = 8 };

SHARED float four_bit_decode_m(uint32_t code) {
    // clang-format off
    const float book[16] = {-0.8875F, -0.6625F, -0.4375F, -0.2125F, -0.0775F, -0.0325F, -0.0055F,
                            0.0F,
                            0.0055F, 0.0325F, 0.0775F, 0.2125F, 0.4375F, 0.6625F, 0.8875F, 1.0F};
    // clang-format on
    return book[code];
}

// A code's level is its distance from the code of zero. Returns the magnitude at a level.
SHARED float four_bit_level(int level) {
    return four_bit_decode_m((uint32_t)(FOUR_BIT_ZERO_CODE + level));
}

// The magnitude that lies `threshold` of the way from a level to the next.
SHARED float four_bit_boundary(int level, float threshold) {
    if (level == 0) return rounding_threshold_at_zero(threshold) * four_bit_level(1);
    return four_bit_level(level) + threshold * (four_bit_level(level + 1) - four_bit_level(level));
}

// Walks out from zero, past each boundary that the fraction lies beyond. A tie goes to the lower
// code. `threshold` is one half to round to nearest, and random to round stochastically.
SHARED uint32_t four_bit_encode_m(float fraction, float threshold) {
    int up = 0, down = 0;
    while (up < FOUR_BIT_LEVELS && fraction > four_bit_boundary(up, threshold)) up++;
    while (down < FOUR_BIT_ZERO_CODE && fraction <= -four_bit_boundary(down, threshold)) down++;
    return (uint32_t)(FOUR_BIT_ZERO_CODE + up - down);
}

// ---- The second moment

SHARED float four_bit_decode_v(uint32_t code) {
    return (float)(int32_t)(code + 1) / 16.0F;
}

SHARED uint32_t four_bit_encode_v(float fraction) {
    return rounding_to_code(fraction * 16.0F - 1.0F, 15);
}

SHARED float four_bit_scale_v(float row_maximum, float column_maximum) {
    return row_maximum < column_maximum ? row_maximum : column_maximum;
}

// ---- 4bit-root: code k stands for ((k + 1) / 16)^2 of the same scale. AdamW divides by sqrt(v),
// so even steps in the root suit it, and they reach 16 times lower than the paper's.

// sqrt(v) is then k + 1 of these. The kernels keep the margins in this form, to save square roots.
SHARED float four_bit_root_unit(float scale) {
    return sqrtf(scale) / 16.0F;
}

SHARED float four_bit_root(uint32_t code, float unit) {
    return (float)(int32_t)(code + 1) * unit;
}

SHARED float four_bit_decode_root(uint32_t code, float unit) {
    return four_bit_root(code, unit) * four_bit_root(code, unit);
}

SHARED uint32_t four_bit_encode_root(float v, float unit, float dither) {
    return rounding_to_square(v, unit, dither);
}

// ---- The first moment again, with the same results, as the kernels run it. A look-up or a loop
// that stops early would not vectorize; these loops unroll into comparisons with constants.

SHARED float four_bit_decode_m_fast(uint32_t code) {
    int32_t signed_level = (int32_t)code - FOUR_BIT_ZERO_CODE;
    int32_t distance = signed_level < 0 ? -signed_level : signed_level;
    uint32_t bits = signed_level < 0 ? float_to_bits(-0.0F) : 0;
    UNROLLED
    for (int level = 1; level <= FOUR_BIT_LEVELS; level++)
        bits |= float_to_bits(four_bit_level(level)) & -(uint32_t)(distance == level);
    return float_from_bits(bits);
}

// Counts the boundaries between zero and `fraction`. A negative fraction's magnitude counts as one
// fp32 ulp larger, so that a tie goes to the lower code.
SHARED uint32_t four_bit_encode_m_fast(float fraction, float threshold) {
    bool negative = fraction < 0.0F;
    float magnitude = float_from_bits(float_to_bits(fabsf(fraction)) + negative);
    int32_t distance = 0;
    UNROLLED
    for (int level = 0; level < FOUR_BIT_LEVELS; level++)
        distance += magnitude > four_bit_boundary(level, threshold);
    int32_t code = FOUR_BIT_ZERO_CODE + (negative ? -distance : distance);
    return (uint32_t)(code < 0 ? 0 : code); // the book has no -1
}

// For a binary search: a fraction above the result rounds to a higher code than `code`.
SHARED float four_bit_halfway_m(int code) {
    if (code == FOUR_BIT_ZERO_CODE + FOUR_BIT_LEVELS) return INFINITY;
    return code < FOUR_BIT_ZERO_CODE ? -four_bit_boundary(FOUR_BIT_ZERO_CODE - 1 - code, 0.5F)
                                     : four_bit_boundary(code - FOUR_BIT_ZERO_CODE, 0.5F);
}

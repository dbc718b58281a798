// A master split into a bf16 weight and one signed byte (after Databricks' FlashOptim). What
// rounding drops from a weight is at most h, half of its bf16 ulp, so the residual needs no
// exponent of its own. Three bytes then hold about as much as Kahan's four:
//
//   x = adamw(w + h * c / 127)
//   w = nearest(x)
//   c = stochastic(127 * (x - w) / h)
//
// Rounded to nearest, c would lose every update below 1.5e-5 to a weight of 1.
//
// This is --master split. The update kernels call it through optim/math/master.h.
#pragma once

#include "optim/math/rounding.h"

// h is 1/256 of the power of two at or below |w|, so this many units of c make that power.
#define SPLIT_UNITS (127.0F * 256.0F)

// That power of two. Zero and the subnormals share the smallest normal number's ulp.
SHARED float split_power(float w) {
    int32_t exponent = (int32_t)(float_to_bits(w) & 0x7f800000U);
    return float_from_bits((uint32_t)(exponent > 0x00800000 ? exponent : 0x00800000));
}

SHARED float split_decode(StoredMaster stored) {
    float c = rounding_from_signed_byte(stored.residual);
    return stored.value + split_power(stored.value) * (c * (1.0F / SPLIT_UNITS));
}

// Decoding rounds x to fp32, which leaves it up to 1/516 of a unit off its code. The dither stops
// short of reaching the next code from there, or a weight at rest would wander.
SHARED StoredMaster split_encode(float x, bool stochastic, uint32_t random) {
    const int32_t reach = INT32_MAX - INT32_MAX / 250;
    int32_t word = (int32_t)random < reach ? (int32_t)random : reach;
    float dither = stochastic ? rounding_dither((uint32_t)(word > -reach ? word : -reach)) : 0.0F;
    float w = bf16_to_float(bf16_from_float(x));
    StoredMaster stored = {
        w, rounding_to_signed_byte((x - w) / split_power(w) * SPLIT_UNITS + dither)};
    return stored;
}

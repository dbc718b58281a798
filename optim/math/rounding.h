// Rounding a result to what can be stored. To nearest, a change below half an ulp is lost every
// time; stochastically, it survives on average.
//
// bf16 and the codes of m itself take 16 bits of Philox for each element. A ratio, the codes of v
// and a split master take a word of a RandomLine, which is several times cheaper.
#pragma once

#include <float.h>
#include <math.h>

#include "core/philox.h"
#include "optim/math/kernels.h"

// A master once it is rounded: what STATE_MASTER and STATE_RESIDUAL hold.
typedef struct {
    float value;       // exact in its array's format
    uint32_t residual; // its stored bits; 0 if the master has none
} StoredMaster;

// The key of the random bits for one of a tensor's arrays. Elements count from the tensor's start.
SHARED RandomKey rounding_key(const UpdateRule *rule, const Chunk *chunk, RandomPurpose purpose) {
    RandomKey key;
    key.seed = rule->seed;
    key.purpose = purpose;
    key.step = rule->step;
    key.pass = 0;
    key.tensor = (uint32_t)chunk->tensor;
    return key;
}

// A value goes to the next code out from zero if it lies more than a threshold of the way there:
// one half to round to nearest, and this uniform number in (0, 1) to round stochastically.
SHARED float rounding_threshold(uint32_t random) {
    return ((float)(int32_t)random + 0.5F) * 0x1p-16F;
}

// The threshold between zero and the smallest code of m, unless m is a ratio. An m that is nearer
// to zero must become zero: rounded up beside a tiny v, it would move its weight far too much.
SHARED float rounding_threshold_at_zero(float threshold) {
    return threshold > 0.5F ? threshold : 0.5F;
}

// The nearest of the codes 0 to `last`. A tie goes to the lower one.
SHARED uint32_t rounding_to_code(float position, int32_t last) {
    float lowered = position - 0.5F;
    int32_t code = (int32_t)lowered;
    code += (float)code < lowered;
    code = code > 0 ? code : 0;
    return (uint32_t)(code < last ? code : last);
}

// The code k whose ((k + 1) * unit)^2 stands for v. It goes by v's distance between two squares,
// not by that of its root, so a random `dither` leaves v unbiased. A `dither` of 0 rounds to
// nearest.
SHARED uint32_t rounding_to_square(float v, float unit, float dither) {
    float units = sqrtf(v) / (unit + FLT_MIN); // FLT_MIN changes only a unit of 0, whose v is 0
    int32_t whole = (int32_t)units;
    float low = (float)whole;
    whole += units * units - low * low > (0.5F - dither) * (low + low + 1.0F);
    return (uint32_t)(whole > 1 ? whole - 1 : 0);
}

// (int8_t)rintf(x), in 32-bit lanes. Near 1.5 * 2^23 an fp32's ulp is 1, so the addition rounds,
// and the low bits are the integer's.
SHARED uint32_t rounding_to_signed_byte(float x) {
    return float_to_bits(x + 0x1.8p23F) & 0xffU;
}

// The xor and the subtraction extend the sign.
SHARED float rounding_from_signed_byte(uint32_t code) {
    return (float)((int32_t)(code ^ 0x80U) - 0x80);
}

// ---- A line of random words

// One call of Philox serves a tensor for a step: element e takes the upper half of the 64-bit
// start + e * stride. Such words are uniform and pairwise independent (multiply-shift hashing), so
// a sum of rounding errors has the same mean and variance as with independent ones.
typedef struct {
    uint64_t start, stride;
} RandomLine;

SHARED RandomLine rounding_line(RandomBits bits) {
    RandomLine line = {(uint64_t)bits.word[0] << 32 | bits.word[1],
                       (uint64_t)bits.word[2] << 32 | bits.word[3]};
    return line;
}

// For element i of the block that starts at `first`. Within a block, 32 bits are enough.
SHARED uint32_t rounding_line_word(RandomLine line, int64_t first, int i) {
    uint32_t start = (uint32_t)((line.start + (uint64_t)first * line.stride) >> 32);
    return start + (uint32_t)i * (uint32_t)(line.stride >> 32);
}

// Uniform, and just within half a unit of zero. Adding it before rounding to nearest rounds
// stochastically, and leaves a whole number as it is.
SHARED float rounding_dither(uint32_t word) {
    return (float)(int32_t)word * (0x1p-32F - 0x1p-48F);
}

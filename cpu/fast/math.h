// Arithmetic on whole vectors: exp, GELU, Philox, dropout and rounding to 16 bits.
#pragma once

#include <math.h>

#include "core/operations.h"
#include "cpu/fast/vector.h"

// Below this, exp gives 0 instead of less than 2e-35. It stays clear of the subnormal numbers,
// which cost some processors a hundred cycles each.
#define EXP_FLOOR (-80.0F)

// exp(x) = 2^n exp(r), where n = round(x / ln 2) and so |r| <= ln(2) / 2. For x up to 88, and NaN.
SHARED Vector vector_exp(Vector x) {
    const float rounder = 0x1.8p23F + 127; // adding it leaves n + 127 in the lowest bits
    Vector bounded = vector_max(vector_of(EXP_FLOOR), x);
    Vector biased = vector_fma(bounded, vector_of((float)M_LOG2E), vector_of(rounder));
    Vector n = biased - rounder;
    Vector r = vector_fma(n, vector_of((float)-M_LN2), bounded);
    r = vector_fma(n, vector_of((float)((double)(float)M_LN2 - M_LN2)), r);

    static const float taylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
    Vector series = vector_of(1.0F / 720);
    UNROLLED for (int i = 0; i < LENGTH(taylor); i++) {
        series = vector_fma(series, r, vector_of(taylor[i]));
    }
    Vector power = (Vector)((Words)biased << 23);
    return vector_if_less(x, vector_of(EXP_FLOOR), vector_of(0), series * power);
}

// exp(-|x|), by setting the sign bit.
SHARED Vector vector_decay(Vector x) {
    return vector_exp((Vector)((Words)x | 0x80000000U));
}

// GELU is z * sigmoid(2u), as (1 + tanh(u)) / 2 = sigmoid(2u). It comes in two halves, of which the
// first is decay = exp(-|2u|): a single chain is too long to overlap with the next.
SHARED Vector gelu_decay(Vector z) {
    Vector cubic = vector_of(2 * GELU_SCALE * GELU_CUBIC);
    Vector twice_u = z * vector_fma(z * z, cubic, vector_of(2 * GELU_SCALE));
    return vector_decay(twice_u);
}

SHARED Vector vector_gelu(Vector z, Vector decay) {
    return vector_if_less(z, vector_of(0), z * decay, z) / (1.0F + decay);
}

SHARED Vector vector_gelu_derivative(Vector z, Vector decay) {
    Vector upper = 1.0F / (1.0F + decay); // sigmoid(|2u|)
    Vector lower = decay * upper;         // sigmoid(-|2u|)
    Vector cubic = vector_of(6 * GELU_SCALE * GELU_CUBIC);
    Vector d_twice_u = vector_fma(z * z, cubic, vector_of(2 * GELU_SCALE));
    return vector_fma(z * d_twice_u, lower * upper, vector_if_less(z, vector_of(0), lower, upper));
}

// The most elements of a row that get random bits, or are rounded, in one call.
enum { SPAN = 256 };

enum {
    CALLS_PER_VECTOR = LANES / 2,
    HALVES_PER_VECTOR = CALLS_PER_VECTOR * RANDOM_HALVES_PER_CALL
};

typedef struct {
    uint16_t halves[SPAN + 2 * HALVES_PER_VECTOR];
} RandomSpan;

// random_bits() for CALLS_PER_VECTOR calls. Each word has a 64-bit lane, the size of its products;
// the high half of the lane holds leftovers, which the multiplication ignores.
SHARED void philox_vector(uint16_t *halves, RandomKey key, uint64_t first_call) {
    Longs calls = {0};
    UNROLLED for (int lane = 0; lane < CALLS_PER_VECTOR; lane++) calls[lane] = lane;
    calls += first_call;
    RandomBits base = random_counter(key, 0);
    Longs x[4] = {calls, calls >> 32 | base.word[1], (Longs){0} + base.word[2],
                  (Longs){0} + base.word[3]};
    Words key0 = (Words){0} + (uint32_t)key.seed;
    Words key1 = (Words){0} + (uint32_t)(key.seed >> 32);
    UNROLLED for (int round = 0; round < PHILOX_ROUNDS; round++) {
        Longs product0 = longs_multiply_low(x[0], PHILOX_MULTIPLIER_0);
        Longs product1 = longs_multiply_low(x[2], PHILOX_MULTIPLIER_1);
        x[0] = product1 >> 32 ^ x[1] ^ (Longs)key0;
        x[1] = product1;
        x[2] = product0 >> 32 ^ x[3] ^ (Longs)key1;
        x[3] = product0;
        key0 += PHILOX_KEY_STEP_0;
        key1 += PHILOX_KEY_STEP_1;
    }
    Longs low = (x[0] & UINT32_MAX) | x[1] << 32;
    Longs high = (x[2] & UINT32_MAX) | x[3] << 32;
    uint64_t in_order[CALLS_PER_VECTOR][2];
    UNROLLED for (int lane = 0; lane < CALLS_PER_VECTOR; lane++) {
        in_order[lane][0] = low[lane];
        in_order[lane][1] = high[lane];
    }
    memcpy(halves, in_order, sizeof in_order);
}

// random_for_element() for `count` <= SPAN elements from `first` on, padded to whole vectors.
static const uint16_t *random_span(RandomSpan *span, RandomKey key, int64_t first, int64_t count) {
    int64_t skipped = first % RANDOM_HALVES_PER_CALL;
    for (int64_t i = 0; i < skipped + round_up(count, LANES); i += HALVES_PER_VECTOR)
        philox_vector(span->halves + i, key, (first + i) / RANDOM_HALVES_PER_CALL);
    return span->halves + skipped;
}

SHARED Vector vector_dropout_factor(const DropoutMask *mask, const uint16_t *random) {
    Words dropped = (Words)(words_load_halves(random) < mask->threshold);
    return (Vector)((Words)vector_of(mask->scale) & ~dropped);
}

SHARED Words vector_round_to_bf16(Vector v, Words carry) {
    Words is_nan = (Words)(((Words)v & 0x7fffffffU) > 0x7f800000U);
    return (((Words)v + carry) >> 16 & ~is_nan) | (0x7fc0U & is_nan);
}

SHARED Words vector_nearest_bf16(Vector v) {
    return vector_round_to_bf16(v, 0x7fffU + ((Words)v >> 16 & 1U));
}

// array_store_rounded() for `count` <= SPAN elements from `first` on.
static void span_store(Array array, int64_t first, const float *values, int64_t count,
                       const StoreRounding *rounding) {
    if (array.format == FORMAT_FP32) {
        memcpy((float *)array.data + first, values, count * sizeof(float));
        return;
    }
    RandomSpan span;
    bool stochastic = rounding->stochastic && array.format == FORMAT_BF16;
    const uint16_t *random = stochastic ? random_span(&span, rounding->key, first, count) : NULL;
    uint16_t *halves = (uint16_t *)array.data + first;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        Vector v = vector_load(values + i);
        if (array.format == FORMAT_FP16) {
            vector_store_fp16(halves + i, v);
        } else if (random) {
            words_store_halves(halves + i, vector_round_to_bf16(v, words_load_halves(random + i)));
        } else {
            words_store_halves(halves + i, vector_nearest_bf16(v));
        }
    }
    for (; i < count; i++) array_store_rounded(array, first + i, values[i], *rounding);
}

// values[i] += addend[i]
static void span_add(float *values, Array addend, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        Vector sum = vector_read(values, i, count) + vector_read_array(addend, i, count);
        vector_write(values, i, count, sum);
    }
}

SHARED float row_dot(const float *a, const float *b, int64_t count) {
    Vector sum = {0};
    for (int64_t i = 0; i < count; i += LANES)
        sum = vector_fma(vector_read(a, i, count), vector_read(b, i, count), sum);
    return vector_sum(sum);
}

SHARED void row_scale(float *row, int64_t count, float factor) {
    for (int64_t i = 0; i < count; i += LANES)
        vector_write(row, i, count, vector_read(row, i, count) * factor);
}

// It may miss a NaN, but row_exp then propagates it.
SHARED float row_largest(const float *row, int64_t count) {
    Vector largest = vector_of(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES)
        largest =
            vector_max(largest, vector_first(vector_read(row, i, count), count - i, -INFINITY));
    return vector_largest(largest);
}

// Returns the sum of exp((in[i] - shift) * scale), and stores the terms if `out` is present.
SHARED float row_exp(float *out, const float *in, int64_t count, float shift, float scale) {
    Vector sum = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        Vector exponent = (vector_read(in, i, count) - shift) * scale;
        Vector term = vector_exp(vector_first(exponent, count - i, -INFINITY));
        if (out) vector_write(out, i, count, term);
        sum += term;
    }
    return vector_sum(sum);
}

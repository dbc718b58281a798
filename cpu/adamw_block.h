// Moves up to BLOCK_SIZE elements between a chunk's arrays and fp32 on the stack. `at` counts
// elements from the chunk's start.
//
// Each function picks its format or encoding first and then runs one plain loop, inlined with that
// choice as a constant, which the compiler vectorizes for the target that it is building.
#pragma once

#include "optim/factored.h"
#include "optim/master.h"

#define INLINED static inline __attribute__((always_inline))
#define EACH(i, count) _Pragma("omp simd") for (int i = 0; i < (count); i++)
#define BLOCK_OF(type) _Alignas(64) type

// The 16 random bits of each element of the block that starts at element `first` of its tensor.
// The file of each target defines it.
static void block_random(uint16_t *random, RandomKey key, int64_t first);

INLINED void block_fill(float *out, float value, int count) {
    EACH(i, count) out[i] = value;
}

INLINED void block_load(float *out, Array array, int64_t at, int count) {
    const float *floats = array_from(array, at).data;
    const uint16_t *halves = array_from(array, at).data;
    if (array.format == FORMAT_FP32) {
        EACH(i, count) out[i] = floats[i];
    } else if (array.format == FORMAT_BF16) {
        EACH(i, count) out[i] = bf16_to_float(halves[i]);
    } else {
        EACH(i, count) out[i] = fp16_to_float(halves[i]);
    }
}

INLINED void block_store(Array array, int64_t at, const float *values, int count) {
    float *floats = array_from(array, at).data;
    uint16_t *halves = array_from(array, at).data;
    if (array.format == FORMAT_FP32) {
        EACH(i, count) floats[i] = values[i];
    } else if (array.format == FORMAT_BF16) {
        EACH(i, count) halves[i] = bf16_from_float(values[i]);
    } else {
        EACH(i, count) halves[i] = fp16_from_float(values[i]);
    }
}

// `at` may be odd: a row of a 4-bit matrix can start in the middle of a byte.
INLINED void block_unpack_nibbles(uint8_t *codes, const uint8_t *packed, int64_t at, int count) {
    const uint8_t *bytes = packed + at / 2;
    if (at % 2 == 0) {
        EACH(i, count / 2) {
            codes[2 * i] = bytes[i] & 0xf;
            codes[2 * i + 1] = bytes[i] >> 4;
        }
    } else {
        EACH(i, count / 2) {
            codes[2 * i] = bytes[i] >> 4;
            codes[2 * i + 1] = bytes[i + 1] & 0xf;
        }
    }
    if (count % 2) codes[count - 1] = (uint8_t)moment_code(packed, 4, at + count - 1);
}

INLINED void block_load_codes(uint32_t *codes, const void *array, int bits, int64_t at, int count) {
    if (bits == 4) {
        BLOCK_OF(uint8_t) nibbles[BLOCK_SIZE];
        block_unpack_nibbles(nibbles, array, at, count);
        EACH(i, count) codes[i] = nibbles[i];
    } else {
        EACH(i, count) codes[i] = moment_code(array, bits, at + i);
    }
}

INLINED void block_store_codes(void *array, int bits, int64_t at, const uint32_t *codes,
                               int count) {
    void *out = (char *)array + at * bits / 8;
    if (bits == 32) {
        EACH(i, count)((float *)out)[i] = float_from_bits(codes[i]);
    } else if (bits == 16) {
        EACH(i, count)((uint16_t *)out)[i] = (uint16_t)codes[i];
    } else if (bits == 8) {
        EACH(i, count)((uint8_t *)out)[i] = (uint8_t)codes[i];
    } else {
        EACH(i, count / 2)((uint8_t *)out)[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
        if (count % 2) ((uint8_t *)out)[count / 2] = (uint8_t)codes[count - 1];
    }
}

// Magnitudes order as their bits do, and an integer maximum vectorizes.
INLINED float block_largest_magnitude(const float *values, int count) {
    int32_t largest = 0;
    for (int i = 0; i < count; i++) {
        int32_t bits = (int32_t)float_to_bits(fabsf(values[i]));
        largest = bits > largest ? bits : largest;
    }
    return float_from_bits((uint32_t)largest);
}

// The first of the values with the largest magnitude.
INLINED float block_largest_element(const float *values, int count) {
    float largest = block_largest_magnitude(values, count);
    int first = count - 1;
    for (int i = 0; i < count; i++) {
        int candidate = fabsf(values[i]) == largest ? i : BLOCK_SIZE;
        first = candidate < first ? candidate : first;
    }
    return values[first];
}

// Spreads a matrix's margins over elements, a row at a time: v itself if it is factored, and
// otherwise the scales of its codes.
INLINED void block_spread_margins(float *out, const Chunk *chunk, Margins margins, int64_t at,
                                  int count) {
    int64_t row = (chunk->first + at) / chunk->columns;
    int64_t column = (chunk->first + at) % chunk->columns;
    for (int done = 0; done < count; row++, column = 0) {
        int run = (int)smaller(count - done, chunk->columns - column);
        const float *columns = margins.column + column;
        float *part = out + done;
        if (chunk->recipe.v == ENCODING_FACTORED) {
            float share = factored_row_share(margins.row[row], *chunk->row_mean);
            EACH(i, run) part[i] = factored_second_moment(share, columns[i]);
        } else {
            float maximum = margins.row[row];
            EACH(i, run) part[i] = four_bit_scale_v(maximum, columns[i]);
        }
        done += run;
    }
}

INLINED Array block_master_array(const Chunk *chunk) {
    return (Array){chunk->state[STATE_MASTER], master_format(chunk->recipe.master)};
}

INLINED void block_load_master(float *w, const Chunk *chunk, int64_t at, int count) {
    block_load(w, block_master_array(chunk), at, count);
    if (chunk->recipe.master != MASTER_KAHAN) return;
    const uint16_t *residual = (const uint16_t *)chunk->state[STATE_RESIDUAL] + at;
    EACH(i, count)
    w[i] = master_decode(MASTER_KAHAN, (StoredMaster){w[i], bf16_to_float(residual[i])});
}

// Leaves in `w` what STATE_MASTER now holds.
INLINED void block_store_bf16_master(const Chunk *chunk, Master master, int64_t at, float *w,
                                     bool stochastic, const uint16_t *random, int count) {
    uint16_t *values = chunk->state[STATE_MASTER];
    uint16_t *residuals = chunk->state[STATE_RESIDUAL];
    for (int i = 0; i < count; i++) {
        StoredMaster stored = master_encode(master, w[i], stochastic, stochastic ? random[i] : 0);
        w[i] = stored.value;
        values[at + i] = (uint16_t)(float_to_bits(stored.value) >> 16);
        if (master == MASTER_KAHAN)
            residuals[at + i] = (uint16_t)(float_to_bits(stored.residual) >> 16);
    }
}

INLINED void block_store_master(const UpdateRule *rule, const Chunk *chunk, int64_t at, float *w,
                                int count) {
    Master master = chunk->recipe.master;
    if (master == MASTER_FP32) {
        block_store(block_master_array(chunk), at, w, count);
    } else if (master_is_stochastic(master, rule->rounding)) {
        BLOCK_OF(uint16_t) random[BLOCK_SIZE];
        block_random(random, rounding_key(rule, chunk, RANDOM_ROUND_MASTER), chunk->first + at);
        block_store_bf16_master(chunk, master, at, w, true, random, count);
    } else {
        block_store_bf16_master(chunk, master, at, w, false, NULL, count);
    }
    if (chunk->weights.data) block_store(chunk->weights, at, w, count);
}

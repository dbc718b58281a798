// How far fp32 arithmetic may stray, from which the references build their error bounds.
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    double value, error;
} Bounded;

// One fp32 rounding moves a number by at most half of this fraction, and a truncation, which is
// what tensor cores do, by all of it.
#define FP32_STEP 0x1p-23

// A short formula, or an exp, may round this many times.
#define FEW_STEPS (4 * FP32_STEP)

// The error of a sum of `count` terms, over the sum of their sizes. Roundings of either sign add up
// like a random walk.
static inline double sum_steps(int64_t count) {
    return FEW_STEPS + sqrt((double)count) * FP32_STEP;
}

static inline void add_term(Bounded *sum, double term, int64_t count) {
    sum->value += term;
    sum->error += fabs(term) * sum_steps(count);
}

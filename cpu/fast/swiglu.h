// The tuned SwiGLU. With decay = exp(-|z|), which cannot overflow,
//
//   sigmoid(|z|) = 1 / (1 + decay)          sigmoid(-|z|) = decay / (1 + decay)
//
// One of these is sigmoid(z) and the other is 1 - sigmoid(z), which so needs no subtraction.
#pragma once

#include "cpu/fast/math.h"
#include "cpu/fast/threads.h"

typedef struct {
    Vector value, slope;
} Silu;

SHARED Silu vector_silu(Vector z) {
    Vector decay = vector_decay(z);
    Vector upper = 1.0F / (1.0F + decay);
    Vector lower = decay * upper;
    Vector sigmoid = vector_if_less(z, vector_of(0), lower, upper);
    return (Silu){z * sigmoid, vector_fma(z, lower * upper, sigmoid)};
}

static void fast_swiglu(const Swiglu *op) {
    int64_t count = op->count;
    float *out = op->out.data;
    const float *gate = op->gate.data;
    const float *up = op->up.data;
#pragma omp parallel for schedule(static) num_threads(threads_for(count))
    for (int64_t i = 0; i < count; i += LANES) {
        Silu silu = vector_silu(vector_read(gate, i, count));
        vector_write(out, i, count, silu.value * vector_read(up, i, count));
    }
}

static void fast_swiglu_backward(const SwigluBackward *op) {
    int64_t count = op->count;
    float *d_gate = op->d_gate.data;
    float *d_up = op->d_up.data;
    const float *d_out = op->d_out.data;
    const float *gate = op->gate.data;
    const float *up = op->up.data;
#pragma omp parallel for schedule(static) num_threads(threads_for(count))
    for (int64_t i = 0; i < count; i += LANES) {
        Silu silu = vector_silu(vector_read(gate, i, count));
        Vector d = vector_read(d_out, i, count);
        vector_write(d_gate, i, count, d * vector_read(up, i, count) * silu.slope);
        vector_write(d_up, i, count, d * silu.value);
    }
}

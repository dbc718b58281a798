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

enum { SWIGLU_PIECE = 2048 }; // elements that a thread takes at a time

static void swiglu_piece(const void *context, int64_t piece) {
    const Swiglu *op = context;
    int64_t end = smaller((piece + 1) * SWIGLU_PIECE, op->count);
    float *out = op->out.data;
    const float *gate = op->gate.data;
    const float *up = op->up.data;
    for (int64_t i = piece * SWIGLU_PIECE; i < end; i += LANES) {
        Silu silu = vector_silu(vector_read(gate, i, end));
        vector_write(out, i, end, silu.value * vector_read(up, i, end));
    }
}

static void fast_swiglu(const Swiglu *op) {
    share_out(divide_up(op->count, SWIGLU_PIECE), swiglu_piece, op, op->count);
}

static void swiglu_backward_piece(const void *context, int64_t piece) {
    const SwigluBackward *op = context;
    int64_t end = smaller((piece + 1) * SWIGLU_PIECE, op->count);
    float *d_gate = op->d_gate.data;
    float *d_up = op->d_up.data;
    const float *d_out = op->d_out.data;
    const float *gate = op->gate.data;
    const float *up = op->up.data;
    for (int64_t i = piece * SWIGLU_PIECE; i < end; i += LANES) {
        Silu silu = vector_silu(vector_read(gate, i, end));
        Vector d = vector_read(d_out, i, end);
        vector_write(d_gate, i, end, d * vector_read(up, i, end) * silu.slope);
        vector_write(d_up, i, end, d * silu.value);
    }
}

static void fast_swiglu_backward(const SwigluBackward *op) {
    share_out(divide_up(op->count, SWIGLU_PIECE), swiglu_backward_piece, op, op->count);
}

// SwiGLU: one projection of a token, the gate, decides how much of another gets through.
//
//   forward    s = sigmoid(gate)          out = gate * s * up
//   backward   d_up = d_out * gate * s
//              d_gate = d_out * up * s * (1 + gate * (1 - s))
//
// The last is the product rule on gate * s, where the sigmoid's derivative is s * (1 - s).
#include <math.h>

#include "cpu/plain/plain.h"

enum { PIECE = 1024 }; // elements that a thread takes at a time

// Far below zero the exponential overflows to infinity, and the result is rightly 0.
static float sigmoid(float z) {
    return 1 / (1 + expf(-z));
}

static void piece_forward(const void *context, int64_t piece) {
    const Swiglu *op = context;
    float *out = op->out.data;
    const float *gate = op->gate.data;
    const float *up = op->up.data;
    for (int64_t i = piece * PIECE; i < smaller((piece + 1) * PIECE, op->count); i++)
        out[i] = gate[i] * sigmoid(gate[i]) * up[i];
}

void cpu_plain_swiglu(const Swiglu *op) {
    team_for(divide_up(op->count, PIECE), piece_forward, op);
}

static void piece_backward(const void *context, int64_t piece) {
    const SwigluBackward *op = context;
    float *d_gate = op->d_gate.data;
    float *d_up = op->d_up.data;
    const float *d_out = op->d_out.data;
    const float *gate = op->gate.data;
    const float *up = op->up.data;
    for (int64_t i = piece * PIECE; i < smaller((piece + 1) * PIECE, op->count); i++) {
        float s = sigmoid(gate[i]);
        float silu = gate[i] * s;
        float slope = s * (1 + gate[i] * (1 - s));
        float d = d_out[i]; // read once, as either result may overwrite it
        d_gate[i] = d * up[i] * slope;
        d_up[i] = d * silu;
    }
}

void cpu_plain_swiglu_backward(const SwigluBackward *op) {
    team_for(divide_up(op->count, PIECE), piece_backward, op);
}

// The plain kernels: every operation of core/operations.h in portable C. Read these first. They are
// also what `--isa portable` runs, and what a tuned kernel can fall back on.
//
// team_for(count, f, op) is a loop of f(op, 0) to f(op, count - 1), shared among the threads. They
// divide the outputs, never a sum, so the bits do not depend on how many there are.
// Activations are fp32; weights and gradients have any format. In a backward pass, d_x is the
// derivative of the loss with respect to x, and has x's shape.
#pragma once

#include "core/operations.h"
#include "core/team.h"

// embed.c
void cpu_plain_embed(const Embed *op);
void cpu_plain_embed_backward(const EmbedBackward *op);

// norm.c
void cpu_plain_layer_norm(const LayerNorm *op);
void cpu_plain_layer_norm_backward(const LayerNormBackward *op);

// rms_norm.c
void cpu_plain_rms_norm(const RmsNorm *op);
void cpu_plain_rms_norm_backward(const RmsNormBackward *op);

// rotary.c
void cpu_plain_rotary_table(const RotaryTable *op);
void cpu_plain_rotate(const Rotate *op);

// swiglu.c
void cpu_plain_swiglu(const Swiglu *op);
void cpu_plain_swiglu_backward(const SwigluBackward *op);

// matmul.c
void cpu_plain_matmul(const Matmul *op);
void cpu_plain_bias_backward(const BiasBackward *op);

// attention.c
void cpu_plain_attention(const Attention *op);
void cpu_plain_attention_backward(const AttentionBackward *op);

// plain.c
void cpu_plain_dropout(const Dropout *op);
void cpu_plain_gather(const Gather *op);
void cpu_plain_cross_entropy(const CrossEntropy *op);

// y += scale * x
static inline void floats_add_scaled(float *y, float scale, const float *x, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) y[i] += scale * x[i];
}

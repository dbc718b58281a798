// Every operation in double precision, written from its definition and sharing no arithmetic with
// the kernels. Arrays are dense. Of an operation's struct, only the shape and the settings are
// read.
//
// Each result comes with how far a correct fp32 kernel may be from it before it is stored. That
// follows from the size of the terms, so a sum that cancels gets room and a small one does not.
#pragma once

#include "core/operations.h"
#include "test/reference/bounds.h"

// The gap between a format's neighbouring numbers at `value`.
double reference_spacing(double value, Format format);

// To nearest with ties to even, or, for bf16, as element `index` of a stochastic rounding.
double reference_round(double value, Format format);
double reference_store(double value, Format format, StoreRounding rounding, int64_t index);

Bounded reference_add(Bounded x, double y);
Bounded reference_gelu(Bounded z);
Bounded reference_gelu_backward(Bounded d_out, double z);
double reference_dropout_factor(DropoutMask mask, int64_t element);

// The position table is optional.
void reference_embed(Bounded *out, const Embed *shape, const int32_t *tokens,
                     const int32_t *positions, const double *token_table,
                     const double *position_table);

// Both tables must start as zeros.
void reference_embed_backward(Bounded *d_token_table, Bounded *d_position_table,
                              const EmbedBackward *shape, const int32_t *tokens,
                              const int32_t *positions, const double *d_out);

// One token.
void reference_layer_norm(Bounded *out, Bounded *mean, Bounded *rstd, const double *in,
                          const double *weight, const double *bias, int64_t width);

// One token, whose share is added to d_weight. d_bias is a column sum.
void reference_layer_norm_backward(Bounded *d_in, Bounded *d_weight, const double *d_out,
                                   const double *in, double mean, double rstd, const double *weight,
                                   const LayerNormBackward *shape);

// One row.
void reference_rms_norm(Bounded *out, Bounded *rstd, const double *in, const double *weight,
                        const RmsNorm *shape);

// One row, whose share is added to d_weight.
void reference_rms_norm_backward(Bounded *d_in, Bounded *d_weight, const double *d_out,
                                 const double *in, double rstd, const double *weight,
                                 const RmsNormBackward *shape);

void reference_rotary_table(Bounded *table, const RotaryTable *shape, const int32_t *positions);
void reference_rotate(Bounded *out, const Rotate *shape, const double *x, const double *table);

// One element.
Bounded reference_swiglu(double gate, double up);
void reference_swiglu_backward(Bounded *d_gate, Bounded *d_up, double d_out, double gate,
                               double up);

// The product alone, without bias or epilogue.
void reference_product(Bounded *out, const Matmul *shape, const double *a, const double *b);

void reference_column_sums(Bounded *sums, const double *matrix, int64_t rows, int64_t columns);

// qkv and d_qkv are [B, T, H + 2 K, D], whatever the views in `shape` are, and its positions are on
// the host. A kernel may round the probabilities, and their gradients, to the format of q.
void reference_attention(Bounded *out, Bounded *log_sum_exp, const Attention *shape,
                         const double *qkv);

// d_qkv must start as zeros.
void reference_attention_backward(Bounded *d_qkv, const AttentionInput *shape, const double *qkv,
                                  const double *d_out);

// One token. Returns the loss.
Bounded reference_cross_entropy(Bounded *d_logits, const double *logits, int64_t vocab,
                                int32_t target, double gradient_scale);

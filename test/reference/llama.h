// A whole Llama-style forward pass in double precision, written without the back end's operations.
// Its rotary positions are not scaled.
#pragma once

#include "model/shape.h"

// As reference_gpt2_loss.
double reference_llama_loss(double *logits, ModelShape shape, double *const *weights,
                            const int32_t *inputs, const int32_t *targets, int64_t seq_len);

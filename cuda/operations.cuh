// The GPU's entries in the back-end table. core/operations.h and optim/math/kernels.h define them.
#pragma once

#include "cuda/context.cuh"

// Fills in all that does not depend on the card, with the plain kernels.
void cuda_install(Backend *table);

void cuda_embed(const Embed *op);
void cuda_embed_backward(const EmbedBackward *op);
void cuda_layer_norm(const LayerNorm *op);
void cuda_layer_norm_backward(const LayerNormBackward *op);
void cuda_rms_norm(const RmsNorm *op);
void cuda_rms_norm_backward(const RmsNormBackward *op);
void cuda_rotary_table(const RotaryTable *op);
void cuda_rotate(const Rotate *op);
void cuda_swiglu(const Swiglu *op);
void cuda_swiglu_backward(const SwigluBackward *op);
void cuda_bias_backward(const BiasBackward *op);
void cuda_dropout(const Dropout *op);
void cuda_gather(const Gather *op);
void cuda_cross_entropy(const CrossEntropy *op);

void cuda_plain_matmul(const Matmul *op);
void cuda_plain_attention(const Attention *op);
void cuda_plain_attention_backward(const AttentionBackward *op);

// These use the tensor cores where the format and the shape allow, and otherwise their plain twins.
void cuda_tensor_matmul(const Matmul *op);
void cuda_tensor_attention(const Attention *op);
void cuda_tensor_attention_backward(const AttentionBackward *op);

// --matmul cublas. Closing it when it is not open does nothing.
bool cublas_open(Error *error);
void cublas_matmul(const Matmul *op);
void cublas_close();

extern const AdamWKernels cuda_adamw;

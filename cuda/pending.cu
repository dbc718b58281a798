// Entries that have no kernel yet. A kernel's own definition replaces the weak one here.
#include "cuda/operations.cuh"

#define PENDING(name, Op) __attribute__((weak)) void name(const Op *) { fail(#name " is not written yet"); }
PENDING(cuda_embed, Embed)
PENDING(cuda_embed_backward, EmbedBackward)
PENDING(cuda_layer_norm, LayerNorm)
PENDING(cuda_layer_norm_backward, LayerNormBackward)
PENDING(cuda_bias_backward, BiasBackward)
PENDING(cuda_dropout, Dropout)
PENDING(cuda_cross_entropy, CrossEntropy)
PENDING(cuda_matmul, Matmul)
PENDING(cublas_matmul, Matmul)
PENDING(cuda_attention, Attention)
PENDING(cuda_attention_backward, AttentionBackward)
__attribute__((weak)) bool cublas_open(Error *error) { return error_set(error, "not written yet"); }
__attribute__((weak)) void cublas_close() {}
__attribute__((weak)) extern const AdamWKernels cuda_adamw = {};

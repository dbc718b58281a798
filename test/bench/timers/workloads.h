// The operations of a GPT's step, as the benchmarks time them.
#pragma once

#include "core/backend.h"

typedef struct {
    const char *name;
    int64_t rows, seq_len, width, heads, vocab, layers;
} Case;

// A layer y [tokens, out] = x [tokens, in] W. The loss's W is stored [out, in].
typedef struct {
    const char *name;
    int64_t tokens, in, out;
    Epilogue forward, backward;
    bool tied;
} Linear;

typedef enum { PRODUCT_Y, PRODUCT_DX, PRODUCT_DW, PRODUCT_COUNT } Product;

extern const char *const product_names[PRODUCT_COUNT];

enum { LINEAR_COUNT = 5, ACTIVATION_COUNT = 4 };

// Device memory that holds small values of both signs.
Array workload_array(const Backend *backend, int64_t count, Format format);

// A block's four layers, then the logits of `loss_tokens` tokens.
Linear workload_linear(const Case *shape, int number, int64_t loss_tokens);

// `matrix` is W, or for PRODUCT_DW its gradient.
Matmul workload_matmul(Linear layer, Product product, Array matrix,
                       const Array activations[ACTIVATION_COUNT]);

typedef struct {
    Attention forward;
    AttentionBackward backward;
    int64_t forward_flops, backward_flops;
} AttentionWork;

// `statistics` is device memory, [2, B, H, T].
AttentionWork workload_attention(const Case *shape, const Array activations[ACTIVATION_COUNT],
                                 float *statistics);

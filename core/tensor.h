// A model as the optimizer sees it: a list of named tensors, and a place for their gradients.
#pragma once

#include "core/format.h"

enum { TENSOR_NAME_BYTES = 96 };

typedef struct {
    char name[TENSOR_NAME_BYTES]; // as in Hugging Face: "h.0.mlp.c_fc.weight"
    int rank;                     // 1 or 2
    int64_t rows, columns;        // a vector has one row
    Array weights;                // on the device, in the format that the passes read
    bool frozen;                  // no gradient, no optimizer state, no part in the norm
    bool keeps_fp32;              // its moments stay plain fp32 under every encoding
} Tensor;

static inline int64_t tensor_size(const Tensor *tensor) {
    return tensor->rows * tensor->columns;
}

// The backward pass owns no gradient memory. It asks for a tensor's buffer as it gets there, and
// says when the step's last pass is done with it. Tensors are numbered by their place in the list.
typedef struct {
    Array (*buffer)(void *context, int tensor);            // absent if the tensor is frozen
    void (*finished)(void *context, int first, int count); // once a step for each tensor
    void *context;
} GradientSink;

// A model's tensors under llama.cpp's names, and in its layouts.
#pragma once

#include "core/io/file.h"
#include "data/export/export.h"

typedef enum {
    LAYOUT_SAME,
    LAYOUT_TRANSPOSED, // GPT-2's matrices are [in, out], and llama.cpp's are all [out, in]
    // Here element j of a head rotates with j + D / 2. llama.cpp's llama architecture rotates
    // neighbours, so its output 2 j + b of a head of q or k is our j + b D / 2.
    LAYOUT_INTERLEAVED,
} GgufLayout;

typedef struct {
    char name[TENSOR_NAME_BYTES];
    int source; // its number in the model's weights
    GgufLayout layout;
    ExportType type;
    int rank;
    int64_t rows, columns; // as written; a vector has one row
} GgufTensor;

// One for each of the model's weights, in the order of the forward pass. `interleaves_heads` is for
// the llama architecture.
bool gguf_tensors_list(GgufTensor *tensors, const ExportRequest *request, bool interleaves_heads,
                       Error *error);

// Writes the tensor's data and its padding.
bool gguf_tensor_write(const File *file, const GgufTensor *tensor, const ModelFolder *model,
                       Error *error);

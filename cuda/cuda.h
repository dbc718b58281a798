// The CUDA back end, as C sees it. A build without nvcc has cuda/absent.c in its place.
#pragma once

#include "core/backend.h"
#include "core/error.h"

typedef enum {
    CUDA_MATMUL_OWN,    // tensor cores where the card, the format and the shape allow
    CUDA_MATMUL_CUBLAS, // opened at run time
    CUDA_MATMUL_COUNT
} CudaMatmul;

typedef struct {
    int index; // of the GPU
    CudaMatmul matmul;
    bool plain; // never use the tensor cores: what a card before sm_80 gets
} CudaOptions;

bool cuda_is_built_in(void);

// 0, with the reason, if there is no GPU to use.
int cuda_device_count(Error *error);

// NULL, with the reason, if the GPU cannot be used. Close the table before opening another.
// Several ranks open theirs together, so then a GPU that is there but cannot be used ends the job.
const Backend *cuda_open(CudaOptions options, Error *error);

// The open GPU's memory that is not in use.
int64_t cuda_free_bytes(void);

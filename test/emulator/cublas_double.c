// A stand-in for libcublas over the emulator: the calls that cuda/cublas.cu makes, with the real
// header's prototypes and constants. It multiplies on the host, column-major as the manual defines
// it, and refuses what the real library refuses or would compute with less than fp32.
#include <cublas_v2.h>
#include <stdlib.h>

#include "core/format.h"

struct cublasContext {
    cudaStream_t stream;
    cublasMath_t mode;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "invalid value";
}

// A copy of a matrix on the host.
typedef struct {
    Array array;
    int64_t bytes, row_step, column_step;
} Matrix;

static void copy(cublasHandle_t handle, void *to, const void *from, int64_t bytes) {
    if (cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle->stream) != cudaSuccess ||
        cudaStreamSynchronize(handle->stream) != cudaSuccess)
        abort();
}

// `rows` and `columns` are its shape after `operation`.
static Matrix fetch(cublasHandle_t handle, const void *device, cudaDataType type,
                    cublasOperation_t operation, int rows, int columns, int stride) {
    Format format = type == CUDA_R_32F    ? FORMAT_FP32
                    : type == CUDA_R_16BF ? FORMAT_BF16
                                          : FORMAT_FP16;
    Matrix x = {.array.format = format,
                .row_step = operation == CUBLAS_OP_N ? 1 : stride,
                .column_step = operation == CUBLAS_OP_N ? stride : 1};
    x.bytes = ((rows - 1) * x.row_step + (columns - 1) * x.column_step + 1) * format_bytes(format);
    if (cudaMallocHost(&x.array.data, x.bytes) != cudaSuccess) abort();
    copy(handle, x.array.data, device, x.bytes);
    return x;
}

static double element(const Matrix *x, int row, int column) {
    return (double)array_load(x->array, row * x->row_step + column * x->column_step);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    if (Atype != Btype || (Ctype != Atype && Ctype != CUDA_R_32F) || !handle->stream ||
        computeType != CUBLAS_COMPUTE_32F || algo != CUBLAS_GEMM_DEFAULT ||
        handle->mode != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (lda < (transa == CUBLAS_OP_N ? m : k) || ldb < (transb == CUBLAS_OP_N ? k : n) || ldc < m)
        return CUBLAS_STATUS_INVALID_VALUE;

    Matrix a = fetch(handle, A, Atype, transa, m, k, lda);
    Matrix b = fetch(handle, B, Btype, transb, k, n, ldb);
    Matrix c = fetch(handle, C, Ctype, CUBLAS_OP_N, m, n, ldc);
    double product_scale = (double)*(const float *)alpha;
    double old_scale = (double)*(const float *)beta;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            double sum = 0;
            for (int p = 0; p < k; p++) sum += element(&a, i, p) * element(&b, p, j);
            double old = old_scale == 0 ? 0 : old_scale * element(&c, i, j);
            array_store(c.array, i + j * c.column_step, (float)(product_scale * sum + old));
        }
    copy(handle, C, c.array.data, c.bytes);
    cudaFreeHost(a.array.data);
    cudaFreeHost(b.array.data);
    cudaFreeHost(c.array.data);
    return CUBLAS_STATUS_SUCCESS;
}

// --matmul cublas: NVIDIA's GEMM in place of ours, as a baseline and a way out. The library is
// opened at run time, so the program builds and runs without it. ADAMANT_CUBLAS names its file.
//
// A product with no epilogue is one GEMM. For the others, GEMMs leave fp32 sums in the workspace, a
// block of the output at a time, and our epilogue follows: the result is still rounded only once.
#include <dlfcn.h>

#include <cstdlib>

#include "cuda/matmul_epilogue.cuh"
#include "cuda/operations.cuh"

// The little that we need of cublas_api.h. Every call returns 0 for success.
constexpr int COMPUTE_32F = 68;         // fp32 sums, and no TF32
constexpr int NO_NARROW_REDUCTION = 16; // partial sums stay fp32 too
constexpr int DEFAULT_ALGORITHM = -1;

static struct {
    void *library, *handle;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, cudaStream_t stream);
    int (*set_math_mode)(void *handle, int mode);
    const char *(*status_string)(int status);
    int (*gemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                const void *alpha, const void *a, cudaDataType a_type, int a_stride, const void *b,
                cudaDataType b_type, int b_stride, const void *beta, void *c, cudaDataType c_type,
                int c_stride, int compute_type, int algorithm);
} cublas;

// ---- The library

// It stays loaded to the end, since it registers its kernels with the driver.
static bool load(const char *name) {
    cublas.library = dlopen(name, RTLD_NOW | RTLD_NODELETE);
    return cublas.library != nullptr;
}

static bool load_library(Error *error) {
    const char *chosen = getenv("ADAMANT_CUBLAS");
    if (chosen && *chosen)
        return load(chosen) ||
               error_set(error, "ADAMANT_CUBLAS=%s cannot be opened (%s)", chosen, dlerror());
    // This toolkit's own version is the one that the driver is known to run.
    bool prefers_12 = CUDART_VERSION < 13000;
    return (prefers_12 && load("libcublas.so.12")) || load("libcublas.so.13") ||
           load("libcublas.so.12") || load("libcublas.so") ||
           error_set(error, "libcublas.so.13, .so.12 and .so cannot be opened (%s)", dlerror());
}

template <class Function> static bool find(Function *&function, const char *name, Error *error) {
    function = reinterpret_cast<Function *>(dlsym(cublas.library, name));
    return function || error_set(error, "the library has no %s", name);
}

static bool started(int status, Error *error) {
    return status == 0 ||
           error_set(error, "cuBLAS did not start (%s)", cublas.status_string(status));
}

bool cublas_open(Error *error) {
    if (load_library(error) && find(cublas.create, "cublasCreate_v2", error) &&
        find(cublas.destroy, "cublasDestroy_v2", error) &&
        find(cublas.set_stream, "cublasSetStream_v2", error) &&
        find(cublas.set_math_mode, "cublasSetMathMode", error) &&
        find(cublas.status_string, "cublasGetStatusString", error) &&
        find(cublas.gemm, "cublasGemmEx", error) && started(cublas.create(&cublas.handle), error) &&
        started(cublas.set_stream(cublas.handle, gpu.streams[STREAM_COMPUTE]), error) &&
        started(cublas.set_math_mode(cublas.handle, NO_NARROW_REDUCTION), error))
        return true;
    cublas_close();
    return error_set(error,
                     "--matmul cublas: %s; set ADAMANT_CUBLAS to the path of a working "
                     "libcublas.so, or leave the flag out",
                     error->message);
}

static void check(int status, const char *what) {
    if (status != 0) fail("cuBLAS: %s: %s", what, cublas.status_string(status));
}

void cublas_close() {
    if (cublas.handle) check(cublas.destroy(cublas.handle), "cublasDestroy");
    if (cublas.library) dlclose(cublas.library);
    cublas = {};
}

// ---- Products

static cudaDataType type_of(Array array) {
    if (array.format == FORMAT_FP32) return CUDA_R_32F;
    return array.format == FORMAT_BF16 ? CUDA_R_16BF : CUDA_R_16F;
}

static int narrow(int64_t size) {
    if (size > INT32_MAX) fail("cuBLAS: %lld is too large a size", static_cast<long long>(size));
    return static_cast<int>(size);
}

// out = a b + beta out. cuBLAS is column-major, and sees each of our matrices transposed. So it is
// asked for out^T = b^T a^T.
static void gemm(const Matmul *op, float beta) {
    float alpha = 1;
    check(cublas.gemm(cublas.handle, op->layout == MATMUL_A_BT, op->layout == MATMUL_AT_B,
                      narrow(op->n), narrow(op->m), narrow(op->k), &alpha, op->b.data,
                      type_of(op->b), narrow(op->b_stride), op->a.data, type_of(op->a),
                      narrow(op->a_stride), &beta, op->out.data, type_of(op->out),
                      narrow(op->out_stride), COMPUTE_32F, DEFAULT_ALGORITHM),
          "cublasGemmEx");
}

static bool is_one_gemm(const Matmul *op) {
    return op->epilogue == EPILOGUE_NONE && !op->bias.data &&
           (!op->addend.data || op->addend.data == op->out.data) &&
           (op->out.format == FORMAT_FP32 || op->out.format == op->a.format) &&
           !(op->rounding.stochastic && op->out.format == FORMAT_BF16);
}

constexpr int64_t LONGEST_SIDE = 4096; // of a block
constexpr int EPILOGUE_THREADS = 256;

// A thread owns a pack of `sums`, the block of the product that begins at [top, left].
static __global__ void cublas_epilogue_kernel(Matmul op, Matmul sums, int64_t top, int64_t left) {
    int element = static_cast<int>(thread_number()) * PACK_SIZE;
    int row = element / static_cast<int>(sums.out_stride);
    int column = element % static_cast<int>(sums.out_stride);
    if (row >= sums.m) return;
    int64_t available = sums.n - column;
    epilogue_run(op, top + row, left + column, available, pack_load(sums.out, element, available));
}

static void multiply_block(const Matmul *op, int64_t top, int64_t left, int64_t rows,
                           int64_t columns) {
    Matmul sums = *op;
    sums.out = {gpu.workspace, FORMAT_FP32};
    sums.a = array_from(op->a, op->layout == MATMUL_AT_B ? top : top * op->a_stride);
    sums.b = array_from(op->b, op->layout == MATMUL_A_BT ? left * op->b_stride : left);
    sums.m = smaller(rows, op->m - top);
    sums.n = smaller(columns, op->n - left);
    sums.out_stride = round_up(sums.n, PACK_SIZE);
    gemm(&sums, 0);
    launch("cublas_epilogue", cublas_epilogue_kernel,
           {divide_up(sums.m * sums.out_stride / PACK_SIZE, EPILOGUE_THREADS)}, EPILOGUE_THREADS, 0,
           *op, sums, top, left);
}

void cublas_matmul(const Matmul *op) {
    if (op->a.format != op->b.format) return cuda_matmul(op); // cuBLAS has no such product
    if (is_one_gemm(op)) return gemm(op, op->addend.data ? 1 : 0);
    int64_t columns = smaller(LONGEST_SIDE, round_up(op->n, PACK_SIZE));
    int64_t rows = LONGEST_SIDE;
    while (rows * columns * format_bytes(FORMAT_FP32) > CUDA_WORKSPACE_BYTES) rows /= 2;
    for (int64_t top = 0; top < op->m; top += rows)
        for (int64_t left = 0; left < op->n; left += columns)
            multiply_block(op, top, left, rows, columns);
}

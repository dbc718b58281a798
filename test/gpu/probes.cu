// One warp's use of each PTX wrapper, and nothing else. nvcc builds these twice, on our wrappers
// and on CuTe's, to compare the machine code. layouts.cpp runs them through the emulator.
#ifdef ON_CUTE
#include "test/gpu/cute_wrappers.cuh"
#else
#include "cuda/hardware.cuh"
#endif

// Lane l puts rows[l] in shared memory, and names that row. out is [32, 4].
template <bool TRANSPOSED> __global__ void probe_load(uint32_t *out, const uint4 *rows) {
    uint4 *row = shared_memory<uint4>() + threadIdx.x;
    *row = rows[threadIdx.x];
    __syncthreads();
    uint32_t matrices[4];
    load_matrices<TRANSPOSED>(matrices, row);
    for (int i = 0; i < 4; i++) out[4 * threadIdx.x + i] = matrices[i];
}

// Each lane's registers: sums [32, 4], a [32, 4] and b [32, 2].
template <class Half>
__global__ void probe_multiply(float *sums, const uint32_t *a, const uint32_t *b) {
    float sum[4];
    uint32_t fragment[4];
    for (int i = 0; i < 4; i++) {
        sum[i] = sums[4 * threadIdx.x + i];
        fragment[i] = a[4 * threadIdx.x + i];
    }
    multiply_matrices<Half>(sum, fragment, b[2 * threadIdx.x], b[2 * threadIdx.x + 1]);
    for (int i = 0; i < 4; i++) sums[4 * threadIdx.x + i] = sum[i];
}

template <int PENDING> __global__ void probe_copy(uint4 *out, const uint4 *in, unsigned count) {
    uint4 *staged = shared_memory<uint4>() + threadIdx.x;
    copy_async(staged, in + threadIdx.x, threadIdx.x < count ? 16 : 0);
    for (int group = 0; group <= PENDING; group++) copy_async_commit();
    copy_async_wait<PENDING>();
    __syncthreads();
    out[threadIdx.x] = *staged;
}

template __global__ void probe_load<false>(uint32_t *, const uint4 *);
template __global__ void probe_load<true>(uint32_t *, const uint4 *);
template __global__ void probe_multiply<__nv_bfloat16>(float *, const uint32_t *, const uint32_t *);
template __global__ void probe_multiply<__half>(float *, const uint32_t *, const uint32_t *);
template __global__ void probe_copy<2>(uint4 *, const uint4 *, unsigned);

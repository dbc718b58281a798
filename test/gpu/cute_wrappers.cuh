// The wrappers of cuda/hardware.cuh, written on CuTe's atoms in place of our own PTX.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/copy_sm80.hpp>
#include <cute/arch/mma_sm80.hpp>

#include <type_traits>

template <class T> __device__ __forceinline__ T *shared_memory() {
    extern __shared__ __align__(128) unsigned char shared_bytes[];
    return reinterpret_cast<T *>(shared_bytes);
}

__device__ __forceinline__ void copy_async(uint4 *shared, const uint4 *global, int bytes) {
    cute::SM80_CP_ASYNC_CACHEGLOBAL_ZFILL<uint4>::copy(*global, *shared, bytes != 0);
}

__device__ __forceinline__ void copy_async_commit() {
    cute::cp_async_fence();
}

template <int PENDING> __device__ __forceinline__ void copy_async_wait() {
    cute::cp_async_wait<PENDING>();
}

template <bool TRANSPOSED>
__device__ __forceinline__ void load_matrices(uint32_t (&out)[4], const void *row) {
    using Atom = std::conditional_t<TRANSPOSED, cute::SM75_U16x8_LDSM_T, cute::SM75_U32x4_LDSM_N>;
    Atom::copy(*static_cast<const cute::uint128_t *>(row), out[0], out[1], out[2], out[3]);
}

template <class Half>
__device__ __forceinline__ void multiply_matrices(float (&sum)[4], const uint32_t (&a)[4],
                                                  uint32_t b0, uint32_t b1) {
    using Atom =
        std::conditional_t<std::is_same_v<Half, __half>, cute::SM80_16x8x16_F32F16F16F32_TN,
                           cute::SM80_16x8x16_F32BF16BF16F32_TN>;
    Atom::fma(sum[0], sum[1], sum[2], sum[3], a[0], a[1], a[2], a[3], b0, b1, sum[0], sum[1],
              sum[2], sum[3]);
}

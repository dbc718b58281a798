// Stands in for cuda/hardware.cuh, which documents these functions, when the kernels are compiled
// as host C++. The toolkit's headers are the real ones.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <curand_philox4x32_x.h>

#include <cstdint>
#include <type_traits>

#include "test/emulator/intrinsics.h"
#include "test/emulator/launch.h"

inline bool hardware_is_fast() {
    return emulator_takes_full_sizes();
}

// Padding is cleared, where the compiler can, lest what the stack held be taken for a pointer.
template <class T> void emulator_append_argument(std::vector<unsigned char> &bytes, T argument) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&argument);
#endif
    size_t offset = bytes.size();
    bytes.resize(offset + (sizeof argument + 7) / 8 * 8);
    memcpy(&bytes[offset], &argument, sizeof argument);
}

template <class... Parameters>
cudaError_t launch_on(cudaStream_t stream, const char *name, void (*kernel)(Parameters...),
                      dim3 grid, dim3 block, size_t shared_bytes, Parameters... arguments) {
    std::vector<unsigned char> bytes;
    (emulator_append_argument(bytes, arguments), ...);
    return emulator_queue_launch(stream, {name, reinterpret_cast<const void *>(kernel), grid, block,
                                          shared_bytes, bytes, [=] { kernel(arguments...); }});
}

template <class T> T *shared_memory() {
    return static_cast<T *>(emulator_shared_memory());
}

inline float fast_exp2(float x) {
    return x < -126 ? 0 : exp2f(x);
}

inline void copy_async(void *shared, const void *global, int bytes) {
    emulator_copy_async(shared, global, bytes);
}

inline void copy_async_commit() {
    emulator_copy_async_commit();
}

template <int PENDING> void copy_async_wait() {
    emulator_copy_async_wait(PENDING);
}

template <bool TRANSPOSED>
void load_matrices(uint32_t (&out)[4], const void *row, Site site = Site::here()) {
    emulator_load_matrices(out, row, TRANSPOSED, site);
}

template <class Half>
void multiply_matrices(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                       Site site = Site::here()) {
    emulator_multiply_matrices(sum, a, b0, b1, std::is_same_v<Half, __nv_bfloat16>, site);
}

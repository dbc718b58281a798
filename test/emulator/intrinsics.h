// What nvcc gives a kernel without any header: its place in the grid, barriers, shuffles, atomics
// and arithmetic. Where the GPU approximates a function, the host's more exact one stands in.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "test/emulator/instructions.h"

#define threadIdx (std::as_const(emulator_place).thread)
#define blockIdx (std::as_const(emulator_place).block)
#define blockDim (std::as_const(emulator_place).block_size)
#define gridDim (std::as_const(emulator_place).grid_size)

#undef __launch_bounds__
#define __launch_bounds__(...)

// A static array here would keep the last block's values, which hides races.
#undef __shared__
#define __shared__ static_assert(false, "use shared_memory<T>()");

using std::isfinite;
using std::isinf;
using std::isnan;

// The bits of one type as another, padded with zeros or cut short.
template <class To, class From> To emulator_bits_as(From from) {
    To to{};
    memcpy(static_cast<void *>(&to), &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// ---- Barriers and votes

inline void __syncthreads(Site site = Site::here()) {
    emulator_barrier(false, site);
}

inline int __syncthreads_count(int vote, Site site = Site::here()) {
    return emulator_barrier(vote != 0, site);
}

inline int __syncthreads_or(int vote, Site site = Site::here()) {
    return emulator_barrier(vote != 0, site) > 0;
}

inline int __syncthreads_and(int vote, Site site = Site::here()) {
    return emulator_barrier(vote == 0, site) == 0;
}

inline void __syncwarp(unsigned mask = 0xffffffffU, Site site = Site::here()) {
    emulator_sync_warp(mask, site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, Site site = Site::here()) {
    return emulator_ballot(mask, vote != 0, site);
}

inline int __any_sync(unsigned mask, int vote, Site site = Site::here()) {
    return emulator_ballot(mask, vote != 0, site) != 0;
}

inline int __all_sync(unsigned mask, int vote, Site site = Site::here()) {
    return emulator_ballot(mask, vote == 0, site) == 0;
}

inline void __threadfence() {}

// ---- Shuffles, within segments of `width` lanes. A lane whose source is out of reach keeps its
// value.

inline int emulator_lane() {
    return static_cast<int>((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) %
                            32);
}

template <class T> T emulator_take_from(int source, unsigned mask, T value, Site site) {
    static_assert(sizeof value <= sizeof(uint64_t));
    return emulator_bits_as<T>(
        emulator_shuffle(mask, emulator_bits_as<uint64_t>(value), source, site));
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32, Site site = Site::here()) {
    return emulator_take_from((emulator_lane() & -width) | (lane & (width - 1)), mask, value, site);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32, Site site = Site::here()) {
    int lane = emulator_lane(), source = lane ^ (flip & 31);
    return emulator_take_from(source <= (lane | (width - 1)) ? source : lane, mask, value, site);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32,
                   Site site = Site::here()) {
    int lane = emulator_lane(), source = lane + static_cast<int>(distance % 32);
    return emulator_take_from(source <= (lane | (width - 1)) ? source : lane, mask, value, site);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32,
                 Site site = Site::here()) {
    int lane = emulator_lane(), source = lane - static_cast<int>(distance % 32);
    return emulator_take_from(source >= (lane & -width) ? source : lane, mask, value, site);
}

// ---- Integers

template <class A, class B, class T = std::common_type_t<A, B>> T min(A a, B b) {
    if constexpr (std::is_floating_point_v<T>)
        return std::fmin(a, b);
    else
        return static_cast<T>(a) < static_cast<T>(b) ? a : b;
}

template <class A, class B, class T = std::common_type_t<A, B>> T max(A a, B b) {
    if constexpr (std::is_floating_point_v<T>)
        return std::fmax(a, b);
    else
        return static_cast<T>(a) > static_cast<T>(b) ? a : b;
}

inline int __popc(unsigned x) {
    return __builtin_popcount(x);
}

inline int __ffs(unsigned x) {
    return __builtin_ffs(static_cast<int>(x));
}

inline int __clz(unsigned x) {
    return x == 0 ? 32 : __builtin_clz(x);
}

inline unsigned __umulhi(unsigned a, unsigned b) {
    return static_cast<unsigned>(uint64_t{a} * b >> 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    uint64_t bytes = uint64_t{high} << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= static_cast<unsigned>(bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

// ---- Memory. One thread runs at a time, so any update is atomic. There are no float atomics:
// their sums would depend on the order.

template <class T> using IntegerOnly = std::enable_if_t<std::is_integral_v<T>, T>;

template <class T> T atomicAdd(T *address, IntegerOnly<T> value) {
    return std::exchange(*address, *address + value);
}

template <class T> T atomicOr(T *address, IntegerOnly<T> value) {
    return std::exchange(*address, *address | value);
}

template <class T> T atomicMin(T *address, IntegerOnly<T> value) {
    return std::exchange(*address, min(*address, value));
}

template <class T> T atomicMax(T *address, IntegerOnly<T> value) {
    return std::exchange(*address, max(*address, value));
}

template <class T> T atomicExch(T *address, IntegerOnly<T> value) {
    return std::exchange(*address, value);
}

template <class T> T atomicCAS(T *address, IntegerOnly<T> expected, IntegerOnly<T> value) {
    return std::exchange(*address, *address == expected ? value : *address);
}

template <class T> T __ldg(const T *address) {
    return *address;
}

// ---- Floats

inline unsigned __float_as_uint(float x) {
    return emulator_bits_as<unsigned>(x);
}

inline int __float_as_int(float x) {
    return emulator_bits_as<int>(x);
}

inline float __uint_as_float(unsigned x) {
    return emulator_bits_as<float>(x);
}

inline float __int_as_float(int x) {
    return emulator_bits_as<float>(x);
}

inline float __frcp_rn(float x) {
    return 1 / x;
}

inline float __fdividef(float a, float b) {
    return a * (fabsf(b) > 0x1p126F ? 0 : 1 / b);
}

inline float __fadd_rn(float a, float b) {
    return a + b;
}

inline float __fmul_rn(float a, float b) {
    return a * b;
}

inline float __fdiv_rn(float a, float b) {
    return a / b;
}

inline float __fmaf_rn(float a, float b, float c) {
    return fmaf(a, b, c);
}

inline void sincospif(float x, float *sine, float *cosine) {
    *sine = static_cast<float>(sin(M_PI * static_cast<double>(x)));
    *cosine = static_cast<float>(cos(M_PI * static_cast<double>(x)));
}

// The C library has taken some of these names for itself.
#define rsqrtf(x) (1 / sqrtf(x))
#define __fsqrt_rn(x) sqrtf(x)
#define __expf(x) exp2f((x)*1.44269504F)
#define __logf(x) (log2f(x) * 0.693147181F)
#define __log2f(x) log2f(x)

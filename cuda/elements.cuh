// What most kernels share: elements in any format, eight at a time, random bits, and a warp's sums.
//
// Eight elements are one 16-byte access in bf16 or fp16, two in fp32, and one call of Philox. A
// format is chosen at run time: every thread takes the same branch, and these kernels wait for
// memory, not for instructions.
#pragma once

#include "cuda/context.cuh"

#define DEVICE static __device__ __forceinline__

constexpr int PACK_SIZE = 8;

struct Pack {
    float value[PACK_SIZE];
};

DEVICE int lane_number() {
    return static_cast<int>(threadIdx.x) % WARP_SIZE;
}

DEVICE int warp_number() {
    return static_cast<int>(threadIdx.x) / WARP_SIZE;
}

// In the whole grid, along x.
DEVICE int64_t thread_number() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

// Every lane gets the result, with the same bits.
DEVICE float warp_sum(float value) {
#pragma unroll
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

// NaN is passed over.
DEVICE float warp_maximum(float value) {
#pragma unroll
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

// ---- Random bits: cuRAND's Philox, on the counters of core/philox.h

DEVICE RandomBits curand_bits(RandomKey key, int64_t call) {
    RandomBits x = random_counter(key, static_cast<uint64_t>(call));
    uint4 bits = curand_Philox4x32_10(
        make_uint4(x.word[0], x.word[1], x.word[2], x.word[3]),
        make_uint2(static_cast<uint32_t>(key.seed), static_cast<uint32_t>(key.seed >> 32)));
    return {{bits.x, bits.y, bits.z, bits.w}};
}

// random_half for a `half` that is not a constant: selecting keeps the words in registers.
DEVICE uint32_t select_half(RandomBits bits, int half) {
    uint32_t low = (half & 2) != 0 ? bits.word[1] : bits.word[0];
    uint32_t high = (half & 2) != 0 ? bits.word[3] : bits.word[2];
    return (((half & 4) != 0 ? high : low) >> ((half & 1) * 16)) & 0xffffU;
}

DEVICE uint32_t curand_for_element(RandomKey key, int64_t element) {
    return select_half(curand_bits(key, element / PACK_SIZE),
                       static_cast<int>(element % PACK_SIZE));
}

// The 16 bits of each of the eight elements from `first` on.
DEVICE void curand_for_pack(uint32_t (&random)[PACK_SIZE], RandomKey key, int64_t first) {
    int offset = static_cast<int>(first % PACK_SIZE);
    RandomBits bits = curand_bits(key, first / PACK_SIZE);
    if (offset == 0) {
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++) random[i] = random_half(bits, i);
        return;
    }
    RandomBits next = curand_bits(key, first / PACK_SIZE + 1);
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++)
        random[i] = offset + i < PACK_SIZE ? select_half(bits, offset + i)
                                           : select_half(next, offset + i - PACK_SIZE);
}

// ---- Two 16-bit elements in a word, the first in its low half

DEVICE float2 pair_to_floats(uint32_t pair, Format format) {
    if (format == FORMAT_BF16)
        return make_float2(float_from_bits(pair << 16), float_from_bits(pair & 0xffff0000U));
    return make_float2(__half2float(__ushort_as_half(static_cast<uint16_t>(pair))),
                       __half2float(__ushort_as_half(static_cast<uint16_t>(pair >> 16))));
}

// To nearest.
DEVICE uint32_t pair_from_floats(float first, float second, Format format) {
    if (format == FORMAT_BF16) {
        __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
        return pair.x | static_cast<uint32_t>(pair.y) << 16;
    }
    __half2_raw pair = __floats2half2_rn(first, second);
    return pair.x | static_cast<uint32_t>(pair.y) << 16;
}

// ---- Packs. `available` is how many elements there are from `first` on: with fewer than eight, or
// off a 16-byte boundary, they move one by one.

// array_from, without its test for an absent array.
DEVICE Array present_array_from(Array array, int64_t first) {
    if (!array.data) __builtin_unreachable();
    return array_from(array, first);
}

DEVICE bool pack_is_whole(const void *address, int64_t available) {
    return available >= PACK_SIZE && reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

// What is not available is zero.
DEVICE Pack pack_load(Array array, int64_t first, int64_t available) {
    array = present_array_from(array, first);
    Pack pack;
    if (!pack_is_whole(array.data, available)) {
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            pack.value[i] = i < available ? array_load(array, i) : 0;
    } else if (array.format == FORMAT_FP32) {
        float4 low = static_cast<const float4 *>(array.data)[0];
        float4 high = static_cast<const float4 *>(array.data)[1];
        pack = {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    } else {
        uint4 words = *static_cast<const uint4 *>(array.data);
        float2 a = pair_to_floats(words.x, array.format);
        float2 b = pair_to_floats(words.y, array.format);
        float2 c = pair_to_floats(words.z, array.format);
        float2 d = pair_to_floats(words.w, array.format);
        pack = {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
    }
    return pack;
}

// To nearest.
DEVICE void pack_store(Array array, int64_t first, int64_t available, const Pack &pack) {
    array = present_array_from(array, first);
    const float *v = pack.value;
    if (!pack_is_whole(array.data, available)) {
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            if (i < available) array_store(array, i, v[i]);
    } else if (array.format == FORMAT_FP32) {
        static_cast<float4 *>(array.data)[0] = make_float4(v[0], v[1], v[2], v[3]);
        static_cast<float4 *>(array.data)[1] = make_float4(v[4], v[5], v[6], v[7]);
    } else {
        *static_cast<uint4 *>(array.data) = make_uint4(
            pair_from_floats(v[0], v[1], array.format), pair_from_floats(v[2], v[3], array.format),
            pair_from_floats(v[4], v[5], array.format), pair_from_floats(v[6], v[7], array.format));
    }
}

// array_store_rounded, for a pack.
DEVICE void pack_store_rounded(Array array, int64_t first, int64_t available, Pack pack,
                               StoreRounding rounding) {
    if (rounding.stochastic && array.format == FORMAT_BF16) {
        uint32_t random[PACK_SIZE];
        curand_for_pack(random, rounding.key, first);
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++)
            pack.value[i] = bf16_to_float(bf16_round_with_carry(pack.value[i], random[i]));
    }
    pack_store(array, first, available, pack);
}

DEVICE void pack_add(Pack &sum, const Pack &term) {
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) sum.value[i] += term.value[i];
}

DEVICE float pack_dot(const Pack &a, const Pack &b) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) sum += a.value[i] * b.value[i];
    return sum;
}

// gradient_store, for a pack.
DEVICE void pack_store_gradient(Gradient gradient, int64_t first, int64_t available, Pack sum) {
    if (gradient.accumulate) pack_add(sum, pack_load(gradient.array, first, available));
    pack_store_rounded(gradient.array, first, available, sum, gradient.rounding);
}

// ---- A grid in which each thread owns one pack of one row of a matrix

constexpr int ROW_PACK_THREADS = 128;

struct RowPack {
    int64_t row, column, available;
};

// This thread's pack, in a grid from grid_of_packs. A spare thread gets a row past the end.
DEVICE RowPack row_pack(int64_t width) {
    int64_t packs = divide_up(width, PACK_SIZE);
    int64_t row = thread_number() / packs;
    int64_t column = (thread_number() - row * packs) * PACK_SIZE;
    return {row, column, width - column};
}

static inline Grid grid_of_packs(int64_t rows, int64_t width) {
    return {divide_up(rows * divide_up(width, PACK_SIZE), ROW_PACK_THREADS)};
}

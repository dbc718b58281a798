// Moves a lane's share of a block between a chunk's arrays and registers. A warp holds a block of
// 128 elements, so a lane holds a quad: four consecutive ones, which are one access in any format.
//
// A load comes in two halves: quad_fetch asks memory for the stored bits, and a decode turns them
// into fp32. A lane stalls only when it decodes, so it fetches all that it needs first.
#pragma once

#include "cuda/elements.cuh"

extern "C" {
#include "optim/factored.h"
#include "optim/math/master.h"
}

constexpr int QUAD_SIZE = BLOCK_SIZE / WARP_SIZE;
constexpr int ADAMW_WARPS = 4; // in a thread block
constexpr int ADAMW_THREADS = ADAMW_WARPS * WARP_SIZE;

// Of the four elements, those from `begin` to before `end` exist. The others read as zero.
struct Quad {
    int64_t at; // elements from the array's start
    int begin, end;
};

struct Values {
    float value[QUAD_SIZE];
};

// Each element's stored bits, or its random ones.
struct Codes {
    uint32_t code[QUAD_SIZE];
};

// This warp's number in the whole grid.
DEVICE int64_t grid_warp_number() {
    return static_cast<int64_t>(blockIdx.x) * ADAMW_WARPS + warp_number();
}

// Calls `use` with `choice`, which is below COUNT, as a constant. The switches in optim/ then fold
// away, and what is left is one branch for a quad, which is uniform across a warp.
template <int COUNT, class Choice, class Use> DEVICE void as_constant(Choice choice, Use use) {
    constexpr auto LAST = static_cast<Choice>(COUNT - 1);
    if constexpr (COUNT > 1)
        if (choice != LAST) return as_constant<COUNT - 1>(choice, use);
    use(std::integral_constant<Choice, LAST>());
}

// This lane's quad of the block that starts at `first`, of which `available` elements exist.
DEVICE Quad quad_of_block(int64_t first, int64_t available) {
    int offset = QUAD_SIZE * lane_number();
    return {first + offset, 0, static_cast<int>(smaller(available, BLOCK_SIZE)) - offset};
}

DEVICE bool quad_has(Quad quad, int i) {
    return quad.begin <= i && i < quad.end;
}

// Whether the quad is complete and aligned. If not, its elements move one by one.
DEVICE bool quad_is_whole(Quad quad) {
    return quad.begin <= 0 && quad.end >= QUAD_SIZE && quad.at % QUAD_SIZE == 0;
}

DEVICE Values quad_clear_padding(Values values, Quad quad) {
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++)
        if (!quad_has(quad, i)) values.value[i] = 0;
    return values;
}

// ---- Codes of 32, 16, 8 or 4 bits. Packed, they lie as in memory, from the low end of a uint4.

DEVICE uint4 codes_pack(Codes codes, int bits) {
    const uint32_t *c = codes.code;
    if (bits == 32) return make_uint4(c[0], c[1], c[2], c[3]);
    if (bits == 16) return make_uint4(c[0] | c[1] << 16, c[2] | c[3] << 16, 0, 0);
    return make_uint4(c[0] | c[1] << bits | c[2] << 2 * bits | c[3] << 3 * bits, 0, 0, 0);
}

DEVICE Codes codes_unpack(uint4 packed, int bits) {
    uint32_t x = packed.x;
    if (bits == 32) return {{x, packed.y, packed.z, packed.w}};
    if (bits == 16) return {{x & 0xffffU, x >> 16, packed.y & 0xffffU, packed.y >> 16}};
    uint32_t mask = (1U << bits) - 1;
    return {{x & mask, x >> bits & mask, x >> 2 * bits & mask, x >> 3 * bits & mask}};
}

// An array of 0 bits is absent.
DEVICE uint4 quad_fetch(const void *array, int bits, Quad quad) {
    uint4 packed = {};
    if (bits == 0) return packed;
    if (!quad_is_whole(quad)) {
        Codes codes = {};
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            if (quad_has(quad, i)) codes.code[i] = moment_code(array, bits, quad.at + i);
        return codes_pack(codes, bits);
    }
    uint64_t number = static_cast<uint64_t>(quad.at) / QUAD_SIZE;
    if (bits == 32) return static_cast<const uint4 *>(array)[number];
    if (bits == 16) {
        uint2 words = static_cast<const uint2 *>(array)[number];
        return make_uint4(words.x, words.y, 0, 0);
    }
    packed.x = bits == 8 ? static_cast<const uint32_t *>(array)[number]
                         : static_cast<const uint16_t *>(array)[number];
    return packed;
}

// The quad starts at a multiple of four. At a tensor's end, the rest of the last byte is zero.
DEVICE void quad_store(void *array, int bits, Quad quad, Codes codes) {
    if (bits == 0) return;
    uint64_t number = static_cast<uint64_t>(quad.at) / QUAD_SIZE;
    if (quad.end >= QUAD_SIZE) {
        uint4 packed = codes_pack(codes, bits);
        if (bits == 32) static_cast<uint4 *>(array)[number] = packed;
        if (bits == 16) static_cast<uint2 *>(array)[number] = make_uint2(packed.x, packed.y);
        if (bits == 8) static_cast<uint32_t *>(array)[number] = packed.x;
        if (bits == 4) static_cast<uint16_t *>(array)[number] = static_cast<uint16_t>(packed.x);
        return;
    }
#pragma unroll
    for (int i = 0; i < QUAD_SIZE - 1; i++) {
        if (i >= quad.end) return;
        uint32_t code = codes.code[i];
        int64_t at = quad.at + i;
        if (bits == 4 && i % 2 == 1) code = codes.code[i / 2 * 2] | code << 4;
        if (bits == 32) static_cast<uint32_t *>(array)[at] = code;
        if (bits == 16) static_cast<uint16_t *>(array)[at] = static_cast<uint16_t>(code);
        if (bits <= 8) static_cast<uint8_t *>(array)[at * bits / 8] = static_cast<uint8_t>(code);
    }
}

// Each element's 16 random bits, or its word of a RandomLine.
DEVICE Codes quad_random(const UpdateRule &rule, const Chunk &chunk, Quad quad,
                         RandomPurpose purpose, bool from_line) {
    int64_t element = chunk.first + quad.at;
    RandomBits bits = curand_bits(rounding_key(&rule, &chunk, purpose),
                                  from_line ? 0 : element / RANDOM_HALVES_PER_CALL);
    if (from_line) {
        int offset = QUAD_SIZE * lane_number();
        Codes words;
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            words.code[i] = rounding_line_word(rounding_line(bits), element - offset, offset + i);
        return words;
    }
    // Two lanes have made the same call of Philox, and each takes half of it.
    bool is_second = lane_number() % 2 == 1;
    return codes_unpack(make_uint4(is_second ? bits.word[2] : bits.word[0],
                                   is_second ? bits.word[3] : bits.word[1], 0, 0),
                        16);
}

// ---- Arrays of numbers

DEVICE int format_bits(Format format) {
    return 8 * static_cast<int>(format_bytes(format));
}

DEVICE uint4 numbers_fetch(Array array, Quad quad) {
    return quad_fetch(array.data, format_bits(array.format), quad);
}

DEVICE Values numbers_decode(uint4 packed, Format format) {
    if (format == FORMAT_FP32)
        return {{float_from_bits(packed.x), float_from_bits(packed.y), float_from_bits(packed.z),
                 float_from_bits(packed.w)}};
    float2 low = pair_to_floats(packed.x, format);
    float2 high = pair_to_floats(packed.y, format);
    return {{low.x, low.y, high.x, high.y}};
}

DEVICE Values floats_load(float *array, Quad quad) {
    return numbers_decode(numbers_fetch({array, FORMAT_FP32}, quad), FORMAT_FP32);
}

// Rounds to nearest.
DEVICE void numbers_store(Array array, Quad quad, Values values) {
    const float *v = values.value;
    if (array.format == FORMAT_FP32) {
        Codes codes = {
            {float_to_bits(v[0]), float_to_bits(v[1]), float_to_bits(v[2]), float_to_bits(v[3])}};
        return quad_store(array.data, 32, quad, codes);
    }
    uint4 packed = make_uint4(pair_from_floats(v[0], v[1], array.format),
                              pair_from_floats(v[2], v[3], array.format), 0, 0);
    quad_store(array.data, 16, quad, codes_unpack(packed, 16));
}

// ---- Masters

struct FetchedMaster {
    uint4 value, residual;
};

DEVICE Array master_array(const Chunk &chunk, StateArray array) {
    return {chunk.state[array], master_format(chunk.recipe.master)};
}

DEVICE FetchedMaster master_fetch(const Chunk &chunk, Quad quad) {
    int residual_bits = master_residual_bits(chunk.recipe.master);
    return {numbers_fetch(master_array(chunk, STATE_MASTER), quad),
            quad_fetch(chunk.state[STATE_RESIDUAL], residual_bits, quad)};
}

DEVICE Values master_values(Master master, FetchedMaster fetched) {
    Values w = numbers_decode(fetched.value, master_format(master));
    as_constant<MASTER_COUNT>(master, [&](auto constant) {
        Codes residual = codes_unpack(fetched.residual, master_residual_bits(constant.value));
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            w.value[i] = master_decode(constant.value, {w.value[i], residual.code[i]});
    });
    return w;
}

// Stores the master, and the weights from the master as it was stored.
DEVICE void master_store(const UpdateRule &rule, const Chunk &chunk, Quad quad, Values w) {
    bool stochastic = master_is_stochastic(chunk.recipe.master, rule.rounding);
    Codes random = stochastic ? quad_random(rule, chunk, quad, RANDOM_ROUND_MASTER,
                                            master_draws_from_line(chunk.recipe.master))
                              : Codes{};
    as_constant<MASTER_COUNT>(chunk.recipe.master, [&](auto master) {
        Codes residual;
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++) {
            StoredMaster stored =
                master_encode(master.value, w.value[i], stochastic, random.code[i]);
            w.value[i] = stored.value;
            residual.code[i] = stored.residual;
        }
        Format format = master_format(master.value);
        numbers_store({chunk.state[STATE_MASTER], format}, quad, w);
        quad_store(chunk.state[STATE_RESIDUAL], master_residual_bits(master.value), quad, residual);
    });
    if (chunk.weights.data != nullptr) numbers_store(chunk.weights, quad, w);
}

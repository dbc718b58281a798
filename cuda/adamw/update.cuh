// The GPU's update: one kernel for every recipe. A warp owns a block of 128 elements and a lane
// four of them. They are loaded into registers, updated by optim/adamw.h and stored, so each array
// crosses the memory bus once in each direction.
//
// Most tensors are too small to be worth a launch, so a launch takes a table of chunks, and a
// thread block first finds its own.
#pragma once

#include "cuda/adamw/moments.cuh"

constexpr int TABLE_CHUNKS = 19;
constexpr int THREAD_BLOCK_ELEMENTS = ADAMW_WARPS * BLOCK_SIZE;

struct ChunkTable {
    Chunk chunks[TABLE_CHUNKS];
    uint32_t starts[TABLE_CHUNKS]; // each chunk's first thread block; past the grid if it is unused
};

static_assert(sizeof(UpdateRule) + sizeof(ChunkTable) <= 4 * KIB, "a kernel's arguments must fit");

// All that a lane reads of the chunk's arrays.
struct Fetched {
    uint4 gradient;
    FetchedMaster master;
    uint4 m, v, vmax;
    float m_scale, v_scale;
};

DEVICE Fetched update_fetch(const Chunk &chunk, Quad quad) {
    Recipe recipe = chunk.recipe;
    int v_bits = encoding_bits(recipe.v);
    return {numbers_fetch(chunk.gradient, quad),
            master_fetch(chunk, quad),
            quad_fetch(chunk.state[STATE_M], encoding_bits(recipe.m), quad),
            quad_fetch(chunk.state[STATE_V], v_bits, quad),
            quad_fetch(chunk.state[STATE_VMAX], recipe.amsgrad ? v_bits : 0, quad),
            encoding_is_quantized(recipe.m) ? *block_scale(chunk, STATE_M_SCALE, quad) : 1,
            encoding_has_block_scales(recipe.v) ? *block_scale(chunk, STATE_V_SCALE, quad) : 1};
}

// What v's codes were scaled by, and what the new margins give. If v is factored, these are v.
struct VScales {
    Values old, next;
};

DEVICE VScales update_v_scales(const Chunk &chunk, Quad quad, float block_scale) {
    if (!encoding_has_margins(chunk.recipe.v)) return {four_of(block_scale), {}};
    int64_t element = chunk.first + quad.at;
    Cell cell = {element / chunk.columns, element % chunk.columns};
    Values next = margins_spread(chunk, chunk.new_margins, cell, quad);
    if (chunk.recipe.v == ENCODING_FACTORED && !encoding_is_ratio(chunk.recipe.m))
        return {{}, next};
    return {margins_spread(chunk, chunk.old_margins, cell, quad), next};
}

struct SecondMoment {
    Values divisor; // what the step divides by: the new v before rounding, or its running maximum
    Values roots;   // of the new v as it is stored; only beside a ratio
};

// Updates and stores v.
DEVICE SecondMoment update_second_moment(const UpdateRule &rule, const Chunk &chunk, Quad quad,
                                         const Fetched &fetched, VScales scales, Coefficients c,
                                         Values g) {
    if (chunk.recipe.v == ENCODING_FACTORED)
        return {scales.next, v_roots(chunk, quad, {}, scales.next)};
    Values v = moments_decode<second_moment_decode>(chunk.recipe.v, fetched.v, scales.old, quad);
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++)
        v.value[i] = adamw_second_moment(c, v.value[i], g.value[i] * g.value[i]);
    Values roots = v_store(rule, chunk, STATE_V, quad, v, scales.next);
    if (!chunk.recipe.amsgrad) return {v, roots};

    Values maximum =
        moments_decode<second_moment_decode>(chunk.recipe.v, fetched.vmax, scales.old, quad);
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++) v.value[i] = moment_larger(maximum.value[i], v.value[i]);
    v_store(rule, chunk, STATE_VMAX, quad, v, scales.next);
    return {v, roots};
}

DEVICE void update_quad(const UpdateRule &rule, const Chunk &chunk, Quad quad) {
    Fetched fetched = update_fetch(chunk, quad);
    bool skips = adamw_skips_step(&rule);
    Coefficients c = adamw_coefficients(&rule, &chunk);
    VScales scales = update_v_scales(chunk, quad, fetched.v_scale);
    if (skips) return;
    __syncwarp(); // every lane has read the block's scales before one replaces them

    Values g = numbers_decode(fetched.gradient, chunk.gradient.format);
    Values w = master_values(chunk.recipe.master, fetched.master);
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++) g.value[i] = adamw_gradient(c, g.value[i], w.value[i]);
    SecondMoment v = update_second_moment(rule, chunk, quad, fetched, scales, c, g);
    Values m = m_decode(chunk, quad, fetched.m, fetched.m_scale,
                        v_roots(chunk, quad, fetched.v, scales.old));
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++) {
        m.value[i] = adamw_first_moment(c, m.value[i], g.value[i]);
        w.value[i] = adamw_weight(c, w.value[i], m.value[i], v.divisor.value[i]);
    }
    m_store(rule, chunk, quad, m, v.roots);
    master_store(rule, chunk, quad, w);
}

DEVICE bool recipe_is_plain(Recipe recipe) {
    return recipe.master == MASTER_FP32 && recipe.m == ENCODING_FP32 && recipe.v == ENCODING_FP32 &&
           !recipe.amsgrad;
}

static __global__ void __launch_bounds__(ADAMW_THREADS)
    adamw_update_kernel(const UpdateRule rule, const ChunkTable table) {
    int number = 0;
#pragma unroll
    for (int i = 1; i < TABLE_CHUNKS; i++)
        if (blockIdx.x >= table.starts[i]) number = i;
    const Chunk &chunk = table.chunks[number];
    int64_t first = (grid_warp_number() - int64_t{table.starts[number]} * ADAMW_WARPS) * BLOCK_SIZE;
    int64_t available = chunk.count - first;
    if (available >= BLOCK_SIZE && recipe_is_plain(chunk.recipe)) {
        // The same call with constants. Without the switches, a warp spends more of its time with
        // loads in flight. All-fp32 moves the most bytes, so it gains the most.
        Chunk plain = chunk;
        plain.recipe = {MASTER_FP32, ENCODING_FP32, ENCODING_FP32, false};
        update_quad(rule, plain, {first + int64_t{QUAD_SIZE} * lane_number(), 0, QUAD_SIZE});
    } else if (available > 0) {
        update_quad(rule, chunk, quad_of_block(first, available));
    }
}

static void adamw_update(const UpdateRule *rule, const Chunk *chunks, int count) {
    for (int done = 0; done < count; done += TABLE_CHUNKS) {
        ChunkTable table = {};
        int64_t blocks = 0;
        for (int i = 0; i < TABLE_CHUNKS; i++) {
            table.starts[i] = static_cast<uint32_t>(blocks);
            if (done + i < count) table.chunks[i] = chunks[done + i];
            blocks += divide_up(table.chunks[i].count, THREAD_BLOCK_ELEMENTS);
        }
        launch("adamw_update", adamw_update_kernel, {blocks}, ADAMW_THREADS, 0, *rule, table);
    }
}

// The CPU's update: one loop over blocks for every recipe. A block is loaded into fp32, updated by
// optim/adamw.h and stored, so each array crosses the memory bus once in each direction.
#pragma once

#include "core/team.h"
#include "cpu/adamw/moments.h"
#include "cpu/workspace.h"

enum {
    PARALLEL_ELEMENTS = 16384,         // less work is not worth sharing
    UPDATE_ELEMENTS = 16 * BLOCK_SIZE, // that a thread takes at a time
};

// A block of each array, in fp32.
typedef struct {
    const float *gradient;
    float *w, *m, *v, *vmax;
} Values;

// Leaves the moments flushed. A factored v is the new one already.
INLINED void update_values(Values x, Coefficients c, bool factored, bool amsgrad) {
    VECTORIZED
    for (int i = 0; i < BLOCK_SIZE; i++) {
        float g = adamw_gradient(c, x.gradient[i], x.w[i]);
        float m = adamw_first_moment(c, x.m[i], g);
        float v = factored ? x.v[i] : adamw_second_moment(c, x.v[i], g * g);
        float vmax = amsgrad ? moment_larger(x.vmax[i], v) : v;
        x.w[i] = adamw_weight(c, x.w[i], m, vmax);
        x.m[i] = moment_flush(m);
        if (!factored) x.v[i] = moment_flush(v);
        if (amsgrad) x.vmax[i] = moment_flush(vmax);
    }
}

INLINED void update_block(const Block *block, Coefficients c) {
    Recipe recipe = block->chunk->recipe;
    ALIGNED float gradient[BLOCK_SIZE], w[BLOCK_SIZE], m[BLOCK_SIZE], v[BLOCK_SIZE];
    Values x = {.gradient = block_load(gradient, block, block->chunk->gradient),
                .w = block_load_master(w, block),
                .m = block_load_m(m, block)};
    float *ratio = encoding_is_ratio(recipe.m) ? m : NULL;
    x.v = block_load_v(v, ratio, block, STATE_V);
    if (recipe.amsgrad) {
        ALIGNED float vmax[BLOCK_SIZE];
        x.vmax = block_load_v(vmax, NULL, block, STATE_VMAX);
        update_values(x, c, false, true);
        block_store_v(NULL, block, STATE_VMAX, x.vmax);
    } else if (recipe.v == ENCODING_FACTORED) {
        update_values(x, c, true, false);
    } else {
        update_values(x, c, false, false);
    }
    block_store_v(ratio, block, STATE_V, x.v);
    block_store_m(block, x.m);
    block_store_master(block, x.w);
}

// What all the blocks of a chunk have in common.
typedef struct {
    const UpdateRule *rule;
    const Chunk *chunk;
    Coefficients c;
    RandomLine lines[RANDOM_ROUND_VMAX + 1];
} ChunkUpdate;

static void update_blocks(const void *context, int64_t number) {
    const ChunkUpdate *all = context;
    Coefficients c = all->c;
    int64_t end = smaller((number + 1) * UPDATE_ELEMENTS, all->chunk->count);
    for (int64_t at = number * UPDATE_ELEMENTS; at < end; at += BLOCK_SIZE)
        update_block(
            &(Block){all->rule, all->chunk, at, (int)smaller(BLOCK_SIZE, end - at), all->lines}, c);
}

static void adamw_update(const UpdateRule *rule, const Chunk *chunks, int count) {
    if (adamw_skips_step(rule)) return;
    for (const Chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        ChunkUpdate all = {rule, chunk, .c = adamw_coefficients(rule, chunk)};
        for (RandomPurpose use = RANDOM_ROUND_MASTER; use <= RANDOM_ROUND_VMAX; use++)
            all.lines[use] = rounding_line(random_bits(rounding_key(rule, chunk, use), 0));
        team_for_if(chunk->count >= PARALLEL_ELEMENTS, divide_up(chunk->count, UPDATE_ELEMENTS),
                    update_blocks, &all);
    }
}

// The CPU's update: one loop over blocks for every recipe. A block is loaded into fp32, updated by
// optim/rule.h and stored, so each array crosses the memory bus once in each direction.
#pragma once

#include "cpu/adamw_moments.h"
#include "cpu/workspace.h"

enum {
    PARALLEL_ELEMENTS = 16384, // less work is not worth waking the other threads
    PREFETCH_ELEMENTS = 8 * BLOCK_SIZE,
    CACHE_LINE_BITS = 512,
};

static inline int adamw_threads(int64_t elements) {
    return elements < PARALLEL_ELEMENTS ? 1 : cpu_thread_count();
}

// Asks for a later block of an array, so that memory is busy while this one is computed.
INLINED void block_prefetch(const Block *block, const void *array, int bits) {
    int64_t at = block->at + PREFETCH_ELEMENTS;
    if (!array || at + BLOCK_SIZE > block->chunk->count) return;
    for (int bit = 0; bit < BLOCK_SIZE * bits; bit += CACHE_LINE_BITS)
        __builtin_prefetch((const char *)array + (uint64_t)(at * bits + bit) / 8);
}

INLINED void block_prefetch_array(const Block *block, Array array) {
    block_prefetch(block, array.data, 8 * (int)format_bytes(array.format));
}

// Updates and stores v, and leaves in `v` what the step divides by.
INLINED void update_second_moment(float *v, const Block *block, Coefficients c, const float *g) {
    if (block->chunk->recipe.v == ENCODING_FACTORED) {
        block_spread_margins(v, block, block->chunk->new_margins);
        return;
    }
    ALIGNED float flushed[BLOCK_SIZE];
    block_load_v(v, block, STATE_V);
    for (int i = 0; i < BLOCK_SIZE; i++) {
        v[i] = rule_second_moment(c, v[i], g[i] * g[i]);
        flushed[i] = moment_flush(v[i]);
    }
    block_store_v(block, STATE_V, flushed);
    if (!block->chunk->recipe.amsgrad) return;

    ALIGNED float maximum[BLOCK_SIZE];
    block_load_v(maximum, block, STATE_VMAX);
    for (int i = 0; i < BLOCK_SIZE; i++) {
        v[i] = moment_larger(maximum[i], v[i]);
        flushed[i] = moment_flush(v[i]);
    }
    block_store_v(block, STATE_VMAX, flushed);
}

// The prefetches are spread out, since a core can wait for only a few cache lines at a time.
INLINED void update_block(const Block *block, Coefficients c) {
    const Chunk *chunk = block->chunk;
    ALIGNED float g[BLOCK_SIZE], w[BLOCK_SIZE], m[BLOCK_SIZE], v[BLOCK_SIZE];
    block_prefetch_array(block, chunk->gradient);
    block_load(g, block, chunk->gradient);
    block_load_master(w, block);
    block_prefetch_array(block, block_master_array(block, STATE_MASTER));
    block_load_m(m, block);
    for (int i = 0; i < BLOCK_SIZE; i++) g[i] = rule_gradient(c, g[i], w[i]);
    block_prefetch(block, chunk->state[STATE_V], encoding_bits(chunk->recipe.v));
    update_second_moment(v, block, c, g);
    block_prefetch(block, chunk->state[STATE_M], encoding_bits(chunk->recipe.m));
    for (int i = 0; i < BLOCK_SIZE; i++) {
        float new_m = rule_first_moment(c, m[i], g[i]);
        w[i] = rule_weight(c, w[i], new_m, v[i]);
        m[i] = moment_flush(new_m);
    }
    block_prefetch_array(block, chunk->weights);
    block_store_m(block, m);
    block_store_master(block, w);
}

// One team takes every chunk. A thread that has done its share of one goes straight on to the next.
static void adamw_update(const UpdateRule *rule, const Chunk *chunks, int count) {
    if (rule_skips_step(rule)) return;
    int64_t elements = 0;
    for (int i = 0; i < count; i++) elements += chunks[i].count;
#pragma omp parallel num_threads(adamw_threads(elements))
    for (const Chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        Coefficients c = rule_coefficients(rule, chunk);
#pragma omp for schedule(static) nowait
        for (int64_t at = 0; at < chunk->count; at += BLOCK_SIZE)
            update_block(&(Block){rule, chunk, at, (int)smaller(BLOCK_SIZE, chunk->count - at)}, c);
    }
}

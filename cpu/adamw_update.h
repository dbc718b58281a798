// The CPU's update: one loop over blocks for every recipe. A block is loaded into fp32, updated by
// optim/rule.h and stored, so each array crosses the memory bus once in each direction.
#pragma once

#include "cpu/adamw_moments.h"
#include "cpu/workspace.h"

// Less work than this many elements is not worth waking the other threads.
enum { ADAMW_PARALLEL_ELEMENTS = 16384 };

// Updates and stores v, and leaves in `v` what the step divides by.
INLINED void update_second_moment(float *v, const UpdateRule *rule, Coefficients c,
                                  const Chunk *chunk, int64_t at, const float *g, int count) {
    if (chunk->recipe.v == ENCODING_FACTORED) {
        block_spread_margins(v, chunk, chunk->new_margins, at, count);
        return;
    }
    BLOCK_OF(float) flushed[BLOCK_SIZE];
    block_load_v(v, chunk, STATE_V, at, count);
    EACH(i, count) {
        v[i] = rule_second_moment(c, v[i], g[i] * g[i]);
        flushed[i] = moment_flush(v[i]);
    }
    block_store_v(rule, chunk, STATE_V, at, flushed, count);
    if (!chunk->recipe.amsgrad) return;

    BLOCK_OF(float) maximum[BLOCK_SIZE];
    block_load_v(maximum, chunk, STATE_VMAX, at, count);
    EACH(i, count) {
        v[i] = moment_larger(maximum[i], v[i]);
        flushed[i] = moment_flush(v[i]);
    }
    block_store_v(rule, chunk, STATE_VMAX, at, flushed, count);
}

INLINED void update_block(const UpdateRule *rule, Coefficients c, const Chunk *chunk, int64_t at,
                          int count) {
    BLOCK_OF(float) g[BLOCK_SIZE], w[BLOCK_SIZE], m[BLOCK_SIZE], v[BLOCK_SIZE];
    block_load(g, chunk->gradient, at, count);
    block_load_master(w, chunk, at, count);
    block_load_m(m, chunk, at, count);
    EACH(i, count) g[i] = rule_gradient(c, g[i], w[i]);
    update_second_moment(v, rule, c, chunk, at, g, count);
    EACH(i, count) {
        float new_m = rule_first_moment(c, m[i], g[i]);
        w[i] = rule_weight(c, w[i], new_m, v[i]);
        m[i] = moment_flush(new_m);
    }
    block_store_m(rule, chunk, at, m, count);
    block_store_master(rule, chunk, at, w, count);
}

// Called by every thread of the team. Whole blocks get loops of a known length.
static void update_chunk(const UpdateRule *rule, const Chunk *chunk) {
    Coefficients c = rule_coefficients(rule, chunk);
#pragma omp for schedule(static) nowait
    for (int64_t at = 0; at < chunk->count; at += BLOCK_SIZE) {
        if (at + BLOCK_SIZE <= chunk->count)
            update_block(rule, c, chunk, at, BLOCK_SIZE);
        else
            update_block(rule, c, chunk, at, (int)(chunk->count - at));
    }
}

static void adamw_update(const UpdateRule *rule, const Chunk *chunks, int count) {
    if (rule_skips_step(rule)) return;
    int64_t elements = 0;
    for (int i = 0; i < count; i++) elements += chunks[i].count;
#pragma omp parallel num_threads(cpu_thread_count()) if (elements >= ADAMW_PARALLEL_ELEMENTS)
    for (int i = 0; i < count; i++) update_chunk(rule, &chunks[i]);
}

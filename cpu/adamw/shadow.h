// The CPU's loops over the shadow's blocks. optim/shadow/exact.h has the arithmetic.
#pragma once

#include "cpu/adamw/update.h"
#include "optim/shadow/exact.h"

static Block shadow_block(const UpdateRule *rule, const ShadowChunk *shadow, int number) {
    int64_t at = exact_offset(shadow, number);
    return (Block){rule, &shadow->chunk, at, (int)smaller(BLOCK_SIZE, shadow->chunk.count - at),
                   NULL};
}

static void follow_block(const UpdateRule *rule, const ShadowChunk *shadow, int number) {
    Block block = shadow_block(rule, shadow, number);
    for (int i = 0; (shadow->begins || shadow->measures) && i < block.count; i++)
        exact_prepare(shadow, number, i, block.at + i);
    ALIGNED float gradient[BLOCK_SIZE];
    block_widen(gradient, &block, shadow->chunk.gradient);
    Coefficients c = exact_coefficients(rule, shadow);
    ShadowBlock *exact = &shadow->blocks[number];
    bool amsgrad = shadow->chunk.recipe.amsgrad;
    VECTORIZED
    for (int i = 0; i < block.count; i++) exact_update(exact, i, c, amsgrad, gradient[i]);
}

static void measure_block(const UpdateRule *rule, const ShadowChunk *shadow, int number) {
    Block block = shadow_block(rule, shadow, number);
    MeasureSums sums = {0};
    for (int i = 0; i < block.count; i++) {
        MeasureSums terms = exact_compare(shadow, number, i, block.at + i);
        measure_add(&sums, &terms, 1);
    }
    shadow->sums[number] = sums;
}

typedef void ShadowWork(const UpdateRule *rule, const ShadowChunk *shadow, int number);

typedef struct {
    ShadowWork *work;
    const UpdateRule *rule;
    const ShadowChunk *shadows;
} ShadowLoop;

static void shadow_chunk_work(const void *context, int64_t i) {
    const ShadowLoop *loop = context;
    for (int number = 0; number < loop->shadows[i].count; number++)
        loop->work(loop->rule, &loop->shadows[i], number);
}

static void shadow_for_each_block(ShadowWork *work, const UpdateRule *rule,
                                  const ShadowChunk *shadows, int count) {
    if (adamw_skips_step(rule)) return;
    int64_t blocks = 0;
    for (int i = 0; i < count; i++) blocks += shadows[i].count;
    team_for_if(blocks * BLOCK_SIZE >= PARALLEL_ELEMENTS, count, shadow_chunk_work,
                &(ShadowLoop){work, rule, shadows});
}

static void adamw_follow(const UpdateRule *rule, const ShadowChunk *shadows, int count) {
    shadow_for_each_block(follow_block, rule, shadows, count);
}

static void adamw_measure(const UpdateRule *rule, const ShadowChunk *shadows, int count) {
    shadow_for_each_block(measure_block, rule, shadows, count);
}

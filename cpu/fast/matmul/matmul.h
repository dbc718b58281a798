// The tuned matmul. The output is cut into tasks, and a thread does a task alone, in its own
// workspace, with no barrier:
//
//   for each BLOCK_DEPTH steps of k        pack a, if it is stored transposed
//     for each BLOCK_COLUMNS columns       pack this block of b, which then stays in L2
//       for each strip of TILE_ROWS rows   multiply, and prefetch what comes next
//
// Sums wait in fp32 between blocks of k, and go through the epilogue after the last. Those blocks
// are the same however the output is cut, so the thread count changes no bit.
//
// A product in bf16 runs the same loops, and differs only in how it packs (pairs.h).
#pragma once

#include "cpu/fast/matmul/matvec.h"
#include "cpu/fast/matmul/pairs.h"
#include "cpu/fast/matmul/tasks.h"

_Static_assert((int)PAIR_DEPTH >= (int)BLOCK_DEPTH, "a block of pairs is the deeper");

typedef struct {
    float b[PAIR_DEPTH * BLOCK_COLUMNS];
    float a[TASK_ROWS * PAIR_DEPTH]; // [strips, depth, TILE_ROWS]
    float bias[TASK_COLUMNS];
    float z[TILE_ROWS * BLOCK_COLUMNS];   // a strip on its way to the epilogue
    float sums[TASK_ROWS * TASK_COLUMNS]; // [column blocks, rows, BLOCK_COLUMNS]
} MatmulScratch;

_Static_assert(sizeof(MatmulScratch) <= CPU_THREAD_WORKSPACE_BYTES, "a task fits the workspace");
_Static_assert(TASK_COLUMNS % BLOCK_COLUMNS == 0, "the sums hold whole blocks");
_Static_assert((int)BLOCK_COLUMNS <= (int)SPAN, "the epilogue takes a block's row at once");

// A place in a task's loops.
typedef struct {
    int64_t task;
    Range rows, task_columns;
    Range steps, columns;
} MatmulBlock;

// The terms in a block of k. Pairs take so little time that a short last block would show.
SHARED int64_t matmul_block_depth(const Matmul *op) {
    if (!op->in_bf16) return BLOCK_DEPTH;
    return round_up(divide_up(op->k, divide_up(op->k, 2 * PAIR_DEPTH)), 2 * LANES);
}

static MatmulBlock matmul_first_block(const MatmulPlan *plan, int64_t task) {
    Range rows = matmul_task_rows(plan, task);
    Range columns = matmul_task_columns(plan, task);
    return (MatmulBlock){task, rows, columns,
                         .steps = {0, smaller(matmul_block_depth(plan->op), plan->op->k)},
                         .columns = {columns.first, smaller(BLOCK_COLUMNS, columns.count)}};
}

// After a task's last block comes the next task's first, which the same thread is likely to do.
static MatmulBlock matmul_next_block(const MatmulPlan *plan, MatmulBlock block) {
    int64_t end = block.task_columns.first + block.task_columns.count;
    block.columns.first += BLOCK_COLUMNS;
    if (block.columns.first >= end) {
        block.columns.first = block.task_columns.first;
        block.steps.first += block.steps.count;
    }
    if (block.steps.first >= plan->op->k) return matmul_first_block(plan, block.task + 1);
    block.columns.count = smaller(BLOCK_COLUMNS, end - block.columns.first);
    block.steps.count = smaller(matmul_block_depth(plan->op), plan->op->k - block.steps.first);
    return block;
}

SHARED Region matmul_a_region(const Matmul *op, Range rows, Range steps) {
    if (op->layout == MATMUL_AT_B) return region_of(op->a, op->a_stride, steps, rows);
    return region_of(op->a, op->a_stride, rows, steps);
}

SHARED Region matmul_b_region(const Matmul *op, const MatmulBlock *block) {
    if (op->layout == MATMUL_A_BT)
        return region_of(op->b, op->b_stride, block->columns, block->steps);
    return region_of(op->b, op->b_stride, block->steps, block->columns);
}

SHARED bool matmul_packs_a(const Matmul *op, const MatmulBlock *block) {
    return op->layout == MATMUL_AT_B && block->columns.first == block->task_columns.first;
}

SHARED bool matmul_ends_sums(const Matmul *op, const MatmulBlock *block) {
    return block->steps.first + block->steps.count == op->k;
}

SHARED float *matmul_sums(MatmulScratch *scratch, const MatmulBlock *block, int64_t row) {
    int64_t columns_before = block->columns.first - block->task_columns.first;
    return scratch->sums + columns_before * TASK_ROWS + (row - block->rows.first) * BLOCK_COLUMNS;
}

// Queues what the strip at `row` will read and write, if there is such a strip.
static void matmul_prefetch_strip(PrefetchQueue *queue, const Matmul *op, const MatmulBlock *block,
                                  int64_t row) {
    Range rows = {row, smaller(TILE_ROWS, block->rows.first + block->rows.count - row)};
    if (rows.count <= 0) return;
    if (op->layout != MATMUL_AT_B) prefetch_region(queue, matmul_a_region(op, rows, block->steps));
    if (!matmul_ends_sums(op, block)) return;
    prefetch_region(queue, region_of(op->out, op->out_stride, rows, block->columns));
    Array other = op->epilogue == EPILOGUE_NONE ? op->addend : op->gelu_in;
    if (other.data != op->out.data)
        prefetch_region(queue, region_of(other, op->out_stride, rows, block->columns));
}

// Multiplies the strip at `row`, and adds the sums so far or, in the first block of k, the bias.
static void matmul_strip(Strip *strip, const Matmul *op, const MatmulBlock *block, int64_t row) {
    MatmulScratch *scratch = cpu_thread_workspace();
    if (op->layout == MATMUL_AT_B)
        strip->a = (Strided){scratch->a + (row - block->rows.first) * strip->depth, 1, TILE_ROWS};
    else if (op->in_bf16)
        strip->a =
            rows_pair(scratch->a, matmul_a_region(op, (Range){row, strip->rows}, block->steps));
    else
        strip->a = (Strided){(const float *)op->a.data + row * op->a_stride + block->steps.first,
                             op->a_stride, 1};
    if (block->steps.first > 0)
        strip->terms[0] = (Term){matmul_sums(scratch, block, row), BLOCK_COLUMNS};

    bool ends = matmul_ends_sums(op, block);
    bool only_adds = op->epilogue == EPILOGUE_NONE && op->out.format == FORMAT_FP32 &&
                     (!op->addend.data || op->addend.format == FORMAT_FP32);
    if (ends && only_adds) { // straight from the registers
        int64_t first = row * op->out_stride + block->columns.first;
        strip->out = (float *)op->out.data + first;
        strip->out_stride = op->out_stride;
        strip->terms[1] = (Term){array_from(op->addend, first).data, op->out_stride};
    } else {
        strip->out = ends ? scratch->z : matmul_sums(scratch, block, row);
        strip->out_stride = BLOCK_COLUMNS;
    }
    strip_multiply(strip);
    if (!ends || only_adds) return;
    for (int64_t i = 0; i < strip->rows; i++)
        epilogue_finish(op, row + i, block->columns.first, scratch->z + i * BLOCK_COLUMNS,
                        strip->columns);
}

static Panels matmul_pack_b(float *packed, const Matmul *op, const MatmulBlock *block) {
    Region b = matmul_b_region(op, block);
    bool transposes = op->layout == MATMUL_A_BT;
    if (op->in_bf16) return (transposes ? panels_pair_transposed : panels_pair)(packed, b);
    return (transposes ? panels_pack_transposed : panels_pack)(
        packed, b.corner, b.stride, block->steps.count, block->columns.count);
}

// `next` is the block to prefetch, if any.
static void matmul_block(const Matmul *op, const MatmulBlock *block, const MatmulBlock *next) {
    MatmulScratch *scratch = cpu_thread_workspace();
    PrefetchQueue queue;
    Strip strip = {.columns = block->columns.count,
                   .depth = divide_up(block->steps.count, op->in_bf16 ? 2 : 1),
                   .prefetch = &queue,
                   .has_pairs = op->in_bf16};
    if (matmul_packs_a(op, block))
        (op->in_bf16 ? strips_pair : strips_pack)(scratch->a,
                                                  matmul_a_region(op, block->rows, block->steps));
    strip.b = matmul_pack_b(scratch->b, op, block);
    if (op->bias.data && block->steps.first == 0) {
        Array bias = array_from(op->bias, block->columns.first);
        strip.terms[0] = (Term){panels_pack(scratch->bias, bias, 0, 1, strip.columns).data, 0};
    }

    Region next_a = {0};
    Region next_b = {0};
    if (next) next_b = matmul_b_region(op, next);
    if (next && matmul_packs_a(op, next)) next_a = matmul_a_region(op, next->rows, next->steps);
    int64_t strips = divide_up(block->rows.count, TILE_ROWS);
    int64_t share = divide_up(larger(next_a.rows, next_b.rows), strips);

    int64_t end = block->rows.first + block->rows.count;
    for (int64_t row = block->rows.first; row < end; row += TILE_ROWS) {
        queue.count = queue.next = 0;
        matmul_prefetch_strip(&queue, op, block, row + TILE_ROWS);
        prefetch_some(&queue, &next_b, share);
        prefetch_some(&queue, &next_a, share);
        strip.rows = smaller(TILE_ROWS, end - row);
        matmul_strip(&strip, op, block, row);
    }
}

static void matmul_task(const void *context, int64_t task) {
    const MatmulPlan *plan = context;
    MatmulBlock block = matmul_first_block(plan, task);
    while (block.task == task) {
        MatmulBlock next = matmul_next_block(plan, block);
        matmul_block(plan->op, &block, next.task < matmul_task_count(plan) ? &next : NULL);
        block = next;
    }
}

static void fast_matmul(const Matmul *op) {
    if (matmul_has_few_rows(op) && !op->in_bf16) {
        fast_matvec(op);
        return;
    }
    int threads = threads_for(op->m * op->n * op->k / LANES);
    MatmulPlan plan = matmul_plan(op, (TileSizes){TILE_ROWS, TILE_COLUMNS, BLOCK_COLUMNS}, threads);
    team_for_if(threads > 1, matmul_task_count(&plan), matmul_task, &plan);
}

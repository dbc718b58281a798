// How the tuned matmul cuts its output into rectangles, so that the threads get even shares. The
// cut changes no bit of the result.
#pragma once

#include "core/operations.h"
#include "cpu/fast/threads.h"

enum { TASK_STRIPS = 64, TASK_COLUMNS = 768 }; // at most, so that a task fits a workspace

enum { MATVEC_ROWS = 4 };

// Then the time goes into reading b, and matvec.h does the work.
SHARED bool matmul_has_few_rows(const Matmul *op) {
    return op->m <= MATVEC_ROWS && op->layout != MATMUL_AT_B;
}

// Of one instruction set: its register tile, and the columns of b that it packs at a time.
typedef struct {
    int64_t rows, columns, block_columns;
} TileSizes;

// The output as row_parts x column_parts tasks, numbered along the rows.
typedef struct {
    const Matmul *op;
    TileSizes tile;
    int64_t row_parts, column_parts;
} MatmulPlan;

MatmulPlan matmul_plan(const Matmul *op, TileSizes tile, int threads);

SHARED int64_t matmul_task_count(const MatmulPlan *plan) {
    return plan->row_parts * plan->column_parts;
}

SHARED Range matmul_task_rows(const MatmulPlan *plan, int64_t task) {
    return range_part(plan->op->m, plan->tile.rows, task / plan->column_parts, plan->row_parts);
}

SHARED Range matmul_task_columns(const MatmulPlan *plan, int64_t task) {
    return range_part(plan->op->n, plan->tile.columns, task % plan->column_parts,
                      plan->column_parts);
}

#include "cpu/fast/matmul/tasks.h"

// Tries each way to cut the rows, with as many cuts of the columns as keep every thread busy, and
// takes the one in which a thread finishes first.
MatmulPlan matmul_plan(const Matmul *op, TileSizes tile, int threads) {
    bool packs_a = op->layout == MATMUL_AT_B; // only then does a task gain from several blocks
    int64_t strips = divide_up(op->m, tile.rows);
    int64_t panels = divide_up(op->n, tile.columns);
    int64_t fewest_row_parts = divide_up(strips, TASK_STRIPS);
    int64_t fewest_column_parts = divide_up(op->n, packs_a ? TASK_COLUMNS : tile.block_columns);
    // The cost of fetching a task's part of b, in extra rows, and of a, in extra columns.
    int64_t b_cost = 12;
    int64_t a_cost = packs_a ? 24 : 4;

    MatmulPlan best = {op, tile, fewest_row_parts, fewest_column_parts};
    int64_t best_cost = INT64_MAX;
    for (int64_t row_parts = fewest_row_parts;
         row_parts <= strips && row_parts < fewest_row_parts + threads; row_parts++) {
        int64_t tasks_each = divide_up(row_parts * fewest_column_parts, threads);
        int64_t column_parts = smaller(panels, tasks_each * threads / row_parts);
        int64_t rows = divide_up(strips, row_parts) * tile.rows;
        int64_t columns = divide_up(panels * tasks_each, column_parts) * tile.columns;
        int64_t cost = (rows + b_cost) * (columns + tasks_each * a_cost);
        if (cost >= best_cost) continue;
        best = (MatmulPlan){op, tile, row_parts, column_parts};
        best_cost = cost;
    }
    return best;
}

// The matmul's tasks must cover its output, and share it out evenly among many threads.
#include "cpu/fast/matmul/tasks.h"
#include "test/support/test.h"

// The output's elements over those of the busiest thread, if none takes from another's share.
static double speed_up(const Matmul *op, TileSizes tile, int threads) {
    MatmulPlan plan = matmul_plan(op, tile, threads);
    int64_t tasks = matmul_task_count(&plan);
    int64_t task = 0;
    int64_t total = 0;
    int64_t most = 0;
    for (int thread = 0; thread < threads; thread++) {
        int64_t elements = 0;
        for (int64_t left = tasks / threads + (thread < tasks % threads); left > 0; left--, task++)
            elements +=
                matmul_task_rows(&plan, task).count * matmul_task_columns(&plan, task).count;
        total += elements;
        most = larger(most, elements);
    }
    CHECK(total == op->m * op->n);
    return (double)total / (double)most;
}

static void check_shares(const Matmul *op, TileSizes tile) {
    for (int threads = 1; threads <= 64; threads *= 2) {
        test_note("%d x %d, %d threads", (int)op->m, (int)op->n, threads);
        CHECK(speed_up(op, tile, threads) >= 0.85 * threads);
    }
}

QUICK_TEST(matmul_tasks_keep_64_threads_busy_on_gpt2s_shapes) {
    const TileSizes tiles[] = {{6, 16, 192}, {6, 64, 256}, {5, 16, 192}};
    const int64_t widths[] = {768, 2304, 3072, 50257};
    for (int t = 0; t < LENGTH(tiles); t++) {
        for (int w = 0; w < LENGTH(widths); w++) {
            const Matmul ops[] = {{.layout = MATMUL_A_B, .m = 256, .n = widths[w]},
                                  {.layout = MATMUL_A_BT, .m = 1024, .n = widths[w]},
                                  {.layout = MATMUL_AT_B, .m = 768, .n = widths[w]},
                                  {.layout = MATMUL_AT_B, .m = widths[w], .n = 768}};
            for (int i = 0; i < LENGTH(ops); i++) check_shares(&ops[i], tiles[t]);
        }
    }
}

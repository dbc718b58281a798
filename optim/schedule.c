#include "optim/schedule.h"

#include <math.h>

enum { WSD_DECAY_PARTS = 5 };

const char *const schedule_names[SCHEDULE_COUNT] = {[SCHEDULE_COSINE] = "cosine",
                                                    [SCHEDULE_LINEAR] = "linear",
                                                    [SCHEDULE_CONSTANT] = "constant",
                                                    [SCHEDULE_WSD] = "wsd"};

// The last step that has the full rate.
static int64_t decay_start(const Schedule *schedule) {
    if (schedule->kind != SCHEDULE_WSD) return schedule->warmup;
    return larger(schedule->warmup, schedule->steps - divide_up(schedule->steps, WSD_DECAY_PARTS));
}

double schedule_rate(const Schedule *schedule, int64_t step) {
    if (step <= schedule->warmup) return schedule->lr * (double)step / (double)schedule->warmup;
    int64_t start = decay_start(schedule);
    if (schedule->kind == SCHEDULE_CONSTANT || step <= start) return schedule->lr;
    if (step >= schedule->steps) return schedule->min_lr;

    double done = (double)(step - start) / (double)(schedule->steps - start);
    double left = schedule->kind == SCHEDULE_COSINE ? (1 + cos(M_PI * done)) / 2 : 1 - done;
    return schedule->min_lr + (schedule->lr - schedule->min_lr) * left;
}

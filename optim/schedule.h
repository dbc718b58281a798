// The learning rate of each step: a linear warm-up from 0, then a decay that reaches min_lr at the
// last step.
#pragma once

#include "core/shared.h"

typedef enum {
    SCHEDULE_COSINE,
    SCHEDULE_LINEAR,
    SCHEDULE_CONSTANT, // no decay
    SCHEDULE_WSD,      // warm-up, stable, then a linear decay over the last fifth of the steps
    SCHEDULE_COUNT
} ScheduleKind;

extern const char *const schedule_names[SCHEDULE_COUNT];

typedef struct {
    ScheduleKind kind;
    double lr, min_lr;
    int64_t warmup, steps;
} Schedule;

// `step` counts from 1.
double schedule_rate(const Schedule *schedule, int64_t step);

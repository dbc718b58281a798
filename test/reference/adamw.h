// AdamW in double precision, with its own code books. It shares no arithmetic with optim/.
//
// A step starts from the kernels' stored state, so errors do not build up, and the check can be
// strict: a value rounded to nearest must have the nearest code, and a value rounded stochastically
// one of the two beside it.
#pragma once

#include "test/support/adamw_rig.h"

// An exact result, and how far fp32 arithmetic may stray from it.
typedef struct {
    double value, error;
} Bounded;

typedef struct {
    Bounded *w, *m, *v, *vmax; // [count]
    Bounded *row, *column;
    double norm;
} ReferenceStep;

// What the stored bytes stand for.
double reference_weight(const AdamWRig *rig, int64_t index);
double reference_first_moment(const AdamWRig *rig, int64_t index);
double reference_second_moment(const AdamWRig *rig, int64_t index);
double reference_margin(const AdamWRig *rig, float margin); // a maximum or a mean of v

// What the rig's next step should give.
ReferenceStep reference_adamw_step(const AdamWRig *rig);

// Fails the test unless the rig, having taken that step, stores it properly. Frees the step.
void reference_adamw_check(const AdamWRig *rig, ReferenceStep *step);

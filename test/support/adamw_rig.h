// Runs the optimizer's kernels on one tensor, on any back end. The tensor's bytes stay on the host
// between steps, where a test can set and read them.
#pragma once

#include "optim/math/kernels.h"
#include "test/support/device.h"

// What to try. A matrix of one row is still a matrix to the kernels.
typedef struct {
    int64_t rows, columns;
    Recipe recipe;
    Rounding rounding;
    Format gradient_format;
    Format weights_format;
    bool has_weights; // separate from the master
    RuleSettings rule;
    double lr, loss_scale;
} Trial;

typedef struct {
    Trial trial;
    int64_t count;
    int updates;
    Array gradient, weights;
    void *state[STATE_ARRAY_COUNT];
    float *row, *column; // as the kernels keep them
    Clip clip;
} AdamWRig;

enum { RIG_TENSOR = 5 };
#define RIG_SEED 0x123456789abcdef1U

// AdamW with the usual hyperparameters, no clipping and no decay.
Trial trial_of(int64_t rows, int64_t columns, Master master, Encoding m, Encoding v);

// Everything starts as zero.
AdamWRig adamw_rig_create(Trial trial);
// With both betas zero, a step stores m = g and v = g^2.
AdamWRig adamw_rig_without_memory(Trial trial);
void adamw_rig_free(AdamWRig *rig);

// Repeats `values` over the gradient.
void adamw_rig_set_gradient(AdamWRig *rig, const float *values, int count);

Array adamw_rig_master(const AdamWRig *rig);

// One step from rig->gradient, in chunks of about `chunk_elements`; 0 is one chunk.
void adamw_rig_step(AdamWRig *rig, const Backend *backend, int64_t chunk_elements);
void adamw_rig_run(AdamWRig *rig, const Backend *backend, int steps);

// A hash of every byte that a step may write, apart from the clip.
uint64_t adamw_rig_digest(const AdamWRig *rig);

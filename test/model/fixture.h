// A small model on a back end, with passes over four rows and a sink that checks how it is used.
#pragma once

#include "model/pass.h"
#include "test/support/device.h"

enum { ROWS = 4, SEQ_LEN = 9, TOKENS = ROWS * SEQ_LEN, TENSORS = 39, LOGIT_TOKENS = 7 };

// GPT-2, the plainest Llama, and one with every switch on.
extern const ModelShape fixture_shapes[3];
extern ModelShape fixture_shape; // the one under test

// Runs `check` with each shape on each back end.
void fixture_for_each(void (*check)(const Backend *backend));

// A model with random weights and text, and the same weights in double precision.
typedef struct {
    const Backend *backend;
    Model model;
    Activations activations;
    Arena arena;
    Array gradients[TENSORS];
    int times_finished[TENSORS], times_ended[TENSORS];
    bool is_begun[TENSORS];
    double *weights[TENSORS];
    int32_t text[ROWS][SEQ_LEN + 1], targets[ROWS][SEQ_LEN], positions[ROWS][SEQ_LEN];
} Fixture;

Fixture *fixture_open(const Backend *backend, Mode mode, int64_t rows, int64_t seq_len);
void fixture_close(Fixture *f);

// In [-1, 1).
double fixture_uniform(int sequence, int64_t index);

// Sends a tensor of `weights` to the device.
void fixture_upload(const Fixture *f, int tensor);

// The summed loss of all the text. It trains if the activations allow it.
double fixture_run(Fixture *f, float dropout);

// A copy on the host.
const float *fixture_gradient(const Fixture *f, int tensor);

// One example's summed loss and last logits, in double precision.
double fixture_reference(double *logits, const Fixture *f, const int32_t *inputs,
                         const int32_t *targets, int64_t seq_len);

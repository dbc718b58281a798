// Rotary positions. A head's D numbers are D / 2 points (a, b) in a plane, and each is turned by an
// angle that grows with the token's position. core/rotary.h says how fast.
//
//   forward    a' = a cos - b sin             b' = b cos + a sin
//   backward   d_a = d_a' cos + d_b' sin      d_b = d_b' cos - d_a' sin
//
// The backward pass turns the gradient back by the same angle, and needs nothing but the table.
#include <math.h>

#include "cpu/plain/plain.h"
#include "cpu/workspace.h"

static void token_angles(const void *context, int64_t n) {
    const RotaryTable *op = context;
    const float *frequencies = cpu_shared_workspace();
    int64_t pairs = op->head_size / 2;
    float *cosines = op->table + n * op->head_size;
    float *sines = cosines + pairs;
    for (int64_t j = 0; j < pairs; j++) {
        float angle = (float)op->positions[n] * frequencies[j];
        cosines[j] = cosf(angle);
        sines[j] = sinf(angle);
    }
}

// This runs once for all the layers, so every instruction set uses it as it is.
void cpu_plain_rotary_table(const RotaryTable *op) {
    float *frequencies = cpu_shared_workspace();
    for (int64_t j = 0; j < op->head_size / 2; j++)
        frequencies[j] = (float)rotary_frequency(op->frequencies, j, op->head_size);
    team_for(op->tokens, token_angles, op);
}

static void token_rotate(const void *context, int64_t n) {
    const Rotate *op = context;
    int64_t pairs = op->head_size / 2;
    float direction = op->is_backward ? -1.0F : 1.0F;
    const float *cosines = op->table + n * op->head_size;
    const float *sines = cosines + pairs;
    for (int64_t head = 0; head < op->heads; head++) {
        float *x = (float *)op->x.data + (n * op->heads + head) * op->head_size;
#pragma omp simd
        for (int64_t j = 0; j < pairs; j++) {
            float a = x[j];
            float b = x[j + pairs];
            float sine = direction * sines[j];
            x[j] = a * cosines[j] - b * sine;
            x[j + pairs] = b * cosines[j] + a * sine;
        }
    }
}

void cpu_plain_rotate(const Rotate *op) {
    team_for(op->tokens, token_rotate, op);
}

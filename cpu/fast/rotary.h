// The tuned rotation. The two numbers of a pair lie half a head apart, so a vector of a and a
// vector of b turn LANES pairs with no shuffle.
#pragma once

#include "cpu/fast/threads.h"
#include "cpu/fast/vector.h"
#include "cpu/plain/plain.h"

static void rotate_token(const Rotate *op, int64_t token) {
    int64_t size = op->head_size;
    int64_t pairs = size / 2;
    const float *cosines = op->table + token * size;
    const float *sines = cosines + pairs;
    float direction = op->is_backward ? -1.0F : 1.0F;
    float *x = (float *)op->x.data + token * op->heads * size;
    for (const float *end = x + op->heads * size; x < end; x += size)
        for (int64_t j = 0; j < pairs; j += LANES) {
            Vector a = vector_load(x + j);
            Vector b = vector_load(x + pairs + j);
            Vector cosine = vector_load(cosines + j);
            Vector sine = vector_load(sines + j) * direction;
            vector_store(x + j, vector_fma(a, cosine, -(b * sine)));
            vector_store(x + pairs + j, vector_fma(b, cosine, a * sine));
        }
}

static void fast_rotate(const Rotate *op) {
    if (op->head_size / 2 % LANES != 0) { // a ragged end in every head would be slower than this
        cpu_plain_rotate(op);
        return;
    }
#pragma omp parallel for schedule(static)                                                          \
    num_threads(threads_for(op->tokens * op->heads * op->head_size))
    for (int64_t token = 0; token < op->tokens; token++) rotate_token(op, token);
}

// What follows a matmul's sums, while they are still in the L1 cache.
#pragma once

#include "cpu/fast/math.h"

static void gelu_decay_span(float *decay, const float *z, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vector_store(decay + i, gelu_decay(vector_read(z, i, count)));
}

// Turns `count` <= SPAN values of z = product + bias into out, from (row, column) on. Clobbers z.
static void epilogue_finish(const Matmul *op, int64_t row, int64_t column, float *z,
                            int64_t count) {
    int64_t first = row * op->out_stride + column;
    float *gelu_in = array_from(op->gelu_in, first).data;
    bool narrow = op->out.format != FORMAT_FP32;
    float *out = narrow ? z : (float *)op->out.data + first;
    _Alignas(Vector) float decay[SPAN];
    switch (op->epilogue) {
    case EPILOGUE_NONE:
        if (op->addend.data) span_add(z, array_from(op->addend, first), count);
        span_store(op->out, first, z, count, &op->rounding);
        return;
    case EPILOGUE_GELU:
        gelu_decay_span(decay, z, count);
        for (int64_t i = 0; i < count; i += LANES) {
            Vector v = vector_read(z, i, count);
            if (gelu_in) vector_write(gelu_in, i, count, v);
            vector_write(out, i, count, vector_gelu(v, vector_load(decay + i)));
        }
        break;
    case EPILOGUE_GELU_BACKWARD:
        gelu_decay_span(decay, gelu_in, count);
        for (int64_t i = 0; i < count; i += LANES) {
            Vector derivative =
                vector_gelu_derivative(vector_read(gelu_in, i, count), vector_load(decay + i));
            vector_write(out, i, count, vector_read(z, i, count) * derivative);
        }
        break;
    }
    if (narrow) span_store(op->out, first, z, count, &op->rounding);
}

// The tuned layer norm and RMSNorm. A row stays in L1 between the passes over it, and the backward
// pass adds to the weight's gradient as it goes, so each array is fetched once.
#pragma once

#include "cpu/fast/group_sums.h"
#include "cpu/plain/plain.h"

static void layer_norm_row(const void *context, int64_t token) {
    const LayerNorm *op = context;
    int64_t width = op->width;
    const float *in = (const float *)op->in.data + token * width;
    float *out = (float *)op->out.data + token * width;
    Vector sum = {0};
    for (int64_t i = 0; i < width; i += LANES) sum += vector_read(in, i, width);
    float mean = vector_sum(sum) / (float)width;
    Vector squares = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        Vector centred = vector_first(vector_read(in, i, width) - mean, width - i, 0);
        squares = vector_fma(centred, centred, squares);
    }
    float rstd = 1 / sqrtf(vector_sum(squares) / (float)width + LAYER_NORM_EPSILON);
    for (int64_t i = 0; i < width; i += LANES) {
        Vector normal = (vector_read(in, i, width) - mean) * rstd;
        Vector weight = vector_read_array(op->weight, i, width);
        vector_write(out, i, width,
                     vector_fma(normal, weight, vector_read_array(op->bias, i, width)));
    }
    op->mean[token] = mean;
    op->rstd[token] = rstd;
}

static void fast_layer_norm(const LayerNorm *op) {
    share_out(op->tokens, layer_norm_row, op, op->tokens * op->width);
}

// With x the normalized input and g = d_out * weight: d_in = rstd * (g - mean(g) - x * mean(g x)).
static void layer_norm_backward_row(float *sums, const void *context, int64_t token) {
    const LayerNormBackward *op = context;
    float *d_weight = sums, *d_bias = sums + group_stride(op->width);
    int64_t width = op->width;
    const float *in = (const float *)op->in.data + token * width;
    const float *d_out = (const float *)op->d_out.data + token * width;
    float *d_in = (float *)op->d_in.data + token * width;
    float mean = op->mean[token];
    float rstd = op->rstd[token];
    Vector sum_g = {0};
    Vector sum_gx = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        Vector x = (vector_read(in, i, width) - mean) * rstd;
        Vector d = vector_read(d_out, i, width);
        Vector g = d * vector_read_array(op->weight, i, width);
        sum_g += g;
        sum_gx = vector_fma(g, x, sum_gx);
        vector_store(d_weight + i, vector_fma(d, x, vector_load(d_weight + i)));
        vector_store(d_bias + i, d + vector_load(d_bias + i));
    }
    float mean_g = vector_sum(sum_g) / (float)width;
    float mean_gx = vector_sum(sum_gx) / (float)width;
    for (int64_t i = 0; i < width; i += LANES) {
        Vector x = (vector_read(in, i, width) - mean) * rstd;
        Vector g = vector_read(d_out, i, width) * vector_read_array(op->weight, i, width);
        Vector d = (g - mean_g - x * mean_gx) * rstd;
        vector_write(d_in, i, width, op->accumulate ? d + vector_read(d_in, i, width) : d);
    }
}

static void fast_layer_norm_backward(const LayerNormBackward *op) {
    GroupSums sums = {op,         layer_norm_backward_row,
                      op->tokens, op->width,
                      .count = 2, .gradients = {op->d_weight, op->d_bias}};
    if (!group_sums_run(sums)) cpu_plain_layer_norm_backward(op);
}

static void rms_norm_row(const void *context, int64_t row) {
    const RmsNorm *op = context;
    int64_t width = op->width;
    const float *in = (const float *)op->in.data + row * width;
    float *out = (float *)op->out.data + row * width;
    Array weight = op->weight;
    float rstd = 1 / sqrtf(row_dot(in, in, width) / (float)width + op->epsilon);
    for (int64_t i = 0; i < width; i += LANES) {
        Vector normal = vector_read(in, i, width) * rstd;
        vector_write(out, i, width, normal * vector_read_array(weight, i, width));
    }
    op->rstd[row] = rstd;
}

static void fast_rms_norm(const RmsNorm *op) {
    share_out(op->rows, rms_norm_row, op, op->rows * op->width);
}

// As layer norm's, without the mean: d_in = rstd * (g - x * mean(g x)).
static void rms_norm_backward_row(float *d_weight, const void *context, int64_t row) {
    const RmsNormBackward *op = context;
    int64_t width = op->width;
    const float *in = (const float *)op->in.data + row * width;
    const float *d_out = (const float *)op->d_out.data + row * width;
    float *d_in = (float *)op->d_in.data + row * width;
    Array weight = op->weight;
    float rstd = op->rstd[row];
    Vector sum_gx = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        Vector x = vector_read(in, i, width) * rstd;
        Vector d = vector_read(d_out, i, width);
        sum_gx = vector_fma(d * vector_read_array(weight, i, width), x, sum_gx);
        vector_store(d_weight + i, vector_fma(d, x, vector_load(d_weight + i)));
    }
    float mean_gx = vector_sum(sum_gx) / (float)width;
    for (int64_t i = 0; i < width; i += LANES) {
        Vector x = vector_read(in, i, width) * rstd;
        Vector g = vector_read(d_out, i, width) * vector_read_array(weight, i, width);
        Vector d = (g - x * mean_gx) * rstd;
        vector_write(d_in, i, width, op->accumulate ? d + vector_read(d_in, i, width) : d);
    }
}

static void fast_rms_norm_backward(const RmsNormBackward *op) {
    GroupSums sums = {op,         rms_norm_backward_row,      op->rows, op->width,
                      .count = 1, .gradients = {op->d_weight}};
    if (!group_sums_run(sums)) cpu_plain_rms_norm_backward(op);
}

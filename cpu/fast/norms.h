// The tuned layer norm and RMSNorm. A row stays in L1 between the passes over it, and the backward
// pass adds to the weight's gradient as it goes, so each array is fetched once.
#pragma once

#include "cpu/fast/group_sums.h"
#include "cpu/plain/plain.h"

static void layer_norm_row(const LayerNorm *op, int64_t token) {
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
#pragma omp parallel for schedule(static) num_threads(threads_for(op->tokens * op->width))
    for (int64_t token = 0; token < op->tokens; token++) layer_norm_row(op, token);
}

// With x the normalized input and g = d_out * weight: d_in = rstd * (g - mean(g) - x * mean(g x)).
static void layer_norm_backward_row(float *d_weight, float *d_bias, const LayerNormBackward *op,
                                    int64_t token) {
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
    GroupSums all = group_sums_open(op->tokens, op->width, 2);
    if (!all.groups) {
        cpu_plain_layer_norm_backward(op);
        return;
    }
#pragma omp parallel num_threads(threads_for(op->tokens * op->width))
    {
#pragma omp for schedule(static)
        for (int64_t group = 0; group < all.groups; group++) {
            float *d_weight = group_sums_start(all, 0, group);
            float *d_bias = group_sums_start(all, 1, group);
            Range tokens = range_part(op->tokens, 1, group, all.groups);
            for (int64_t i = 0; i < tokens.count; i++)
                layer_norm_backward_row(d_weight, d_bias, op, tokens.first + i);
        }
        group_sums_store(&op->d_weight, all, 0, op->width);
        group_sums_store(&op->d_bias, all, 1, op->width);
    }
}

static void rms_norm_row(const RmsNorm *op, int64_t row) {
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
#pragma omp parallel for schedule(static) num_threads(threads_for(op->rows * op->width))
    for (int64_t row = 0; row < op->rows; row++) rms_norm_row(op, row);
}

// As layer norm's, without the mean: d_in = rstd * (g - x * mean(g x)).
static void rms_norm_backward_row(float *d_weight, const RmsNormBackward *op, int64_t row) {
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
    GroupSums all = group_sums_open(op->rows, op->width, 1);
    if (!all.groups) {
        cpu_plain_rms_norm_backward(op);
        return;
    }
#pragma omp parallel num_threads(threads_for(op->rows * op->width))
    {
#pragma omp for schedule(static)
        for (int64_t group = 0; group < all.groups; group++) {
            float *d_weight = group_sums_start(all, 0, group);
            Range rows = range_part(op->rows, 1, group, all.groups);
            for (int64_t i = 0; i < rows.count; i++)
                rms_norm_backward_row(d_weight, op, rows.first + i);
        }
        group_sums_store(&op->d_weight, all, 0, op->width);
    }
}

// Layer normalization (Ba et al., "Layer Normalization", 2016), over each token's C values.
//
//   forward    normal = (in - mean) * rstd          out = normal * weight + bias
//   backward   d_normal = d_out * weight
//              d_in = rstd * (d_normal - mean(d_normal) - normal * mean(d_normal * normal))
//              d_weight = the sum over tokens of d_out * normal;  d_bias = that of d_out
//
// An input reaches the output in three ways: directly, through the mean and through the variance.
// Those are the three terms of d_in.
#include <math.h>

#include "cpu/plain/plain.h"

static void token_forward(const void *context, int64_t n) {
    const LayerNorm *op = context;
    int64_t width = op->width;
    const float *in = (const float *)op->in.data + n * width;
    float *out = (float *)op->out.data + n * width;

    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t c = 0; c < width; c++) sum += in[c];
    float mean = sum / (float)width;

    // A second pass, as mean(in^2) - mean^2 would cancel when the mean is large.
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t c = 0; c < width; c++) squares += (in[c] - mean) * (in[c] - mean);
    float rstd = 1 / sqrtf(squares / (float)width + LAYER_NORM_EPSILON);

    for (int64_t c = 0; c < width; c++) out[c] = (in[c] - mean) * rstd * array_load(op->weight, c);
    for (int64_t c = 0; c < width; c++) out[c] += array_load(op->bias, c);
    op->mean[n] = mean;
    op->rstd[n] = rstd;
}

void cpu_plain_layer_norm(const LayerNorm *op) {
    team_for(op->tokens, token_forward, op);
}

static void token_backward(const void *context, int64_t n) {
    const LayerNormBackward *op = context;
    int64_t width = op->width;
    float *d_in = (float *)op->d_in.data + n * width;
    const float *d_out = (const float *)op->d_out.data + n * width;
    const float *in = (const float *)op->in.data + n * width;
    float mean = op->mean[n];
    float rstd = op->rstd[n];
    Array weight = op->weight;

    float through_mean = 0;
    float through_variance = 0;
#pragma omp simd reduction(+ : through_mean, through_variance)
    for (int64_t c = 0; c < width; c++) {
        float d_normal = d_out[c] * array_load(weight, c);
        through_mean += d_normal;
        through_variance += d_normal * (in[c] - mean) * rstd;
    }
    through_mean /= (float)width;
    through_variance /= (float)width;

    for (int64_t c = 0; c < width; c++) {
        float normal = (in[c] - mean) * rstd;
        float d_normal = d_out[c] * array_load(weight, c);
        float gradient = rstd * (d_normal - through_mean - normal * through_variance);
        d_in[c] = op->accumulate ? d_in[c] + gradient : gradient;
    }
}

enum { STRIP = 64 };

// This sum runs over tokens, so here the threads divide the columns.
static void strip_backward(const void *context, int64_t strip) {
    const LayerNormBackward *op = context;
    int64_t first = strip * STRIP;
    int64_t columns = smaller(STRIP, op->width - first);
    float sums[STRIP] = {0};
    for (int64_t n = 0; n < op->tokens; n++) {
        const float *d_out = (const float *)op->d_out.data + n * op->width + first;
        const float *in = (const float *)op->in.data + n * op->width + first;
        for (int64_t c = 0; c < columns; c++)
            sums[c] += d_out[c] * (in[c] - op->mean[n]) * op->rstd[n];
    }
    for (int64_t c = 0; c < columns; c++) gradient_store(op->d_weight, first + c, sums[c]);
}

void cpu_plain_layer_norm_backward(const LayerNormBackward *op) {
    if (op->d_weight.array.data) team_for(divide_up(op->width, STRIP), strip_backward, op);
    cpu_plain_bias_backward(&(BiasBackward){
        .d_bias = op->d_bias, .d_out = op->d_out, .tokens = op->tokens, .width = op->width});
    team_for(op->tokens, token_backward, op);
}

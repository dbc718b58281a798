// RMSNorm: layer norm (norm.c) without the mean and the bias. A row is a token's vector, or a
// head's.
//
//   forward    normal = in * rstd          out = normal * weight
//   backward   d_normal = d_out * weight
//              d_in = rstd * (d_normal - normal * mean(d_normal * normal))
//              d_weight = the sum over rows of d_out * normal
//
// An input reaches the output directly and through rstd. Those are the two terms of d_in.
#include <math.h>

#include "cpu/plain/plain.h"

static void row_forward(const void *context, int64_t row) {
    const RmsNorm *op = context;
    int64_t width = op->width;
    const float *in = (const float *)op->in.data + row * width;
    float *out = (float *)op->out.data + row * width;

    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t c = 0; c < width; c++) squares += in[c] * in[c];
    float rstd = 1 / sqrtf(squares / (float)width + op->epsilon);

    for (int64_t c = 0; c < width; c++) out[c] = in[c] * rstd * array_load(op->weight, c);
    op->rstd[row] = rstd;
}

void cpu_plain_rms_norm(const RmsNorm *op) {
    team_for(op->rows, row_forward, op);
}

static void row_backward(const void *context, int64_t row) {
    const RmsNormBackward *op = context;
    int64_t width = op->width;
    float *d_in = (float *)op->d_in.data + row * width;
    const float *d_out = (const float *)op->d_out.data + row * width;
    const float *in = (const float *)op->in.data + row * width;
    float rstd = op->rstd[row];
    Array weight = op->weight;

    float through_rstd = 0;
#pragma omp simd reduction(+ : through_rstd)
    for (int64_t c = 0; c < width; c++)
        through_rstd += d_out[c] * array_load(weight, c) * (in[c] * rstd);
    through_rstd /= (float)width;

    for (int64_t c = 0; c < width; c++) {
        float normal = in[c] * rstd;
        float d_normal = d_out[c] * array_load(weight, c);
        float gradient = rstd * (d_normal - normal * through_rstd);
        d_in[c] = op->accumulate ? d_in[c] + gradient : gradient;
    }
}

enum { STRIP = 16 };

// This sum runs over rows, so here the threads divide the columns.
static void strip_backward(const void *context, int64_t strip) {
    const RmsNormBackward *op = context;
    int64_t first = strip * STRIP;
    int64_t columns = smaller(STRIP, op->width - first);
    float sums[STRIP] = {0};
    for (int64_t row = 0; row < op->rows; row++) {
        const float *d_out = (const float *)op->d_out.data + row * op->width + first;
        const float *in = (const float *)op->in.data + row * op->width + first;
        for (int64_t c = 0; c < columns; c++) sums[c] += d_out[c] * (in[c] * op->rstd[row]);
    }
    for (int64_t c = 0; c < columns; c++) gradient_store(op->d_weight, first + c, sums[c]);
}

void cpu_plain_rms_norm_backward(const RmsNormBackward *op) {
    if (op->d_weight.array.data) team_for(divide_up(op->width, STRIP), strip_backward, op);
    team_for(op->rows, row_backward, op);
}

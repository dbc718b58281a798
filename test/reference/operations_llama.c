// The references for what Llama-style models add: RMSNorm, rotary positions and SwiGLU.
#include <complex.h>

#include "test/reference/operations.h"

void reference_rms_norm(Bounded *out, Bounded *rstd, const double *in, const double *weight,
                        const RmsNorm *shape) {
    int64_t width = shape->width;
    double mean_square = 0;
    for (int64_t c = 0; c < width; c++) mean_square += in[c] * in[c] / (double)width;
    double root = sqrt(mean_square + (double)shape->epsilon);
    *rstd = (Bounded){1 / root, sum_steps(width) / root};
    for (int64_t c = 0; c < width; c++) {
        double scaled = in[c] / root * weight[c];
        out[c] = (Bounded){scaled, fabs(scaled) * sum_steps(width)};
    }
}

// By the chain rule through the mean square.
void reference_rms_norm_backward(Bounded *d_in, Bounded *d_weight, const double *d_out,
                                 const double *in, double rstd, const double *weight,
                                 const RmsNormBackward *shape) {
    int64_t width = shape->width;
    Bounded d_mean_square = {0, 0};
    for (int64_t c = 0; c < width; c++) {
        add_term(&d_mean_square, -d_out[c] * weight[c] * in[c] * rstd * rstd * rstd / 2, width);
        add_term(&d_weight[c], d_out[c] * in[c] * rstd, shape->rows);
    }
    for (int64_t c = 0; c < width; c++) {
        double slope = 2 * in[c] / (double)width;
        Bounded indirect = {d_mean_square.value * slope, d_mean_square.error * fabs(slope)};
        d_in[c] = reference_add(indirect, d_out[c] * weight[c] * rstd);
    }
}

// The frequency and the angle are both rounded to fp32. test/core/test_rotary.c checks the former.
void reference_rotary_table(Bounded *table, const RotaryTable *shape, const int32_t *positions) {
    int64_t pairs = shape->head_size / 2;
    for (int64_t j = 0; j < pairs; j++) {
        double frequency = rotary_frequency(shape->frequencies, j, shape->head_size);
        frequency = reference_round(frequency, FORMAT_FP32);
        for (int64_t n = 0; n < shape->tokens; n++) {
            double angle = reference_round(positions[n] * frequency, FORMAT_FP32);
            table[2 * n * pairs + j] = (Bounded){cos(angle), FEW_STEPS};
            table[(2 * n + 1) * pairs + j] = (Bounded){sin(angle), FEW_STEPS};
        }
    }
}

// A pair is a complex number, and turning it is a multiplication.
void reference_rotate(Bounded *out, const Rotate *shape, const double *x, const double *table) {
    const double complex i = (double complex)I;
    int64_t pairs = shape->head_size / 2;
    for (int64_t head = 0; head < shape->tokens * shape->heads; head++)
        for (int64_t j = 0; j < pairs; j++) {
            int64_t at = head * shape->head_size + j;
            const double *angle = table + head / shape->heads * shape->head_size + j;
            double complex turn = angle[0] + i * angle[pairs];
            double complex pair = x[at] + i * x[at + pairs];
            pair *= shape->is_backward ? conj(turn) : turn;
            out[at] = (Bounded){creal(pair), FEW_STEPS * cabs(pair)};
            out[at + pairs] = (Bounded){cimag(pair), FEW_STEPS * cabs(pair)};
        }
}

// A fast exp rounds its argument, which matters as much as the logarithm of the result.
static Bounded sigmoid(double z) {
    double s = exp(fmin(z, 0)) / (1 + exp(-fabs(z)));
    return (Bounded){s, s * FEW_STEPS * (1 - fmin(z, 0))};
}

static Bounded times(Bounded x, double factor) {
    return (Bounded){x.value * factor, x.error * fabs(factor)};
}

Bounded reference_swiglu(double gate, double up) {
    return times(sigmoid(gate), gate * up);
}

void reference_swiglu_backward(Bounded *d_gate, Bounded *d_up, double d_out, double gate,
                               double up) {
    Bounded s = sigmoid(gate);
    Bounded slope = {s.value + gate * s.value * sigmoid(-gate).value,
                     s.error * (1 + (gate < 20 ? fabs(gate) : 0))}; // past 20, fp32 has s = 1
    *d_gate = times(slope, d_out * up);
    *d_up = times(s, d_out * gate);
}

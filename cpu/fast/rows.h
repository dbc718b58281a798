// The tuned rotation, bias gradient, dropout and loss.
#pragma once

#include "core/rows.h"
#include "cpu/fast/group_sums.h"
#include "cpu/plain/plain.h"

// The two numbers of a pair lie half a head apart, so a vector of a and a vector of b turn LANES
// pairs with no shuffle.
static void rotate_token(const void *context, int64_t token) {
    const Rotate *op = context;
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
    share_out(op->tokens, rotate_token, op, op->tokens * op->heads * op->head_size);
}

static void bias_backward_row(float *d_bias, const void *context, int64_t token) {
    const BiasBackward *op = context;
    span_add(d_bias, array_from(op->d_out, token * op->width), op->width);
}

static void fast_bias_backward(const BiasBackward *op) {
    GroupSums sums = {op,        bias_backward_row, op->tokens,
                      op->width, .count = 1,        .gradients = {op->d_bias}};
    if (op->d_bias.array.data && !group_sums_run(sums)) cpu_plain_bias_backward(op);
}

static void dropout_span(const void *context, int64_t number) {
    const Dropout *op = context;
    int64_t first = number * SPAN;
    int64_t end = smaller(first + SPAN, op->count);
    RandomSpan span;
    const uint16_t *random =
        random_span(&span, op->mask.key, op->first_element + first, end - first);
    for (int64_t i = first; i < end; i += LANES) {
        Vector factor = vector_dropout_factor(&op->mask, random + (i - first));
        Vector out = vector_read(op->in.data, i, end) * factor;
        if (op->addend.data) out += vector_read(op->addend.data, i, end);
        vector_write(op->out.data, i, end, out);
    }
}

static void fast_dropout(const Dropout *op) {
    share_out(divide_up(op->count, SPAN), dropout_span, op, op->count);
}

static void cross_entropy_token(const void *context, int64_t token) {
    const CrossEntropy *op = context;
    float *logits = (float *)op->logits.data + token * op->stride;
    int32_t target = op->targets[token];
    bool backward = op->gradient_scale != 0;
    if (target == NOT_SCORED) {
        op->losses[token] = 0;
        if (backward) memset(logits, 0, op->vocab * sizeof(float));
        return;
    }
    float largest = row_largest(logits, op->vocab);
    float shortfall = largest - logits[target];
    float sum = row_exp(backward ? logits : NULL, logits, op->vocab, largest, 1);
    op->losses[token] = logf(sum) + shortfall;
    if (!backward) return;
    logits[target] -= sum;
    row_scale(logits, op->vocab, op->gradient_scale / sum);
}

static void fast_cross_entropy(const CrossEntropy *op) {
    share_out(op->tokens, cross_entropy_token, op, op->tokens * op->vocab);
}

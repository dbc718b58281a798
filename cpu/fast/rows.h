// The tuned rotation, bias gradient, dropout and loss.
#pragma once

#include "core/rows.h"
#include "cpu/fast/group_sums.h"
#include "cpu/plain/plain.h"

// The two numbers of a pair lie half a head apart, so a vector of a and a vector of b turn LANES
// pairs with no shuffle.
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

static void fast_bias_backward(const BiasBackward *op) {
    if (!op->d_bias.array.data) return;
    GroupSums all = group_sums_open(op->tokens, op->width, 1);
    if (!all.groups) {
        cpu_plain_bias_backward(op);
        return;
    }
#pragma omp parallel num_threads(threads_for(op->tokens * op->width))
    {
#pragma omp for schedule(static)
        for (int64_t group = 0; group < all.groups; group++) {
            float *sums = group_sums_start(all, 0, group);
            Range tokens = range_part(op->tokens, 1, group, all.groups);
            for (int64_t i = 0; i < tokens.count; i++)
                span_add(sums, array_from(op->d_out, (tokens.first + i) * op->width), op->width);
        }
        group_sums_store(&op->d_bias, all, 0, op->width);
    }
}

static void fast_dropout(const Dropout *op) {
#pragma omp parallel for schedule(static) num_threads(threads_for(op->count))
    for (int64_t first = 0; first < op->count; first += SPAN) {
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
}

static void fast_cross_entropy(const CrossEntropy *op) {
#pragma omp parallel for schedule(static) num_threads(threads_for(op->tokens * op->vocab))
    for (int64_t token = 0; token < op->tokens; token++) {
        float *logits = (float *)op->logits.data + token * op->stride;
        int32_t target = op->targets[token];
        bool backward = op->gradient_scale != 0;
        if (target == NOT_SCORED) {
            op->losses[token] = 0;
            if (backward) memset(logits, 0, op->vocab * sizeof(float));
            continue;
        }
        float largest = row_largest(logits, op->vocab);
        float shortfall = largest - logits[target];
        float sum = row_exp(backward ? logits : NULL, logits, op->vocab, largest, 1);
        op->losses[token] = logf(sum) + shortfall;
        if (!backward) continue;
        logits[target] -= sum;
        row_scale(logits, op->vocab, op->gradient_scale / sum);
    }
}

// The operations that need no separate backward pass (dropout, gather and the loss), and the table
// of all the plain kernels.
#include "cpu/plain/plain.h"

#include <math.h>

#include "core/rows.h"
#include "cpu/targets.h"

// The mask is a function of the element's number, so it is never stored: the backward pass draws it
// again and applies it to the gradient.
static void drop_some(const void *context, int64_t nth_call) {
    const Dropout *op = context;
    float *out = op->out.data;
    const float *in = op->in.data;
    const float *addend = op->addend.data;
    int64_t call = op->first_element / RANDOM_HALVES_PER_CALL + nth_call;
    RandomBits bits = random_bits(op->mask.key, call);
    for (int half = 0; half < RANDOM_HALVES_PER_CALL; half++) {
        int64_t i = call * RANDOM_HALVES_PER_CALL + half - op->first_element;
        if (i < 0 || i >= op->count) continue;
        float kept = in[i] * dropout_factor(op->mask, random_half(bits, half));
        out[i] = addend ? kept + addend[i] : kept;
    }
}

void cpu_plain_dropout(const Dropout *op) {
    int64_t skipped = op->first_element % RANDOM_HALVES_PER_CALL;
    team_for(divide_up(skipped + op->count, RANDOM_HALVES_PER_CALL), drop_some, op);
}

void cpu_plain_gather(const Gather *op) {
    int64_t row_bytes = op->width * format_bytes(op->in.format);
    for (int64_t i = 0; i < op->count; i++) {
        int64_t to = op->is_backward ? op->places[i] : i;
        int64_t from = op->is_backward ? i : op->places[i];
        memcpy((char *)op->out.data + to * row_bytes, (const char *)op->in.data + from * row_bytes,
               row_bytes);
    }
}

// loss = log(sum of exp(z[v])) - z[target], so d loss / d z[v] = softmax(z)[v] - (v == target).
// Subtracting the largest logit changes neither, and keeps exp from overflowing.
static void token_loss(const void *context, int64_t n) {
    const CrossEntropy *op = context;
    bool wants_gradient = op->gradient_scale != 0;
    float *logits = (float *)op->logits.data + n * op->stride;
    int32_t target = op->targets[n];
    if (target == NOT_SCORED) {
        op->losses[n] = 0;
        if (wants_gradient) memset(logits, 0, op->vocab * sizeof(float));
        return;
    }
    float largest = -INFINITY;
    for (int64_t v = 0; v < op->vocab; v++) largest = logits[v] > largest ? logits[v] : largest;

    float target_logit = logits[target] - largest;
    double sum = 0; // one running fp32 sum would drop a large vocabulary's many tiny terms
    for (int64_t v = 0; v < op->vocab; v++) {
        float term = expf(logits[v] - largest);
        sum += (double)term;
        if (wants_gradient) logits[v] = term;
    }
    op->losses[n] = (float)log(sum) - target_logit;
    if (!wants_gradient) return;

    float scale = op->gradient_scale / (float)sum;
    for (int64_t v = 0; v < op->vocab; v++) logits[v] *= scale;
    logits[target] -= op->gradient_scale;
}

void cpu_plain_cross_entropy(const CrossEntropy *op) {
    team_for(op->tokens, token_loss, op);
}

void cpu_install_plain(Backend *table) {
    table->embed = cpu_plain_embed;
    table->embed_backward = cpu_plain_embed_backward;
    table->layer_norm = cpu_plain_layer_norm;
    table->layer_norm_backward = cpu_plain_layer_norm_backward;
    table->rms_norm = cpu_plain_rms_norm;
    table->rms_norm_backward = cpu_plain_rms_norm_backward;
    table->rotary_table = cpu_plain_rotary_table;
    table->rotate = cpu_plain_rotate;
    table->swiglu = cpu_plain_swiglu;
    table->swiglu_backward = cpu_plain_swiglu_backward;
    table->matmul = cpu_plain_matmul;
    table->bias_backward = cpu_plain_bias_backward;
    table->attention = cpu_plain_attention;
    table->attention_backward = cpu_plain_attention_backward;
    table->dropout = cpu_plain_dropout;
    table->gather = cpu_plain_gather;
    table->cross_entropy = cpu_plain_cross_entropy;
}

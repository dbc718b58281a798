// Logits are the largest thing in a pass, V numbers for each token. So they are made a chunk of
// tokens at a time, and turned into losses and gradients before the next chunk takes their place.
// Tokens that are not scored, such as a chat's questions, get no logits at all.
#include "model/head.h"

#include "model/modules.h"

static LinearRows head(const Pass *pass, int64_t tokens) {
    return (LinearRows){pass->model->head, tokens, pass->activations->logit_stride};
}

static int64_t most_chunks(const Pass *pass) {
    return divide_up(pass_tokens(pass), pass->activations->logit_tokens);
}

// A pass adds to the head's gradient once for each chunk of logits, and then, if the head is the
// token table, once for the embedding; `addition` counts those. Each has the number that it would
// have if all tokens were scored, so no two of a step round with the same random bits.
static Gradient head_gradient(const Pass *pass, int64_t addition) {
    int64_t earlier = pass->number * (most_chunks(pass) + 1) + addition;
    return pass_gradient_after(pass, pass->model->head.weight, earlier);
}

Gradient head_tied_gradient(const Pass *pass) {
    return head_gradient(pass, most_chunks(pass));
}

void head_forward(const Pass *pass, Array in, int64_t tokens) {
    Matmul op = linear_product(pass, pass->activations->logits, in, head(pass, tokens));
    pass->backend->matmul(&op);
}

// The logits have been replaced by their gradient. d_in may be `in`.
static void head_backward(const Pass *pass, Array d_in, Array in, int64_t tokens, int64_t chunk) {
    Array d_logits = pass->activations->logits;
    linear_weight_gradient(pass, head_gradient(pass, chunk), d_logits, in, head(pass, tokens));
    Matmul op = linear_input_gradient(pass, d_in, d_logits, head(pass, tokens));
    pass->backend->matmul(&op);
}

// The tokens that are scored, side by side.
typedef struct {
    float *losses;          // [count]
    Array d_in, in;         // [count, C]; d_in only in training
    const int32_t *targets; // [count]
    int64_t count;
} Scored;

static void score(const Pass *pass, Scored scored) {
    const Activations *x = pass->activations;
    int64_t width = pass->model->shape.width;
    for (int64_t first = 0; first < scored.count; first += x->logit_tokens) {
        int64_t tokens = smaller(x->logit_tokens, scored.count - first);
        Array in = array_from(scored.in, first * width);
        head_forward(pass, in, tokens);
        pass->backend->cross_entropy(
            &(CrossEntropy){.losses = scored.losses + first,
                            .logits = x->logits,
                            .targets = scored.targets + first,
                            .tokens = tokens,
                            .vocab = pass->model->shape.vocab,
                            .stride = x->logit_stride,
                            .gradient_scale = pass->training ? pass->training->gradient_scale : 0});
        if (pass->training)
            head_backward(pass, array_from(scored.d_in, first * width), in, tokens,
                          first / x->logit_tokens);
    }
}

// ---- When only some tokens are scored

// Tells the device which they are.
static void upload_places(const Pass *pass) {
    const Activations *x = pass->activations;
    const int32_t *targets = pass_rows(pass).targets;
    int32_t *places = x->host_places + pass->number * pass_tokens(pass);
    int64_t count = 0;
    for (int32_t n = 0; n < pass_tokens(pass); n++)
        if (targets[n] != NOT_SCORED) places[count++] = n;
    pass->backend->copy(x->device_places, places, count * (int64_t)sizeof(int32_t), STREAM_COMPUTE);
}

// out [count, width] = the scored rows of in [N, width]
static void gather(const Pass *pass, Array out, Array in, int64_t count, int64_t width) {
    pass->backend->gather(
        &(Gather){out, in, pass->activations->device_places, .count = count, .width = width});
}

// The reverse, with zeros in the other rows.
static void scatter(const Pass *pass, Array out, Array in, int64_t count, int64_t width) {
    pass->backend->zero(out.data, pass_tokens(pass) * width * format_bytes(out.format));
    if (count > 0)
        pass->backend->gather(&(Gather){out, in, pass->activations->device_places, count, width,
                                        .is_backward = true});
}

// Gathered, the targets and the losses borrow each other's buffers.
static void score_some(const Pass *pass, int64_t count) {
    const Activations *x = pass->activations;
    int64_t width = pass->model->shape.width;
    Array targets = {x->device_rows.targets, FORMAT_FP32};
    Array losses = {x->device_losses, FORMAT_FP32};
    if (count > 0) {
        upload_places(pass);
        gather(pass, losses, targets, count, 1);
        gather(pass, x->scored, x->final_norm.out, count, width);
        score(pass, (Scored){.losses = targets.data,
                             .d_in = x->scored,
                             .in = x->scored,
                             .targets = losses.data,
                             .count = count});
    } else if (pass->training) {
        pass_clear_gradient(pass, head_gradient(pass, 0), pass->model->head.weight);
    }
    scatter(pass, losses, targets, count, 1);
    if (pass->training) scatter(pass, x->d.normed, x->scored, count, width);
}

void head_loss(const Pass *pass) {
    const Activations *x = pass->activations;
    int64_t count = rows_scored_tokens(pass_rows(pass));
    pass_copy_words(pass, x->device_rows.targets, pass_rows(pass).targets);
    if (count == pass_tokens(pass))
        score(pass, (Scored){x->device_losses, x->d.normed, x->final_norm.out,
                             x->device_rows.targets, count});
    else
        score_some(pass, count);
    pass_copy_words(pass, x->host_losses + pass->number * pass_tokens(pass), x->device_losses);
}

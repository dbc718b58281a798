// What every family shares: the embedding, the loop over the layers, the head and the loss. A layer
// itself is in its family's file, model/gpt2.c or model/llama.c.
#include "model/pass.h"

#include "model/modules.h"

// A four-byte word for each token, between the host and the device.
static void copy_words(const Pass *pass, void *to, const void *from) {
    pass->backend->copy(to, from, pass_tokens(pass) * (int64_t)sizeof(int32_t), STREAM_COMPUTE);
}

// ---- Forward

void pass_forward(const Pass *pass) {
    const Model *model = pass->model;
    const Activations *x = pass->activations;
    copy_words(pass, x->device_rows.inputs, pass_rows(pass).inputs);
    copy_words(pass, x->device_rows.positions, pass_rows(pass).positions);
    pass->backend->embed(
        &(Embed){.out = x->layers[0].in,
                 .tokens = x->device_rows.inputs,
                 .positions = x->device_rows.positions,
                 .token_table = pass_weights(pass, model->token_table.weight),
                 .position_table = pass_weights(pass, model->position_table.weight),
                 .rows = pass->rows,
                 .seq_len = pass->seq_len - pass->cached,
                 .width = model->shape.width});
    dropout_in_place(pass, x->layers[0].in, model->token_table);
    if (shape_is_rotary(&model->shape))
        pass->backend->rotary_table(&(RotaryTable){.table = x->rotary_table,
                                                   .positions = x->device_rows.positions,
                                                   .tokens = pass_tokens(pass),
                                                   .head_size = shape_head_size(&model->shape),
                                                   .frequencies = model->shape.rotary});

    for (int64_t layer = 0; layer < model->shape.layers; layer++)
        model->shape.family->layer_forward(pass, layer);
    norm_forward(pass, x->final_norm, x->layers[model->shape.layers].in, model->final_norm);
}

// ---- The sink is told when the backward pass begins and ends each group of tensors

static void begin_gradients(const Pass *pass, int group) {
    const GradientSink *sink = &pass->training->sink;
    TensorGroup tensors = pass->model->groups[group];
    sink->begin(sink->context, tensors.first, tensors.count, pass->number > 0);
}

static void end_gradients(const Pass *pass, int group) {
    const GradientSink *sink = &pass->training->sink;
    TensorGroup tensors = pass->model->groups[group];
    if (pass->number == pass->training->passes - 1)
        sink->finished(sink->context, tensors.first, tensors.count);
    sink->end(sink->context, tensors.first, tensors.count);
}

// ---- The head, a chunk of tokens at a time: logits [tokens, V] = final_norm(x) head^T

static LinearRows head(const Pass *pass, int64_t tokens) {
    return (LinearRows){pass->model->head, tokens, pass->activations->logit_stride};
}

// The rows of x [N, C] from token `first` on.
static Array from_token(const Pass *pass, Array x, int64_t first) {
    return array_from(x, first * pass->model->shape.width);
}

static int64_t chunk_count(const Pass *pass) {
    return divide_up(pass_tokens(pass), pass->activations->logit_tokens);
}

// A pass adds to the head's gradient once for each chunk of logits, and then, if the head is the
// token table, once for the embedding; `addition` counts those.
static Gradient head_gradient(const Pass *pass, int64_t addition) {
    int64_t earlier = pass->number * (chunk_count(pass) + 1) + addition;
    return pass_gradient_after(pass, pass->model->head.weight, earlier);
}

static void head_forward(const Pass *pass, int64_t first, int64_t tokens) {
    const Activations *x = pass->activations;
    Array in = from_token(pass, x->final_norm.out, first);
    Matmul op = linear_product(pass, x->logits, in, head(pass, tokens));
    pass->backend->matmul(&op);
}

// The logits have been replaced by their gradient.
static void head_backward(const Pass *pass, int64_t first, int64_t tokens) {
    const Activations *x = pass->activations;
    Gradient d_head = head_gradient(pass, first / x->logit_tokens);
    Array in = from_token(pass, x->final_norm.out, first);
    Array d_in = from_token(pass, x->d.normed, first);
    linear_weight_gradient(pass, d_head, x->logits, in, head(pass, tokens));
    Matmul op = linear_input_gradient(pass, d_in, x->logits, head(pass, tokens));
    pass->backend->matmul(&op);
}

void pass_loss(const Pass *pass) {
    const Activations *x = pass->activations;
    int64_t count = pass_tokens(pass);
    copy_words(pass, x->device_rows.targets, pass_rows(pass).targets);
    if (pass->training) { // the head is in one of these groups; pass_backward ends both
        begin_gradients(pass, EMBEDDING_GROUP);
        begin_gradients(pass, model_layer_group(pass->model->shape.layers));
    }
    for (int64_t first = 0; first < count; first += x->logit_tokens) {
        int64_t tokens = smaller(x->logit_tokens, count - first);
        head_forward(pass, first, tokens);
        pass->backend->cross_entropy(
            &(CrossEntropy){.losses = x->device_losses + first,
                            .logits = x->logits,
                            .targets = x->device_rows.targets + first,
                            .tokens = tokens,
                            .vocab = pass->model->shape.vocab,
                            .stride = x->logit_stride,
                            .gradient_scale = pass->training ? pass->training->gradient_scale : 0});
        if (pass->training) head_backward(pass, first, tokens);
    }
    copy_words(pass, x->host_losses + pass->number * count, x->device_losses);
}

void pass_last_logits(const Pass *pass) {
    const Activations *x = pass->activations;
    head_forward(pass, pass_tokens(pass) - 1, 1);
    pass->backend->copy(x->host_logits.data, x->logits.data,
                        pass->model->shape.vocab * format_bytes(x->logits.format), STREAM_COMPUTE);
}

// ---- Backward

// The embedding adds only to the rows of its tokens. A tied head has written all the others; an
// untied table is the one gradient that must be zeroed.
static Gradient token_table_gradient(const Pass *pass) {
    const Model *model = pass->model;
    if (!model->shape.is_untied) return head_gradient(pass, chunk_count(pass));
    Gradient d_table = pass_gradient(pass, model->token_table.weight);
    int64_t elements = tensor_size(&model->tensors[model->token_table.weight]);
    if (d_table.array.data && !d_table.accumulate)
        pass->backend->zero(d_table.array.data, elements * format_bytes(d_table.array.format));
    d_table.accumulate = true;
    return d_table;
}

void pass_backward(const Pass *pass) {
    const Model *model = pass->model;
    const Activations *x = pass->activations;
    int64_t layers = model->shape.layers;
    norm_backward(pass, x->d.stream, OVERWRITE, x->d.normed, x->final_norm, x->layers[layers].in,
                  model->final_norm);
    end_gradients(pass, model_layer_group(layers));

    for (int64_t layer = layers - 1; layer >= 0; layer--) {
        // Under --recompute the layers share their buffers, which still hold the last layer's.
        if (x->recomputes && layer < layers - 1) model->shape.family->layer_recompute(pass, layer);
        begin_gradients(pass, model_layer_group(layer));
        model->shape.family->layer_backward(pass, layer);
        end_gradients(pass, model_layer_group(layer));
    }

    dropout_in_place(pass, x->d.stream, model->token_table);
    pass->backend->embed_backward(
        &(EmbedBackward){.d_token_table = token_table_gradient(pass),
                         .d_position_table = pass_gradient(pass, model->position_table.weight),
                         .d_out = x->d.stream,
                         .tokens = x->device_rows.inputs,
                         .positions = x->device_rows.positions,
                         .rows = pass->rows,
                         .seq_len = pass->seq_len,
                         .width = model->shape.width,
                         .context = model->shape.context,
                         .has_padding = model->shape.has_padding,
                         .padding_token = model->shape.padding_token});
    end_gradients(pass, EMBEDDING_GROUP);
}

// What every family shares: the embedding, the loop over the layers, and the loss. A layer itself
// is in its family's file, model/gpt2.c or model/llama.c, and the head is in model/head.c.
#include "model/pass.h"

#include "model/head.h"
#include "model/modules.h"

// ---- Forward

void pass_forward(const Pass *pass) {
    const Model *model = pass->model;
    const Activations *x = pass->activations;
    pass_copy_words(pass, x->device_rows.inputs, pass_rows(pass).inputs);
    pass_copy_words(pass, x->device_rows.positions, pass_rows(pass).positions);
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

// ---- The loss

void pass_loss(const Pass *pass) {
    if (pass->training) { // the head is in one of these groups; pass_backward ends both
        begin_gradients(pass, EMBEDDING_GROUP);
        begin_gradients(pass, model_layer_group(pass->model->shape.layers));
    }
    head_loss(pass);
}

void pass_last_logits(const Pass *pass) {
    const Activations *x = pass->activations;
    int64_t last = (pass_tokens(pass) - 1) * pass->model->shape.width;
    head_forward(pass, array_from(x->final_norm.out, last), 1);
    pass->backend->copy(x->host_logits.data, x->logits.data,
                        pass->model->shape.vocab * format_bytes(x->logits.format), STREAM_COMPUTE);
}

// ---- Backward

// The embedding adds only to the rows of its tokens. A tied head has written all the others; an
// untied table must be zeroed.
static Gradient token_table_gradient(const Pass *pass) {
    const Model *model = pass->model;
    if (!model->shape.is_untied) return head_tied_gradient(pass);
    Gradient d_table = pass_gradient(pass, model->token_table.weight);
    pass_clear_gradient(pass, d_table, model->token_table.weight);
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

// GPT-2 (Radford et al., "Language Models are Unsupervised Multitask Learners", 2019).
//
// Each token becomes C numbers, the residual stream. Each of L layers adds two things to it, and
// the result is compared with every token's embedding to give the next token's logits:
//
//   x      = wte[token] + wpe[position]
//   x     += attention(ln_1(x) c_attn) attn.c_proj        L times, each
//   x     += gelu(ln_2(x) c_fc) mlp.c_proj                with its own weights
//   logits = ln_f(x) wte^T
//
// This file has the tensors and a layer; model/pass.c has the embedding, the layer loop and the
// logits. Shapes are in the letters of core/operations.h, and d_x is the loss's gradient with
// respect to x.
#include "model/gpt2.h"

#include "model/modules.h"

// ---- Tensors

enum { NORM_1, QKV, ATTENTION_OUT, NORM_2, MLP_UP, MLP_DOWN };

static void add_modules(Model *model) {
    ModelShape shape = model->shape;
    int64_t c = shape.width;
    const ModuleSpec wte = {"wte", ROLE_TABLE, shape.vocab, c, .has_bias = false};
    const ModuleSpec wpe = {"wpe", ROLE_TABLE, shape.context, c, .has_bias = false};
    // clang-format off
    const ModuleSpec layer[] = {
        //                 name           the weight's role     inputs outputs
        [NORM_1]        = {"ln_1",        ROLE_NORM,            0,     c,     .has_bias = true},
        [QKV]           = {"attn.c_attn", ROLE_MATRIX,          c,     3 * c, .has_bias = true},
        [ATTENTION_OUT] = {"attn.c_proj", ROLE_RESIDUAL_MATRIX, c,     c,     .has_bias = true},
        [NORM_2]        = {"ln_2",        ROLE_NORM,            0,     c,     .has_bias = true},
        [MLP_UP]        = {"mlp.c_fc",    ROLE_MATRIX,          c,     4 * c, .has_bias = true},
        [MLP_DOWN]      = {"mlp.c_proj",  ROLE_RESIDUAL_MATRIX, 4 * c, c,     .has_bias = true},
    };
    // clang-format on
    const ModuleSpec ln_f = {"ln_f", ROLE_NORM, 0, c, .has_bias = true};

    model->token_table = model_add_module(model, wte);
    model->position_table = model_add_module(model, wpe);
    model_add_layers(model, "h", layer, LENGTH(layer));
    model->final_norm = model_add_module(model, ln_f);
    model->cache_width = layer[QKV].outputs; // one matmul makes q, k and v, so they stay together
}

// ---- Activations

// What a layer keeps beside its input and its cache, in the order in which they are made.
typedef struct {
    Normed norm_1;
    Attended attended;
    Array middle; // [N, C] the stream, with the attention added
    Normed norm_2;
    Array gelu_in; // [N, 4C]; only in training
    Array hidden;  // [N, 4C]
} Gpt2Activations;

typedef struct {
    Array attended; // [N, C]
    Array wide;     // [N, 4C] of gelu_in, and then [N, 3C] of qkv
} Gpt2Gradients;

static void take_activations(void *activations, const TokenArena *arena) {
    Gpt2Activations *x = activations;
    int64_t c = arena->shape.width;
    x->norm_1 = token_arena_take_normed(arena);
    x->attended = token_arena_take_attended(arena, c);
    x->middle = token_arena_take(arena, c);
    x->norm_2 = token_arena_take_normed(arena);
    if (arena->mode == MODE_TRAIN) x->gelu_in = token_arena_take(arena, 4 * c);
    x->hidden = token_arena_take(arena, 4 * c);
}

static void take_gradients(void *gradients, const TokenArena *arena) {
    Gpt2Gradients *d = gradients;
    d->attended = token_arena_take(arena, arena->shape.width);
    d->wide = token_arena_take(arena, 4 * arena->shape.width);
}

// The parts of [N, 3, H, D].
static Qkv split_qkv(const Pass *pass, Array fused) {
    const ModelShape *shape = &pass->model->shape;
    return qkv_of_fused(fused, shape->heads, shape->heads, shape_head_size(shape));
}

// ---- A layer

// All but the last line of the forward pass: everything that the backward pass reads.
static void layer_activations(const Pass *pass, int64_t number) {
    const Module *w = model_layer(pass->model, number);
    const LayerActivations *layer = &pass->activations->layers[number];
    const Gpt2Activations *x = layer->own;
    Qkv qkv = split_qkv(pass, layer->cache);

    norm_forward(pass, x->norm_1, layer->in, w[NORM_1]);
    linear_forward(pass, attention_after_cache(pass, qkv.q), x->norm_1.out, w[QKV]);
    attention_forward(pass, x->attended, qkv, w[QKV]);
    linear_residual_forward(pass, x->middle, layer->in, x->attended.out, w[ATTENTION_OUT]);

    norm_forward(pass, x->norm_2, x->middle, w[NORM_2]);
    linear_gelu_forward(pass, x->hidden, x->gelu_in, x->norm_2.out, w[MLP_UP]);
}

static void layer_forward(const Pass *pass, int64_t number) {
    const Module *w = model_layer(pass->model, number);
    const LayerActivations *layers = pass->activations->layers;
    const Gpt2Activations *x = layers[number].own;

    layer_activations(pass, number);
    linear_residual_forward(pass, layers[number + 1].in, x->middle, x->hidden, w[MLP_DOWN]);
}

// The same steps in reverse. The stream goes around each norm as well as through it, so a norm's
// gradient is added to the stream's.
static void layer_backward(const Pass *pass, int64_t number) {
    const Module *w = model_layer(pass->model, number);
    const LayerActivations *layer = &pass->activations->layers[number];
    const Gpt2Activations *x = layer->own;
    const Gpt2Gradients *d = pass->activations->d.own;
    Array d_stream = pass->activations->d.stream, d_normed = pass->activations->d.normed;
    Qkv qkv = split_qkv(pass, layer->cache), d_qkv = split_qkv(pass, d->wide);

    Array d_mlp = residual_backward(pass, d_stream, w[MLP_DOWN]);
    gelu_linear_backward(pass, d->wide, d_mlp, x->gelu_in, x->hidden, w[MLP_DOWN]);
    linear_backward(pass, d_normed, OVERWRITE, d->wide, x->norm_2.out, w[MLP_UP]);
    norm_backward(pass, d_stream, ADD_TO, d_normed, x->norm_2, x->middle, w[NORM_2]);

    Array d_attention = residual_backward(pass, d_stream, w[ATTENTION_OUT]);
    linear_backward(pass, d->attended, OVERWRITE, d_attention, x->attended.out, w[ATTENTION_OUT]);
    attention_backward(pass, d_qkv, d->attended, x->attended, qkv, w[QKV]);
    linear_backward(pass, d_normed, OVERWRITE, d->wide, x->norm_1.out, w[QKV]);
    norm_backward(pass, d_stream, ADD_TO, d_normed, x->norm_1, layer->in, w[NORM_1]);
}

// ---- Sizes, and the names that files use

// clang-format off
static const NamedShape shapes[] = {
    //               layers heads width context vocab
    {"tiny",        {4,     4,    128,  64,     0,     .family = &gpt2_family}},
    {"gpt2",        {12,    12,   768,  1024,   50257, .family = &gpt2_family}},
    {"gpt2-medium", {24,    16,   1024, 1024,   50257, .family = &gpt2_family}},
    {"gpt2-large",  {36,    20,   1280, 1024,   50257, .family = &gpt2_family}},
    {"gpt2-xl",     {48,    25,   1600, 1024,   50257, .family = &gpt2_family}},
};
// clang-format on

// transformers' GPT2Config. Its other keys change no result: reorder_and_upcast_attn only asks for
// attention in fp32. It ignores n_ctx, which the converter to GGUF needs.
static const ConfigKey config_keys[] = {
    {"n_layer", CONFIG_SIZE, .field = offsetof(ModelShape, layers)},
    {"n_head", CONFIG_SIZE, .field = offsetof(ModelShape, heads)},
    {"n_embd", CONFIG_SIZE, .field = offsetof(ModelShape, width)},
    {"n_positions", CONFIG_SIZE, .field = offsetof(ModelShape, context)},
    {"n_ctx", CONFIG_SIZE_COPY, .field = offsetof(ModelShape, context)},
    {"vocab_size", CONFIG_SIZE, .field = offsetof(ModelShape, vocab)},
    {"num_hidden_layers", CONFIG_SIZE_ALIAS, .field = offsetof(ModelShape, layers)},
    {"num_attention_heads", CONFIG_SIZE_ALIAS, .field = offsetof(ModelShape, heads)},
    {"hidden_size", CONFIG_SIZE_ALIAS, .field = offsetof(ModelShape, width)},
    {"max_position_embeddings", CONFIG_SIZE_ALIAS, .field = offsetof(ModelShape, context)},
    {"n_inner", CONFIG_WIDTH_MULTIPLE, .number = 4, .wanted = "null or four times \"n_embd\""},
    {"activation_function", CONFIG_TEXT,
     .texts = {"gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"},
     .wanted = "\"gelu_new\" or another name of the tanh GELU, the only activation computed here"},
    {"layer_norm_epsilon", CONFIG_NUMBER, .number = LAYER_NORM_EPSILON,
     .wanted = "1e-05, the only value computed here"},
    {"tie_word_embeddings", CONFIG_SWITCH, .is_on = true},
    {"scale_attn_weights", CONFIG_SWITCH, .is_on = true},
    {"scale_attn_by_inverse_layer_idx", CONFIG_SWITCH, .is_on = false},
    {"add_cross_attention", CONFIG_SWITCH, .is_on = false},
    {"embd_pdrop", .kind = CONFIG_DROPOUT},
    {"attn_pdrop", .kind = CONFIG_DROPOUT},
    {"resid_pdrop", .kind = CONFIG_DROPOUT},
};

static const char *const top_modules[] = {"wte", "wpe", "h", "ln_f", NULL};

// Older files also hold each layer's causal mask.
static bool is_buffer(const char *name) {
    if (strncmp(name, "h.", 2) != 0) return false;
    const char *part = name + 2 + strspn(name + 2, "0123456789");
    return strcmp(part, ".attn.bias") == 0 || strcmp(part, ".attn.masked_bias") == 0;
}

const Family gpt2_family = {
    .name = "GPT-2",
    .shapes = shapes,
    .shape_count = LENGTH(shapes),
    .add_modules = add_modules,
    .norm_kind = NORM_LAYER,
    .activations_bytes = sizeof(Gpt2Activations),
    .gradients_bytes = sizeof(Gpt2Gradients),
    .take_activations = take_activations,
    .take_gradients = take_gradients,
    .layer_forward = layer_forward,
    .layer_recompute = layer_activations,
    .layer_backward = layer_backward,
    .model_type = "gpt2",
    .class_name = "GPT2LMHeadModel",
    .default_shape = &shapes[1].shape,
    .config_keys = config_keys,
    .config_key_count = LENGTH(config_keys),
    .name_prefix = "transformer.",
    .top_modules = top_modules,
    .is_buffer = is_buffer,
    .token_table_name = "wte.weight",
    .pattern_examples = "'wte.weight', 'h.0.*' or '*.mlp.c_fc.weight'",
};

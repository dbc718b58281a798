// Llama (Touvron et al., "LLaMA: Open and Efficient Foundation Language Models", 2023), which
// SmolLM, Mistral and Qwen follow. It is GPT-2's residual stream (model/gpt2.c) with four changes:
// RMSNorm for layer norm, rotary positions for a position table, a gated MLP, and fewer heads of
// keys and values than of queries.
//
//   x       = embed_tokens[token]
//   h       = rms_norm(x)                                          L times, each
//   x      += o_proj(attention(rotate(q_proj(h)), rotate(k_proj(h)), v_proj(h)))
//   h       = rms_norm(x)
//   x      += down_proj(silu(gate_proj(h)) * up_proj(h))           with its own weights
//   logits  = lm_head(rms_norm(x))
//
// Qwen2 has biases on q, k and v. Qwen3 norms each head of q and k before it is rotated. Shapes are
// in the letters of core/operations.h.
#include "model/llama.h"

#include "model/modules.h"

// ---- Tensors

enum { NORM_1, Q, Q_NORM, K, K_NORM, V, ATTENTION_OUT, NORM_2, MLP_GATE, MLP_UP, MLP_DOWN };

static ModuleSpec norm(const char *name, int64_t width) {
    return (ModuleSpec){name, ROLE_NORM, .outputs = width};
}

static ModuleSpec linear(const char *name, TensorRole role, int64_t inputs, int64_t outputs,
                         bool has_bias) {
    return (ModuleSpec){name, role, inputs, outputs, has_bias, .is_transposed = true};
}

static void add_modules(Model *model) {
    const ModelShape *s = &model->shape;
    int64_t c = s->width, f = s->mlp_width, d = shape_head_size(s);
    int64_t hd = s->heads * d, kd = shape_key_heads(s) * d;
    const ModuleSpec table = {"model.embed_tokens", ROLE_TABLE, s->vocab, c, .has_bias = false};
    // clang-format off
    const ModuleSpec layer[] = {
        [NORM_1]        = norm("input_layernorm", c),
        [Q]             = linear("self_attn.q_proj", ROLE_MATRIX, c, hd, s->has_qkv_bias),
        [Q_NORM]        = norm(s->has_qk_norm ? "self_attn.q_norm" : NULL, d),
        [K]             = linear("self_attn.k_proj", ROLE_MATRIX, c, kd, s->has_qkv_bias),
        [K_NORM]        = norm(s->has_qk_norm ? "self_attn.k_norm" : NULL, d),
        [V]             = linear("self_attn.v_proj", ROLE_MATRIX, c, kd, s->has_qkv_bias),
        [ATTENTION_OUT] = linear("self_attn.o_proj", ROLE_RESIDUAL_MATRIX, hd, c,
                                 s->has_attention_out_bias),
        [NORM_2]        = norm("post_attention_layernorm", c),
        [MLP_GATE]      = linear("mlp.gate_proj", ROLE_MATRIX, c, f, s->has_mlp_bias),
        [MLP_UP]        = linear("mlp.up_proj", ROLE_MATRIX, c, f, s->has_mlp_bias),
        [MLP_DOWN]      = linear("mlp.down_proj", ROLE_RESIDUAL_MATRIX, f, c, s->has_mlp_bias),
    };
    // clang-format on

    model->token_table = model_add_module(model, table);
    model_add_layers(model, "model.layers", layer, LENGTH(layer));
    model->final_norm = model_add_module(model, norm("model.norm", c));
    if (s->is_untied)
        model->head = model_add_module(model, linear("lm_head", ROLE_MATRIX, c, s->vocab, false));
    model->cache_width = 2 * kd;
}

// ---- Activations

// What the norm on the heads of q, or of k, keeps. Without that norm it is empty.
typedef struct {
    Array in;    // [N, heads, D]
    float *rstd; // [N, heads]
} HeadNorm;

// What a layer keeps beside its input and its cache, in the order in which they are made.
typedef struct {
    Normed norm_1;
    HeadNorm q_norm, k_norm;
    Array q; // [N, H, D]
    Attended attended;
    Array middle; // [N, C] the stream, with the attention added
    Normed norm_2;
    Array gate, up, hidden; // [N, F]; outside training, `hidden` replaces `gate`
} LlamaActivations;

typedef struct {
    Array gate, up; // [N, F]; `gate` holds the gradient of `hidden` until SwiGLU replaces it
    Array heads;    // [N, H, D] of attention's output, and then of a head norm's input
    Array q;        // [N, H, D]
    Array cache;    // of k and v
} LlamaGradients;

static HeadNorm take_head_norm(const TokenArena *arena, int64_t heads) {
    if (!arena->shape.has_qk_norm) return (HeadNorm){0};
    HeadNorm kept = {.in = token_arena_take(arena, heads * shape_head_size(&arena->shape))};
    kept.rstd = token_arena_take_floats(arena, heads);
    return kept;
}

static void take_activations(void *activations, const TokenArena *arena) {
    LlamaActivations *x = activations;
    const ModelShape *s = &arena->shape;
    x->norm_1 = token_arena_take_normed(arena);
    x->q_norm = take_head_norm(arena, s->heads);
    x->k_norm = take_head_norm(arena, shape_key_heads(s));
    x->q = token_arena_take(arena, s->heads * shape_head_size(s));
    x->attended = token_arena_take_attended(arena, s->heads * shape_head_size(s));
    x->middle = token_arena_take(arena, s->width);
    x->norm_2 = token_arena_take_normed(arena);
    x->gate = token_arena_take(arena, s->mlp_width);
    x->up = token_arena_take(arena, s->mlp_width);
    x->hidden = arena->mode == MODE_TRAIN ? token_arena_take(arena, s->mlp_width) : x->gate;
}

static void take_gradients(void *gradients, const TokenArena *arena) {
    LlamaGradients *d = gradients;
    const ModelShape *s = &arena->shape;
    d->gate = token_arena_take(arena, s->mlp_width);
    d->up = token_arena_take(arena, s->mlp_width);
    d->heads = token_arena_take(arena, s->heads * shape_head_size(s));
    d->q = token_arena_take(arena, s->heads * shape_head_size(s));
    d->cache = token_arena_take(arena, 2 * shape_key_heads(s) * shape_head_size(s));
}

// A cache is [2, tokens, K, D]: room for the keys of the longest rows, and then for their values.
static Qkv qkv_of(const Pass *pass, Array q, Array cache) {
    const ModelShape *s = &pass->model->shape;
    int64_t hd = s->heads * shape_head_size(s), kd = shape_key_heads(s) * shape_head_size(s);
    int64_t tokens = pass->rows * pass->activations->seq_len;
    return (Qkv){{q, hd}, {cache, kd}, {array_from(cache, tokens * kd), kd}};
}

// ---- q or k [N, heads, D] = rotate(head_norm(projection(in))), where the norm may be left out

static void heads_forward(const Pass *pass, View view, HeadNorm kept, Array in, Module projection,
                          Module head_norm) {
    int64_t heads = projection.outputs / shape_head_size(&pass->model->shape);
    Array out = attention_after_cache(pass, view);
    linear_forward(pass, module_exists(head_norm) ? kept.in : out, in, projection);
    if (module_exists(head_norm))
        head_norm_forward(pass, (Normed){out, .rstd = kept.rstd}, kept.in, heads, head_norm);
    rotary_forward(pass, out, heads);
}

// It adds to d_in, and overwrites d_out.
static void heads_backward(const Pass *pass, Array d_in, Array d_out, HeadNorm kept, Array in,
                           Module projection, Module head_norm) {
    int64_t heads = projection.outputs / shape_head_size(&pass->model->shape);
    const LlamaGradients *d = pass->activations->d.own;
    Array d_projected = module_exists(head_norm) ? d->heads : d_out;
    rotary_backward(pass, d_out, heads);
    if (module_exists(head_norm))
        head_norm_backward(pass, d_projected, d_out, (Normed){.rstd = kept.rstd}, kept.in, heads,
                           head_norm);
    linear_backward(pass, d_in, ADD_TO, d_projected, in, projection);
}

// ---- A layer

// All but the last line of the forward pass: everything that the backward pass reads.
static void layer_activations(const Pass *pass, int64_t number) {
    const Module *w = model_layer(pass->model, number);
    const LayerActivations *layer = &pass->activations->layers[number];
    const LlamaActivations *x = layer->own;
    Qkv qkv = qkv_of(pass, x->q, layer->cache);

    norm_forward(pass, x->norm_1, layer->in, w[NORM_1]);
    heads_forward(pass, qkv.q, x->q_norm, x->norm_1.out, w[Q], w[Q_NORM]);
    heads_forward(pass, qkv.k, x->k_norm, x->norm_1.out, w[K], w[K_NORM]);
    linear_forward(pass, attention_after_cache(pass, qkv.v), x->norm_1.out, w[V]);
    attention_forward(pass, x->attended, qkv, w[Q]);
    linear_residual_forward(pass, x->middle, layer->in, x->attended.out, w[ATTENTION_OUT]);

    norm_forward(pass, x->norm_2, x->middle, w[NORM_2]);
    linear_forward(pass, x->gate, x->norm_2.out, w[MLP_GATE]);
    linear_forward(pass, x->up, x->norm_2.out, w[MLP_UP]);
    swiglu_forward(pass, x->hidden, x->gate, x->up);
}

static void layer_forward(const Pass *pass, int64_t number) {
    const Module *w = model_layer(pass->model, number);
    const LayerActivations *layers = pass->activations->layers;
    const LlamaActivations *x = layers[number].own;

    layer_activations(pass, number);
    linear_residual_forward(pass, layers[number + 1].in, x->middle, x->hidden, w[MLP_DOWN]);
}

// The same steps in reverse. Several projections read each norm's output, so their gradients add up
// in d_normed.
static void layer_backward(const Pass *pass, int64_t number) {
    const Module *w = model_layer(pass->model, number);
    const LayerActivations *layer = &pass->activations->layers[number];
    const LlamaActivations *x = layer->own;
    const LlamaGradients *d = pass->activations->d.own;
    Array d_stream = pass->activations->d.stream, d_normed = pass->activations->d.normed;
    Qkv qkv = qkv_of(pass, x->q, layer->cache), d_qkv = qkv_of(pass, d->q, d->cache);

    Array d_mlp = residual_backward(pass, d_stream, w[MLP_DOWN]);
    linear_backward(pass, d->gate, OVERWRITE, d_mlp, x->hidden, w[MLP_DOWN]);
    swiglu_backward(pass, d->gate, d->up, d->gate, x->gate, x->up);
    linear_backward(pass, d_normed, OVERWRITE, d->up, x->norm_2.out, w[MLP_UP]);
    linear_backward(pass, d_normed, ADD_TO, d->gate, x->norm_2.out, w[MLP_GATE]);
    norm_backward(pass, d_stream, ADD_TO, d_normed, x->norm_2, x->middle, w[NORM_2]);

    Array d_attention = residual_backward(pass, d_stream, w[ATTENTION_OUT]);
    linear_backward(pass, d->heads, OVERWRITE, d_attention, x->attended.out, w[ATTENTION_OUT]);
    attention_backward(pass, d_qkv, d->heads, x->attended, qkv, w[Q]);
    linear_backward(pass, d_normed, OVERWRITE, d_qkv.v.array, x->norm_1.out, w[V]);
    heads_backward(pass, d_normed, d_qkv.k.array, x->k_norm, x->norm_1.out, w[K], w[K_NORM]);
    heads_backward(pass, d_normed, d_qkv.q.array, x->q_norm, x->norm_1.out, w[Q], w[Q_NORM]);
    norm_backward(pass, d_stream, ADD_TO, d_normed, x->norm_1, layer->in, w[NORM_1]);
}

// ---- Sizes, and the names that files use

// clang-format off
static const NamedShape shapes[] = {
    //                layers heads width context vocab
    {"llama-tiny",   {4,     4,    128,  64,     0,      &llama_family,
                      .key_heads = 2, .mlp_width = 384, .norm_epsilon = 1e-5F, .rotary.theta = 1e4}},
    {"smollm2-135m", {30,    9,    576,  8192,   49152,  &llama_family,
                      .key_heads = 3, .mlp_width = 1536, .norm_epsilon = 1e-5F, .rotary.theta = 1e5}},
    {"qwen3-0.6b",   {28,    16,   1024, 40960,  151936, &qwen3_family,
                      .key_heads = 8, .mlp_width = 3072, .norm_epsilon = 1e-6F, .rotary.theta = 1e6,
                      .head_size = 128, .has_qk_norm = true}},
    {"llama3.2-1b",  {16,    32,   2048, 131072, 128256, &llama_family,
                      .key_heads = 8, .mlp_width = 8192, .norm_epsilon = 1e-5F,
                      .rotary = {5e5, ROTARY_LLAMA3, .factor = 32, .few_turns = 1, .many_turns = 4,
                                 .original_context = 8192}}},
    {"llama3-8b",    {32,    32,   4096, 8192,   128256, &llama_family,
                      .key_heads = 8, .mlp_width = 14336, .norm_epsilon = 1e-5F, .rotary.theta = 5e5,
                      .is_untied = true}},
};

// What transformers' config classes take for a key that is absent.
#define DEFAULTS(...) &(const ModelShape){.layers = 32, .heads = 32, .width = 4096,                \
    .norm_epsilon = 1e-6F, .rotary.theta = 1e4, .is_untied = true, __VA_ARGS__}
#define QWEN_DEFAULTS(...) DEFAULTS(.context = 32768, .vocab = 151936, .key_heads = 32,            \
    .mlp_width = 22016, __VA_ARGS__)
// clang-format on

#define FIELD(member) .field = offsetof(ModelShape, member)

// The other keys of transformers' config classes change no result.
static const ConfigKey config_keys[] = {
    {"num_hidden_layers", CONFIG_SIZE, FIELD(layers)},
    {"num_attention_heads", CONFIG_SIZE, FIELD(heads)},
    {"num_key_value_heads", CONFIG_DERIVED_SIZE, FIELD(key_heads)},
    {"head_dim", CONFIG_DERIVED_SIZE, FIELD(head_size)},
    {"hidden_size", CONFIG_SIZE, FIELD(width)},
    {"intermediate_size", CONFIG_SIZE, FIELD(mlp_width)},
    {"max_position_embeddings", CONFIG_SIZE, FIELD(context)},
    {"vocab_size", CONFIG_SIZE, FIELD(vocab)},
    {"pad_token_id", .kind = CONFIG_PADDING},
    {"rms_norm_eps", .kind = CONFIG_EPSILON},
    {"rope_theta", .kind = CONFIG_ROTARY},
    {"tie_word_embeddings", CONFIG_OPTION, FIELD(is_untied), .is_on = false},
    {"attention_bias", CONFIG_OPTION, FIELD(has_qkv_bias), .is_on = true,
     .only_for = {&llama_family, &qwen3_family}},
    {"attention_bias", CONFIG_OPTION_ALIAS, FIELD(has_attention_out_bias), .is_on = true,
     .only_for = {&llama_family, &qwen3_family}},
    {"mlp_bias", CONFIG_OPTION, FIELD(has_mlp_bias), .is_on = true, .only_for = {&llama_family}},
    {"sliding_window", CONFIG_WINDOW, .only_for = {&mistral_family}},
    {"sliding_window", CONFIG_SWITCHED_WINDOW, .only_for = {&qwen2_family, &qwen3_family}},
    {"hidden_act", CONFIG_TEXT, .texts = {"silu", "swish"},
     .wanted = "\"silu\", the only gate computed here"},
    {"rope_interleaved", CONFIG_RARE_SWITCH, .is_on = false},
    {"attention_dropout", .kind = CONFIG_DROPOUT},
};

static const char *const top_modules[] = {"embed_tokens", "layers", "norm", NULL};

// Older files also hold the rotary frequencies, and their cosines and sines.
static bool is_buffer(const char *name) {
    return strstr(name, ".rotary_emb.") != NULL;
}

#define LLAMA_STYLE                                                                                \
    .add_modules = add_modules, .norm_kind = NORM_RMS,                                             \
    .activations_bytes = sizeof(LlamaActivations), .gradients_bytes = sizeof(LlamaGradients),      \
    .take_activations = take_activations, .take_gradients = take_gradients,                        \
    .layer_forward = layer_forward, .layer_recompute = layer_activations,                          \
    .layer_backward = layer_backward, .config_keys = config_keys,                                  \
    .config_key_count = LENGTH(config_keys), .name_prefix = "model.", .keeps_prefix = true,        \
    .top_modules = top_modules, .is_buffer = is_buffer,                                            \
    .token_table_name = "model.embed_tokens.weight",                                               \
    .pattern_examples = "'model.embed_tokens.weight', 'model.layers.0.*' or '*.mlp.*'"

const Family llama_family = {
    .name = "Llama",
    .shapes = shapes,
    .shape_count = LENGTH(shapes),
    .model_type = "llama",
    .class_name = "LlamaForCausalLM",
    .default_shape = DEFAULTS(.context = 2048, .vocab = 32000, .mlp_width = 11008),
    LLAMA_STYLE,
};

const Family mistral_family = {
    .name = "Mistral",
    .model_type = "mistral",
    .class_name = "MistralForCausalLM",
    .default_shape =
        DEFAULTS(.context = 131072, .vocab = 32000, .key_heads = 8, .mlp_width = 14336),
    LLAMA_STYLE,
};

const Family qwen2_family = {
    .name = "Qwen2",
    .model_type = "qwen2",
    .class_name = "Qwen2ForCausalLM",
    .default_shape = QWEN_DEFAULTS(.has_qkv_bias = true),
    LLAMA_STYLE,
};

const Family qwen3_family = {
    .name = "Qwen3",
    .model_type = "qwen3",
    .class_name = "Qwen3ForCausalLM",
    .default_shape = QWEN_DEFAULTS(.head_size = 128, .has_qk_norm = true),
    LLAMA_STYLE,
};

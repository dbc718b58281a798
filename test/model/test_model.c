// The whole model on every back end, against double-precision ones and their finite differences.
#include "model/gpt2.h"
#include "model/init.h"
#include "model/llama.h"
#include "model/sampler.h"
#include "test/reference/gpt2.h"
#include "test/reference/llama.h"
#include "test/support/device.h"

#define SIZES .layers = 2, .width = 18, .context = 11, .vocab = 37
#define LLAMA_SIZES SIZES, .mlp_width = 23, .norm_epsilon = 1e-2F, .rotary.theta = 20

// GPT-2, the plainest Llama, and one with every switch on.
static const ModelShape SHAPES[] = {
    {SIZES, .heads = 3, .family = &gpt2_family},
    {LLAMA_SIZES, .heads = 3, .family = &llama_family},
    {LLAMA_SIZES, .heads = 4, .key_heads = 2, .head_size = 6, .has_qkv_bias = true,
     .has_attention_out_bias = true, .has_mlp_bias = true, .has_qk_norm = true, .is_untied = true,
     .family = &qwen3_family},
};
static ModelShape shape; // the one under test
enum { ROWS = 4, SEQ_LEN = 9, TOKENS = ROWS * SEQ_LEN, TENSORS = 39, LOGIT_TOKENS = 7 };

static void for_each_shape_and_device(void (*check)(const Backend *backend)) {
    for (int i = 0; i < LENGTH(SHAPES); i++) {
        shape = SHAPES[i];
        device_for_each(check);
    }
}

// A model with random weights and text, and the same weights in double precision.
typedef struct {
    const Backend *backend;
    Model model;
    Activations activations;
    Arena arena;
    Array gradients[TENSORS];
    int times_finished[TENSORS], times_ended[TENSORS];
    bool is_begun[TENSORS];
    double *weights[TENSORS];
    int32_t text[ROWS][SEQ_LEN + 1], targets[ROWS][SEQ_LEN];
} Fixture;

static void lay_out(Fixture *f) {
    DeviceTraits traits = f->backend->traits;
    traits.logit_bytes = (int64_t)LOGIT_TOKENS * 64 * 4; // several chunks, the last one short
    model_layout(&f->model, &f->arena);
    activations_layout(&f->activations, &f->arena, &f->model, traits);
    for (int i = 0; i < f->model.tensor_count; i++)
        f->gradients[i] = arena_take_array(&f->arena, SPACE_DEVICE, USE_GRADIENTS, FORMAT_FP32,
                                           tensor_size(&f->model.tensors[i]));
}

static void upload_weights(const Fixture *f, int tensor) {
    int64_t size = tensor_size(&f->model.tensors[tensor]);
    float *values = test_allocate(size, sizeof(float));
    for (int64_t i = 0; i < size; i++) values[i] = (float)f->weights[tensor][i];
    f->backend->copy_now(f->model.tensors[tensor].weights.data, values, size * 4);
}

static double signed_uniform(int sequence, int64_t index) {
    RandomKey key = {.seed = 5, .tensor = (uint32_t)sequence};
    return random_for_element(key, index) / 32768.0 - 1;
}

static Fixture *fixture_open(const Backend *backend, Mode mode, int64_t rows, int64_t seq_len) {
    Fixture *f = test_allocate(1, sizeof *f);
    f->backend = backend;
    f->model = model_create(shape, FORMAT_FP32);
    CHECK(f->model.tensor_count <= TENSORS);
    f->activations = activations_create(&f->model, mode, rows, seq_len, ROWS / rows);
    Error error;
    lay_out(f);
    CHECK(arena_commit(&f->arena, backend, &error));
    lay_out(f);
    for (int t = 0; t < f->model.tensor_count; t++) {
        const Tensor *tensor = &f->model.tensors[t];
        bool is_gain = tensor->role == ROLE_NORM;
        f->weights[t] = test_allocate(tensor_size(tensor), sizeof(double));
        for (int64_t i = 0; i < tensor_size(tensor); i++)
            f->weights[t][i] = is_gain + signed_uniform(t, i) / 4;
        upload_weights(f, t);
    }
    for (int row = 0; row < ROWS; row++)
        for (int t = 0; t <= SEQ_LEN; t++)
            f->text[row][t] = (int32_t)(fabs(signed_uniform(100 + row, t)) * 36.5);
    for (int row = 0; row < ROWS; row++)
        memcpy(f->targets[row], f->text[row] + 1, sizeof f->targets[row]);
    return f;
}

static void fixture_close(Fixture *f) {
    f->backend->synchronize();
    arena_release(&f->arena);
    activations_destroy(&f->activations);
    model_destroy(&f->model);
}

static void begin_group(void *context, int first, int count, bool adds) {
    Fixture *f = context;
    for (int i = first; i < first + count; i++) {
        CHECK(!f->is_begun[i] && f->model.tensors[i].group == f->model.tensors[first].group);
        CHECK_EQUAL(adds, f->times_ended[i] > 0);
        f->is_begun[i] = true;
    }
}

static void end_group(void *context, int first, int count) {
    Fixture *f = context;
    for (int i = first; i < first + count; i++) {
        f->is_begun[i] = false;
        f->times_ended[i]++;
    }
}

static Array gradient_buffer(void *context, int tensor) {
    Fixture *f = context;
    CHECK(f->is_begun[tensor]);
    CHECK_THAT(f->times_finished[tensor] == 0, "tensor %d is written after it was final", tensor);
    return f->model.tensors[tensor].frozen ? (Array){0} : f->gradients[tensor];
}

static void gradients_finished(void *context, int first, int count) {
    Fixture *f = context;
    for (int i = first; i < first + count; i++) f->times_finished[i]++;
}

// The summed loss of all the text. It trains if the activations allow it.
static double run_passes(Fixture *f, float dropout) {
    Training training = {.seed = 3,
                         .step = 2,
                         .passes = f->activations.passes,
                         .dropout = dropout,
                         .gradient_scale = 1,
                         .sink = {begin_group, gradient_buffer, gradients_finished, end_group, f}};
    Pass pass = {.model = &f->model,
                 .backend = f->backend,
                 .activations = &f->activations,
                 .rows = f->activations.rows,
                 .seq_len = SEQ_LEN,
                 .training = f->activations.mode == MODE_TRAIN ? &training : NULL};
    memset(f->times_ended, 0, sizeof f->times_ended);
    memset(f->times_finished, 0, sizeof f->times_finished);
    for (int i = 0; i < TOKENS; i++) {
        f->activations.host_rows.inputs[i] = f->text[i / SEQ_LEN][i % SEQ_LEN];
        f->activations.host_rows.targets[i] = f->targets[i / SEQ_LEN][i % SEQ_LEN];
    }
    rows_number_positions(f->activations.host_rows, 0);
    for (; pass.number < training.passes; pass.number++) {
        pass_forward(&pass);
        pass_loss(&pass);
        if (pass.training) pass_backward(&pass);
    }
    f->backend->synchronize();
    for (int t = 0; t < f->model.tensor_count; t++)
        CHECK_EQUAL(f->times_finished[t], pass.training != NULL);
    double loss = 0;
    for (int i = 0; i < TOKENS; i++) loss += (double)f->activations.host_losses[i];
    return loss;
}

static double reference_row(double *logits, const Fixture *f, const int32_t *inputs,
                            const int32_t *targets, int64_t seq_len) {
    if (shape.family == &gpt2_family)
        return reference_gpt2_loss(logits, shape, f->weights, inputs, targets, seq_len);
    return reference_llama_loss(logits, shape, f->weights, inputs, targets, seq_len);
}

static double reference_loss(const Fixture *f) {
    double *logits = test_allocate(shape.vocab, sizeof(double));
    double loss = 0;
    for (int row = 0; row < ROWS; row++)
        loss += reference_row(logits, f, f->text[row], f->targets[row], SEQ_LEN);
    return loss;
}

static const float *download_gradient(const Fixture *f, int tensor) {
    int64_t size = tensor_size(&f->model.tensors[tensor]);
    float *values = test_allocate(size, sizeof(float));
    f->backend->copy_now(values, f->gradients[tensor].data, size * 4);
    return values;
}

// Each tensor has one random direction, along which the loss's slope is checked.
static void move_weights(Fixture *f, int tensor, double distance) {
    for (int64_t i = 0; i < tensor_size(&f->model.tensors[tensor]); i++)
        f->weights[tensor][i] += distance * signed_uniform(200 + tensor, i);
}

static double claimed_slope(double *norm, const Fixture *f, int tensor) {
    const float *gradient = download_gradient(f, tensor);
    double slope = 0;
    *norm = 0;
    for (int64_t i = 0; i < tensor_size(&f->model.tensors[tensor]); i++) {
        slope += (double)gradient[i] * signed_uniform(200 + tensor, i);
        *norm = hypot(*norm, (double)gradient[i]);
    }
    return slope;
}

static double measured_slope(Fixture *f, int tensor, double step, double (*loss)(Fixture *, int)) {
    move_weights(f, tensor, step);
    double above = loss(f, tensor);
    move_weights(f, tensor, -2 * step);
    double below = loss(f, tensor);
    move_weights(f, tensor, step);
    upload_weights(f, tensor);
    return (above - below) / (2 * step);
}

static double loss_in_double(Fixture *f, int moved) {
    (void)moved;
    return reference_loss(f);
}

// Each tensor's gradient, against the finite differences of a loss in double precision.
static void check_slopes(Fixture *f, double (*loss)(Fixture *, int)) {
    for (int t = 0; t < f->model.tensor_count; t++) {
        test_note("%s, %s, %d rows a pass: %s", shape.family->name, f->backend->name,
                  (int)f->activations.rows, f->model.tensors[t].name);
        double norm;
        double slope = claimed_slope(&norm, f, t);
        CHECK(norm > 0.1);
        CHECK_NEAR(slope, measured_slope(f, t, 1e-5, loss), 1e-5 * norm);
    }
}

static void check_gradients(const Backend *backend) {
    for (int64_t rows = ROWS; rows >= 1; rows /= 4) {
        Fixture *f = fixture_open(backend, MODE_TRAIN, rows, SEQ_LEN);
        CHECK_NEAR(run_passes(f, 0) / TOKENS, reference_loss(f) / TOKENS, 2e-6);
        check_slopes(f, loss_in_double);
        fixture_close(f);
    }
}

QUICK_TEST(model_gradients_match_finite_differences) {
    for_each_shape_and_device(check_gradients);
}

// Row r has a prompt of 3 r tokens that are not scored, so the last pass scores nothing at all.
static void check_unscored_targets(const Backend *backend) {
    Fixture *f = fixture_open(backend, MODE_TRAIN, 1, SEQ_LEN);
    for (int row = 0; row < ROWS; row++)
        for (int t = 0; t < 3 * row; t++) f->targets[row][t] = NOT_SCORED;
    CHECK_NEAR(run_passes(f, 0) / TOKENS, reference_loss(f) / TOKENS, 2e-6);
    for (int i = 0; i < TOKENS; i++)
        CHECK_EQUAL(f->activations.host_losses[i] == 0,
                    f->activations.host_rows.targets[i] == NOT_SCORED);
    check_slopes(f, loss_in_double);
    fixture_close(f);
}

QUICK_TEST(model_leaves_unscored_targets_out_of_the_loss_and_gradients) {
    for_each_shape_and_device(check_unscored_targets);
}

// With an untied head, nothing else adds to the token table's gradient.
static void check_padding(const Backend *backend) {
    shape = SHAPES[2];
    Fixture *plain = fixture_open(backend, MODE_TRAIN, ROWS / 2, SEQ_LEN);
    shape.has_padding = true;
    shape.padding_token = plain->text[0][0];
    Fixture *padded = fixture_open(backend, MODE_TRAIN, ROWS / 2, SEQ_LEN);
    CHECK_NEAR(run_passes(padded, 0), run_passes(plain, 0), 0);
    const float *all = download_gradient(plain, 0), *rest = download_gradient(padded, 0);
    for (int64_t i = 0; i < shape.vocab * shape.width; i++)
        CHECK(i / shape.width == shape.padding_token ? rest[i] == 0 && all[i] != 0
                                                     : rest[i] == all[i]);
    fixture_close(plain);
    fixture_close(padded);
}

QUICK_TEST(model_gives_a_look_up_of_the_padding_token_no_gradient) {
    device_for_each(check_padding);
}

static double loss_with_dropout(Fixture *f, int moved) {
    upload_weights(f, moved);
    return run_passes(f, 0.25F);
}

// The reference has no dropout, so these differences are of our own fp32 loss, and are coarser.
static void check_dropout(const Backend *backend) {
    Fixture *whole = fixture_open(backend, MODE_TRAIN, ROWS, SEQ_LEN);
    Fixture *halves = fixture_open(backend, MODE_TRAIN, ROWS / 2, SEQ_LEN);
    double loss = run_passes(whole, 0.25F);
    run_passes(halves, 0);
    double change = 0; // token by token, since the changes cancel in the sum
    for (int i = 0; i < TOKENS; i++)
        change +=
            fabs((double)(whole->activations.host_losses[i] - halves->activations.host_losses[i]));
    CHECK(change / TOKENS > 0.1);
    CHECK_NEAR(run_passes(halves, 0.25F), loss, 1e-4);
    for (int t = 0; t < whole->model.tensor_count; t++) {
        test_note("%s: %s", backend->name, whole->model.tensors[t].name);
        double norm;
        double slope = claimed_slope(&norm, halves, t);
        CHECK_NEAR(slope, measured_slope(whole, t, 2e-3, loss_with_dropout), 5e-3 * norm);
    }
    fixture_close(whole);
    fixture_close(halves);
}

TEST(model_dropout_is_the_same_forward_backward_and_in_any_passes) {
    for (int i = 0; i < 2; i++) { // the last shape's switches have no bearing on dropout
        shape = SHAPES[i];
        device_for_each(check_dropout);
    }
}

static void check_frozen(const Backend *backend) {
    Fixture *free_model = fixture_open(backend, MODE_TRAIN, ROWS, SEQ_LEN);
    run_passes(free_model, 0);
    for (int pattern = 0; pattern < 3; pattern++) {
        Fixture *f = fixture_open(backend, MODE_TRAIN, ROWS, SEQ_LEN);
        for (int t = 0; t < f->model.tensor_count; t++)
            f->model.tensors[t].frozen = t % 3 == pattern;
        run_passes(f, 0);
        for (int t = 0; t < f->model.tensor_count; t++)
            CHECK(f->model.tensors[t].frozen ||
                  memcmp(download_gradient(f, t), download_gradient(free_model, t),
                         tensor_size(&f->model.tensors[t]) * 4) == 0);
        fixture_close(f);
    }
    fixture_close(free_model);
}

QUICK_TEST(model_freezing_leaves_the_other_gradients_alone) {
    for_each_shape_and_device(check_frozen);
}

static void check_evaluation(const Backend *backend) {
    Fixture *f = fixture_open(backend, MODE_EVALUATE, ROWS, SEQ_LEN);
    CHECK_NEAR(run_passes(f, 0) / TOKENS, reference_loss(f) / TOKENS, 2e-6);
    fixture_close(f);
}

QUICK_TEST(model_evaluates_in_shared_buffers) {
    for_each_shape_and_device(check_evaluation);
}

static void check_cache(const Backend *backend) {
    enum { PROMPT = 3, LENGTH = 16 };
    Fixture *f = fixture_open(backend, MODE_SAMPLE, 1, shape.context);
    int32_t text[LENGTH + 1] = {5, 30, 11};
    SamplerSettings settings = {.temperature = 2, .top_p = 1, .vocab = shape.vocab};
    Sampler sampler = sampler_create(&f->model, backend, &f->activations, settings, text, PROMPT);
    double *logits = test_allocate(shape.vocab, sizeof(double));
    for (int64_t length = PROMPT; length <= LENGTH; length++) {
        text[length] = sampler_next(&sampler);
        const int32_t *window = text + larger(0, length - shape.context);
        reference_row(logits, f, window, window + 1, text + length - window);
        for (int64_t v = 0; v < shape.vocab; v++)
            CHECK_NEAR(array_load(f->activations.host_logits, v), logits[v], 1e-5);
    }
    sampler_destroy(&sampler);
    fixture_close(f);
}

QUICK_TEST(model_kv_cache_gives_the_logits_of_the_last_tokens_that_fit) {
    for_each_shape_and_device(check_cache);
}

// The shares of evenly spaced draws that go to each of five tokens.
static void check_shares(SamplerSettings settings, const double wanted[5]) {
    static const float probabilities[5] = {0.1F, 0.4F, 0.05F, 0.25F, 0.2F};
    enum { DRAWS = 1000 };
    int counts[5] = {0};
    settings.vocab = 5;
    for (int draw = 0; draw < DRAWS; draw++) {
        Candidate candidates[5];
        for (int i = 0; i < 5; i++) candidates[i] = (Candidate){logf(probabilities[i]) + 90, i};
        counts[sampler_pick(candidates, &settings, (draw + 0.5) / DRAWS)]++;
    }
    for (int i = 0; i < 5; i++) CHECK_NEAR(counts[i], wanted[i] * DRAWS, wanted[i] > 0 ? 1 : 0);
}

QUICK_TEST(model_sampler_follows_temperature_top_k_and_top_p) {
    check_shares((SamplerSettings){.temperature = 0, .top_p = 1}, (double[]){0, 1, 0, 0, 0});
    check_shares((SamplerSettings){.temperature = 1, .top_p = 1, .top_k = 9},
                 (double[]){0.1, 0.4, 0.05, 0.25, 0.2});
    check_shares(
        (SamplerSettings){.temperature = 0.5, .top_p = 1},
        (double[]){0.01 / 0.275, 0.16 / 0.275, 0.0025 / 0.275, 0.0625 / 0.275, 0.04 / 0.275});
    check_shares((SamplerSettings){.temperature = 1, .top_p = 1, .top_k = 2},
                 (double[]){0, 0.4 / 0.65, 0, 0.25 / 0.65, 0});
    check_shares((SamplerSettings){.temperature = 1, .top_p = 0.7},
                 (double[]){0, 0.4 / 0.85, 0, 0.25 / 0.85, 0.2 / 0.85});
    check_shares((SamplerSettings){.temperature = 1, .top_p = 0.7, .top_k = 3},
                 (double[]){0, 0.4 / 0.65, 0, 0.25 / 0.65, 0});
    Candidate broken[2] = {{0, 0}, {NAN, 1}};
    CHECK_EQUAL(sampler_pick(broken, &(SamplerSettings){.vocab = 2, .top_p = 1}, 0.5), -1);
}

QUICK_TEST(model_has_gpt2s_parameter_counts) {
    Model small =
        model_create((ModelShape){12, 12, 768, 1024, 50257, .family = &gpt2_family}, FORMAT_FP32);
    Model largest =
        model_create((ModelShape){48, 25, 1600, 1024, 50257, .family = &gpt2_family}, FORMAT_FP32);
    CHECK_EQUAL(model_parameter_count(&small), 124439808);
    CHECK_EQUAL(model_parameter_count(&largest), 1557611200);
    CHECK(strcmp(small.tensors[model_layer(&small, 11)[4].weight].name, "h.11.mlp.c_fc.weight") ==
          0);
    model_destroy(&small);
    model_destroy(&largest);
}

QUICK_TEST(model_has_the_parameter_counts_of_the_llama_style_shapes) {
    const int64_t counts[] = {134515008, 596049920, 1235814400, 8030261248};
    for (int i = 0; i < LENGTH(counts); i++) {
        Model model = model_create(llama_family.shapes[i + 1].shape, FORMAT_FP32);
        CHECK_EQUAL(model_parameter_count(&model), counts[i]);
        model_destroy(&model);
    }
}

TEST(model_starts_as_gpt2_does) {
    Model model =
        model_create((ModelShape){2, 4, 128, 128, 256, .family = &gpt2_family}, FORMAT_FP32);
    TensorSource source = init_open(&model, 1);
    Error error;
    for (int t = 0; t < model.tensor_count; t++) {
        const Tensor *tensor = &model.tensors[t];
        test_note("%s", tensor->name);
        int64_t size = tensor_size(tensor);
        float *values = test_allocate(size, sizeof(float));
        float piece[6];
        CHECK(source_read_floats(values, &source, t, 0, size, &error));
        CHECK(source_read_floats(piece, &source, t, 3, 6, &error));
        for (int i = 0; i < 6; i++) CHECK(piece[i] == values[3 + i]);
        double moments[5] = {0};
        for (int64_t i = 0; i < size; i++)
            for (int k = 1; k < 5; k++) moments[k] += pow((double)values[i], k) / (double)size;
        if (tensor->rank == 1) {
            for (int k = 1; k < 3; k++) CHECK_NEAR(moments[k], !strstr(tensor->name, "bias"), 0);
            continue;
        }
        double deviation = strstr(tensor->name, "c_proj") ? 0.01 : 0.02;
        CHECK_NEAR(moments[1] / deviation, 0, 0.04);
        CHECK_NEAR(sqrt(moments[2]) / deviation, 1, 0.03);
        CHECK_NEAR(moments[4] / pow(moments[2], 2), 3, 0.2); // normal, not uniform
    }
    init_close(&source);
    model_destroy(&model);
}

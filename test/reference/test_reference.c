// The references themselves: each backward pass against finite differences of its forward pass.
// The loss is the outputs' dot product with a random d_out, so d_out is their gradient.
#include "test/reference/operations.h"
#include "test/support/test.h"

enum { MOST = 1024 }; // elements in any array here

typedef struct {
    double x[MOST], y[MOST], z[MOST]; // the operation's inputs
    double d_out[MOST];
    int outputs;
} Problem;

typedef void Forward(Bounded *out, const Problem *problem);

static Problem *problem_create(int outputs) {
    Problem *problem = test_allocate(1, sizeof(Problem));
    double *arrays[] = {problem->x, problem->y, problem->z, problem->d_out};
    for (int a = 0; a < LENGTH(arrays); a++)
        for (int i = 0; i < MOST; i++) arrays[a][i] = (double)test_random_between(-2, 2);
    problem->outputs = outputs;
    return problem;
}

static double loss_of(Forward *forward, const Problem *problem) {
    Bounded out[MOST];
    forward(out, problem);
    double loss = 0;
    for (int i = 0; i < problem->outputs; i++) loss += out[i].value * problem->d_out[i];
    return loss;
}

// A central difference is off by about step^2, plus 2^-53 / step for rounding.
static void check_gradient(const Bounded *gradient, double *input, int count, Forward *forward,
                           const Problem *problem) {
    const double step = 1e-5;
    for (int i = 0; i < count; i++) {
        double kept = input[i];
        input[i] = kept + step;
        double above = loss_of(forward, problem);
        input[i] = kept - step;
        double below = loss_of(forward, problem);
        input[i] = kept;
        test_note("element %d of %d", i, count);
        CHECK_NEAR(gradient[i].value, (above - below) / (2 * step), 1e-7);
    }
}

static const int32_t tokens[] = {3, 0, 3, 4, 3, 1};
static const int32_t positions[] = {0, 1, 2, 0, 0, 1};

static void embed_forward(Bounded *out, const Problem *p) {
    reference_embed(out, &(Embed){.rows = 2, .seq_len = 3, .width = 4}, tokens, positions, p->x,
                    p->y);
}

QUICK_TEST(reference_embed_gradient) {
    Problem *p = problem_create(2 * 3 * 4);
    Bounded d_tokens[5 * 4] = {{0}};
    Bounded d_positions[4 * 4] = {{0}};
    EmbedBackward shape = {.rows = 2, .seq_len = 3, .width = 4, .context = 4};
    reference_embed_backward(d_tokens, d_positions, &shape, tokens, positions, p->d_out);
    check_gradient(d_tokens, p->x, LENGTH(d_tokens), embed_forward, p);
    check_gradient(d_positions, p->y, LENGTH(d_positions), embed_forward, p);
}

enum { TOKENS = 3, WIDTH = 7, INNER = 5 };

static void norm_forward(Bounded *out, const Problem *p) {
    Bounded mean;
    Bounded rstd;
    for (int n = 0; n < TOKENS; n++)
        reference_layer_norm(out + n * WIDTH, &mean, &rstd, p->x + n * WIDTH, p->y, p->z, WIDTH);
}

QUICK_TEST(reference_layer_norm_gradient) {
    Problem *p = problem_create(TOKENS * WIDTH);
    Bounded d_in[TOKENS * WIDTH];
    Bounded d_weight[WIDTH] = {{0}};
    Bounded d_bias[WIDTH];
    for (int first = 0; first < TOKENS * WIDTH; first += WIDTH) {
        Bounded out[WIDTH];
        Bounded mean;
        Bounded rstd;
        reference_layer_norm(out, &mean, &rstd, p->x + first, p->y, p->z, WIDTH);
        reference_layer_norm_backward(d_in + first, d_weight, p->d_out + first, p->x + first,
                                      mean.value, rstd.value, p->y,
                                      &(LayerNormBackward){.tokens = TOKENS, .width = WIDTH});
    }
    reference_column_sums(d_bias, p->d_out, TOKENS, WIDTH);
    check_gradient(d_in, p->x, LENGTH(d_in), norm_forward, p);
    check_gradient(d_weight, p->y, WIDTH, norm_forward, p);
    check_gradient(d_bias, p->z, WIDTH, norm_forward, p);
}

static const RmsNorm rms_shape = {.rows = TOKENS, .width = WIDTH, .epsilon = 0.25F};

static void rms_norm_forward(Bounded *out, const Problem *p) {
    Bounded rstd;
    for (int first = 0; first < TOKENS * WIDTH; first += WIDTH)
        reference_rms_norm(out + first, &rstd, p->x + first, p->y, &rms_shape);
}

QUICK_TEST(reference_rms_norm_gradient) {
    Problem *p = problem_create(TOKENS * WIDTH);
    Bounded d_in[TOKENS * WIDTH];
    Bounded d_weight[WIDTH] = {{0}};
    for (int first = 0; first < TOKENS * WIDTH; first += WIDTH) {
        Bounded out[WIDTH];
        Bounded rstd;
        reference_rms_norm(out, &rstd, p->x + first, p->y, &rms_shape);
        reference_rms_norm_backward(d_in + first, d_weight, p->d_out + first, p->x + first,
                                    rstd.value, p->y,
                                    &(RmsNormBackward){.rows = TOKENS, .width = WIDTH});
    }
    check_gradient(d_in, p->x, LENGTH(d_in), rms_norm_forward, p);
    check_gradient(d_weight, p->y, WIDTH, rms_norm_forward, p);
}

static const Rotate rotate_shape = {.tokens = TOKENS, .heads = 2, .head_size = 6};

// The backward pass is the transpose whatever the table holds, so y serves as one.
static void rotate_forward(Bounded *out, const Problem *p) {
    reference_rotate(out, &rotate_shape, p->x, p->y);
}

QUICK_TEST(reference_rotate_gradient) {
    Bounded d_x[TOKENS * 2 * 6];
    Problem *p = problem_create(LENGTH(d_x));
    Rotate backward = rotate_shape;
    backward.is_backward = true;
    reference_rotate(d_x, &backward, p->d_out, p->y);
    check_gradient(d_x, p->x, LENGTH(d_x), rotate_forward, p);
}

static void swiglu_forward(Bounded *out, const Problem *p) {
    for (int i = 0; i < p->outputs; i++) out[i] = reference_swiglu(p->x[i], p->y[i]);
}

QUICK_TEST(reference_swiglu_gradient) {
    Bounded d_gate[TOKENS * WIDTH];
    Bounded d_up[TOKENS * WIDTH];
    Problem *p = problem_create(TOKENS * WIDTH);
    for (int i = 0; i < p->outputs; i++) {
        p->x[i] *= 4; // into both tails of the sigmoid
        reference_swiglu_backward(d_gate + i, d_up + i, p->d_out[i], p->x[i], p->y[i]);
    }
    check_gradient(d_gate, p->x, p->outputs, swiglu_forward, p);
    check_gradient(d_up, p->y, p->outputs, swiglu_forward, p);
}

// x y + z, with x [TOKENS, INNER], y [INNER, WIDTH] and z [WIDTH].
static void linear_forward(Bounded *out, const Problem *p) {
    reference_product(out, &(Matmul){.layout = MATMUL_A_B, .m = TOKENS, .n = WIDTH, .k = INNER},
                      p->x, p->y);
    for (int i = 0; i < TOKENS * WIDTH; i++) out[i] = reference_add(out[i], p->z[i % WIDTH]);
}

static void gelu_layer_forward(Bounded *out, const Problem *p) {
    linear_forward(out, p);
    for (int i = 0; i < TOKENS * WIDTH; i++) out[i] = reference_gelu(out[i]);
}

QUICK_TEST(reference_linear_and_gelu_gradient) {
    Problem *p = problem_create(TOKENS * WIDTH);
    Bounded gelu_in[TOKENS * WIDTH];
    double d_gelu_in[TOKENS * WIDTH];
    linear_forward(gelu_in, p);
    for (int i = 0; i < TOKENS * WIDTH; i++)
        d_gelu_in[i] = reference_gelu_backward((Bounded){p->d_out[i], 0}, gelu_in[i].value).value;

    Bounded found[MOST];
    reference_product(found, &(Matmul){.layout = MATMUL_A_BT, .m = TOKENS, .n = INNER, .k = WIDTH},
                      d_gelu_in, p->y);
    check_gradient(found, p->x, TOKENS * INNER, gelu_layer_forward, p);
    reference_product(found, &(Matmul){.layout = MATMUL_AT_B, .m = INNER, .n = WIDTH, .k = TOKENS},
                      p->x, d_gelu_in);
    check_gradient(found, p->y, INNER * WIDTH, gelu_layer_forward, p);
    reference_column_sums(found, d_gelu_in, TOKENS, WIDTH);
    check_gradient(found, p->z, WIDTH, gelu_layer_forward, p);
}

static AttentionInput attention_shape = {
    .rows = 2,
    .seq_len = 10,
    .heads = 4,
    .head_size = 3,
    .dropout = {.threshold = 16384, .scale = 4.0F / 3, .key = {.seed = 5}},
    .first_row = 1};

static void attention_forward(Bounded *out, const Problem *p) {
    Bounded log_sum_exp[MOST];
    reference_attention(out, log_sum_exp, &(Attention){.in = attention_shape}, p->x);
}

QUICK_TEST(reference_attention_gradient) {
    Problem *p = problem_create(2 * 10 * 4 * 3);
    for (int key_heads = 1; key_heads <= 4; key_heads *= 2) {
        attention_shape.key_heads = key_heads;
        Bounded d_qkv[MOST] = {{0}};
        reference_attention_backward(d_qkv, &attention_shape, p->x, p->d_out);
        check_gradient(d_qkv, p->x, 2 * 10 * (4 + 2 * key_heads) * 3, attention_forward, p);
    }
}

static void loss_forward(Bounded *out, const Problem *p) {
    Bounded unused[WIDTH];
    *out = reference_cross_entropy(unused, p->x, WIDTH, 2, 0);
}

QUICK_TEST(reference_cross_entropy_gradient) {
    Problem *p = problem_create(1);
    Bounded d_logits[WIDTH];
    reference_cross_entropy(d_logits, p->x, WIDTH, 2, p->d_out[0]);
    check_gradient(d_logits, p->x, WIDTH, loss_forward, p);
}

// The optimizer's kernels, for every recipe: against the reference, and against themselves on other
// back ends, thread counts and chunk sizes.
#include <inttypes.h>

#include "test/reference_adamw.h"

static const Encoding first_moments[] = {ENCODING_FP32, ENCODING_BF16, ENCODING_8BIT, ENCODING_4BIT,
                                         ENCODING_NONE};
static const Encoding second_moments[] = {ENCODING_FP32, ENCODING_BF16,       ENCODING_8BIT,
                                          ENCODING_4BIT, ENCODING_4BIT_BLOCK, ENCODING_FACTORED};

enum { RECIPES = MASTER_COUNT * LENGTH(first_moments) * LENGTH(second_moments) };

typedef struct {
    int64_t rows, columns;
} Shape;

static bool one_in(uint32_t n) {
    return device_random() % n == 0;
}

static float uniform(void) {
    return (float)(int32_t)device_random() * 0x1p-31F;
}

// Recipe number `number`, with the formats and switches drawn at random.
static Trial draw_trial(int number, Shape shape) {
    Encoding v = second_moments[number % LENGTH(second_moments)];
    Encoding m = first_moments[number / LENGTH(second_moments) % LENGTH(first_moments)];
    Master master = number / (RECIPES / MASTER_COUNT);
    Trial trial = trial_of(shape.rows, shape.columns, master, m, v);
    trial.recipe.amsgrad = (v == ENCODING_FP32 || v == ENCODING_BF16) && one_in(2);
    trial.rounding = device_random() % ROUNDING_COUNT;
    trial.gradient_format = device_random() % FORMAT_COUNT;
    trial.has_weights = one_in(2);
    trial.weights_format = master == MASTER_FP32 ? device_random() % FORMAT_COUNT : FORMAT_BF16;
    trial.rule.beta2 = one_in(2) ? 0.999 : 0.7;
    trial.rule.weight_decay = one_in(4) ? 0 : 0.1;
    trial.rule.clip = one_in(2) ? 0 : 0.5;
    trial.rule.l2 = one_in(3);
    trial.rule.maximize = one_in(3);
    trial.rule.no_bias_correction = one_in(3);
    trial.lr = 0.02;
    trial.loss_scale = one_in(2) ? 1 : 64;
    test_note("%" PRId64 " x %" PRId64 ", master %d, m %d, v %d, rounding %d, l2 %d", shape.rows,
              shape.columns, master, m, v, trial.rounding, trial.rule.l2);
    return trial;
}

static Rig draw_rig(Trial trial) {
    Rig rig = rig_create(trial);
    for (int64_t i = 0; i < rig.count; i++) array_store(rig_master(&rig), i, uniform());
    return rig;
}

// Spread over three decades below `size`. The second row, if there is one, is zero.
static void draw_gradient(Rig *rig, float size) {
    if (rig->gradient.format == FORMAT_FP16) size = fminf(size, 100);
    for (int64_t i = 0; i < rig->count; i++) {
        float g = uniform() * size / (float)(1U << device_random() % 10);
        bool is_zero = i / rig->trial.columns == 1;
        array_store(rig->gradient, i, is_zero ? 0 : g * (float)rig->trial.loss_scale);
    }
}

// ---- Against the reference ----

static void follow_reference(const Backend *backend, Trial trial, const float *sizes, int steps) {
    Rig rig = draw_rig(trial);
    for (int step = 0; step < steps; step++) {
        draw_gradient(&rig, sizes[step]);
        ReferenceStep wanted = reference_adamw_step(&rig);
        rig_step(&rig, backend, step % 2 * rig.count / 3);
        reference_adamw_check(&rig, &wanted);
    }
    rig_free(&rig);
}

// A stride that shares no factor with RECIPES still meets every master and every encoding.
static void follow_on_shapes(const Backend *backend, const Shape *shapes, int count, int stride) {
    static const float sizes[] = {1, 0.1F, 0.3F};
    for (int shape = 0; shape < count; shape++)
        for (int number = shape % stride; number < RECIPES; number += stride)
            follow_reference(backend, draw_trial(number, shapes[shape]), sizes, LENGTH(sizes));
}

static void check_small_shapes(const Backend *backend) {
    static const Shape shapes[] = {{1, 1}, {1, 7}, {1, 127}, {1, 129}, {9, 37}};
    follow_on_shapes(backend, shapes, LENGTH(shapes), 1);
}

QUICK_TEST(adamw_every_recipe_follows_the_reference) {
    device_for_each(check_small_shapes);
}

static const Shape large_shapes[] = {{32, 128}, {1, 4097}, {261, 7},
                                     {131, 1},  {3, 4231}, {130, 131}};

static void check_some_on_large_shapes(const Backend *backend) {
    follow_on_shapes(backend, large_shapes, LENGTH(large_shapes), 7);
}

TEST(adamw_large_shapes_follow_the_reference) {
    device_for_each(check_some_on_large_shapes);
}

static void check_all_on_large_shapes(const Backend *backend) {
    follow_on_shapes(backend, large_shapes, LENGTH(large_shapes), 1);
}

FULL_TEST(adamw_every_recipe_follows_the_reference_on_large_shapes) {
    device_for_each(check_all_on_large_shapes);
}

// Zero first, so that every scale is zero. The square of 1e-19 is at the edge of the subnormals.
static void check_extremes(const Backend *backend) {
    static const float sizes[] = {0, 1e-37F, 1e-30F, 1e-17F, 1e-19F, 0, 1e15F, 1, 0};
    for (int number = 0; number < RECIPES; number++)
        follow_reference(backend, draw_trial(number, (Shape){5, 53}), sizes, LENGTH(sizes));
}

TEST(adamw_extreme_gradients_follow_the_reference) {
    device_for_each(check_extremes);
}

// ---- The same bits ----

static const Shape exact_shapes[] = {{3, 43}, {261, 7}, {2, 4231}, {515, 131}};

static uint64_t first_digests[LENGTH(exact_shapes)][RECIPES];
static int runs;

// Each run cuts the tensor differently, and must end as the very first did.
static void check_same_bits(const Backend *backend) {
    static const int64_t chunk_sizes[] = {0, 128, 1000, 33000};
    for (int shape = 0; shape < LENGTH(exact_shapes); shape++) {
        int stride = shape < 2 ? 1 : shape == 2 ? 7 : 13;
        for (int number = 0; number < RECIPES; number += stride) {
            Rig rig = draw_rig(draw_trial(number, exact_shapes[shape]));
            for (int step = 0; step < 2; step++) {
                draw_gradient(&rig, 1);
                rig_step(&rig, backend, chunk_sizes[runs % LENGTH(chunk_sizes)]);
            }
            uint64_t digest = rig_digest(&rig) ^ float_to_bits(rig.clip.norm);
            if (runs == 0) first_digests[shape][number] = digest;
            CHECK_THAT(digest == first_digests[shape][number], "%s gives other bits",
                       backend->name);
            rig_free(&rig);
        }
    }
    runs++;
}

TEST(adamw_bits_do_not_depend_on_device_threads_or_chunks) {
    device_for_each_schedule(check_same_bits, TIER_NORMAL);
    CHECK(runs > 1);
}

// ---- Sums ----

// Strand `strand` of optim/sums.h's tree, once it has been folded down to `width` strands.
static double tree(const double *terms, int64_t count, int strand, int width, bool fp32) {
    double sum = 0;
    if (width < 128)
        sum = tree(terms, count, strand, 2 * width, fp32) +
              tree(terms, count, strand + width, 2 * width, fp32);
    else
        for (int64_t i = strand; i < count; i += 128)
            sum = fp32 ? (double)(float)(sum + terms[i]) : sum + terms[i];
    return fp32 ? (double)(float)sum : sum;
}

static double span_sum(const double *terms, int64_t count, int64_t first) {
    return tree(terms + first, smaller(4096, count - first), 0, 1, true);
}

// With beta2 = 0 the margins are the means themselves.
static void check_margin_order(const Backend *backend) {
    enum { ROWS = 131, COLUMNS = 4096 + 200 };
    Trial trial = trial_of(ROWS, COLUMNS, MASTER_FP32, ENCODING_NONE, ENCODING_FACTORED);
    trial.rule.beta2 = 0;
    Rig rig = rig_create(trial);
    draw_gradient(&rig, 1);
    rig_step(&rig, backend, 0);
    double *squares = device_scratch(COLUMNS, sizeof(double));
    float(*bands)[COLUMNS] = device_scratch(2, sizeof *bands);
    for (int row = 0; row < ROWS; row++) {
        for (int c = 0; c < COLUMNS; c++) {
            float g = array_load(rig.gradient, row * COLUMNS + c);
            squares[c] = (double)(g * g);
            bands[row / 128][c] += g * g;
        }
        float sum = (float)(span_sum(squares, COLUMNS, 0) + span_sum(squares, COLUMNS, 4096));
        CHECK(rig.row[row] == sum / COLUMNS);
    }
    for (int c = 0; c < COLUMNS; c++) CHECK(rig.column[c] == (bands[0][c] + bands[1][c]) / ROWS);
    rig_free(&rig);
}

TEST(adamw_sums_margins_in_the_stated_order) {
    device_for_each(check_margin_order);
}

// More spans than strands, with a short span and a short block at the end.
static void check_long_sum(const Backend *backend) {
    enum { SPANS = 132, COUNT = (SPANS - 1) * 4096 + 300 };
    Buffer *gradient = buffer_create("gradient", FORMAT_BF16, 1, COUNT, COUNT);
    for (int i = 0; i < COUNT; i++) gradient->values[i] = (double)uniform();
    buffer_upload(gradient);
    double wanted = 0, found;
    double *terms = device_scratch(COUNT, sizeof(double)), spans[SPANS];
    for (int i = 0; i < COUNT; i++) {
        terms[i] = gradient->values[i] * gradient->values[i] / 16;
        wanted += terms[i];
    }
    for (int span = 0; span < SPANS; span++) spans[span] = span_sum(terms, COUNT, span * 4096);
    double *sum = device_bytes("sum", NULL, sizeof *sum);
    backend->adamw->sum_squares(sum, gradient->array, COUNT, 0.25F);
    backend->copy_now(&found, sum, sizeof found);
    CHECK_NEAR(found, wanted, 1e-7 * wanted);
    CHECK(found == tree(spans, SPANS, 0, 1, false));
}

TEST(adamw_sums_a_long_gradient_in_the_stated_order) {
    device_for_each_schedule(check_long_sum, TIER_NORMAL);
}

static Clip clip_of(const Backend *backend, float limit) {
    static const double sums[] = {9, 0, 16, 144};
    Clip found, *clip = device_bytes("clip", NULL, sizeof found);
    backend->adamw->clip(clip, device_bytes("sums", sums, sizeof sums), LENGTH(sums), limit);
    backend->copy_now(&found, clip, sizeof found);
    return found;
}

static void check_clip(const Backend *backend) {
    CHECK(clip_of(backend, 1).norm == 13);
    CHECK_NEAR(clip_of(backend, 6.5F).factor, 0.5, 1e-7);
    CHECK(clip_of(backend, 14).factor == 1);
    CHECK(clip_of(backend, 0).factor == 1);
}

QUICK_TEST(adamw_clips_by_the_norm_of_all_tensors) {
    device_for_each(check_clip);
}

static void check_skip(const Backend *backend) {
    static const float faults[] = {NAN, INFINITY, -INFINITY, 1e30F};
    for (int number = 0; number < RECIPES; number++) {
        Rig rig = draw_rig(draw_trial(number, (Shape){3, 45}));
        draw_gradient(&rig, 1);
        rig_step(&rig, backend, 0);
        uint64_t before = rig_digest(&rig);
        array_store(rig.gradient, rig.count - 1, faults[number % LENGTH(faults)]);
        rig_step(&rig, backend, 0);
        CHECK(!isfinite(rig.clip.norm));
        CHECK(rig_digest(&rig) == before);
        rig_free(&rig);
    }
}

QUICK_TEST(adamw_changes_nothing_when_the_norm_is_not_finite) {
    device_for_each(check_skip);
}

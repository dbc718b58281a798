// The optimizer's kernels, for every recipe: against the reference, and against themselves on other
// back ends, thread counts and chunk sizes.
#include <inttypes.h>

#include "optim/math/encoding.h"
#include "test/reference/adamw.h"
#include "test/support/adamw_devices.h"

static const Encoding first_moments[] = {ENCODING_FP32, ENCODING_BF16,       ENCODING_8BIT,
                                         ENCODING_4BIT, ENCODING_8BIT_RATIO, ENCODING_4BIT_RATIO,
                                         ENCODING_NONE};
static const Encoding second_moments[] = {ENCODING_FP32,    ENCODING_BF16,      ENCODING_8BIT,
                                          ENCODING_4BIT,    ENCODING_4BIT_ROOT, ENCODING_4BIT_BLOCK,
                                          ENCODING_FACTORED};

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

static void note_trial(const Trial *trial) {
    Recipe recipe = trial->recipe;
    test_note("%" PRId64 " x %" PRId64 ", master %d, m %d, v %d, amsgrad %d, rounding %d, l2 %d",
              trial->rows, trial->columns, recipe.master, recipe.m, recipe.v, recipe.amsgrad,
              trial->rounding, trial->rule.l2);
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
    note_trial(&trial);
    return trial;
}

static AdamWRig draw_rig(Trial trial) {
    AdamWRig rig = adamw_rig_create(trial);
    for (int64_t i = 0; i < rig.count; i++) array_store(adamw_rig_master(&rig), i, uniform());
    return rig;
}

// Spread over three decades below `size`. The second row, if there is one, is zero.
static void draw_gradient(AdamWRig *rig, float size) {
    if (rig->gradient.format == FORMAT_FP16) size = fminf(size, 100);
    for (int64_t i = 0; i < rig->count; i++) {
        float g = uniform() * size / (float)(1U << device_random() % 10);
        bool is_zero = i / rig->trial.columns == 1;
        array_store(rig->gradient, i, is_zero ? 0 : g * (float)rig->trial.loss_scale);
    }
}

// ---- Against the reference ----

static void follow_reference(const Backend *backend, Trial trial, const float *sizes, int steps) {
    AdamWRig rig = draw_rig(trial);
    for (int step = 0; step < steps; step++) {
        draw_gradient(&rig, sizes[step]);
        ReferenceStep wanted = reference_adamw_step(&rig);
        adamw_rig_step(&rig, backend, step % 2 * rig.count / 3);
        reference_adamw_check(&rig, &wanted);
    }
    adamw_rig_free(&rig);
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
    adamw_for_each_device(check_small_shapes);
}

static const Shape large_shapes[] = {{32, 128}, {1, 4097}, {261, 7},
                                     {131, 1},  {3, 4231}, {130, 131}};

static void check_some_on_large_shapes(const Backend *backend) {
    follow_on_shapes(backend, large_shapes, LENGTH(large_shapes), 11);
}

TEST(adamw_large_shapes_follow_the_reference) {
    adamw_for_each_device(check_some_on_large_shapes);
}

static void check_all_on_large_shapes(const Backend *backend) {
    follow_on_shapes(backend, large_shapes, LENGTH(large_shapes), 1);
}

FULL_TEST(adamw_every_recipe_follows_the_reference_on_large_shapes) {
    adamw_for_each_device(check_all_on_large_shapes);
}

// Zero first, so that every scale is zero. The square of 1e-19 is at the edge of the subnormals.
static void check_extremes(const Backend *backend) {
    static const float sizes[] = {0, 1e-37F, 1e-30F, 1e-17F, 1e-19F, 0, 1e15F, 1, 0};
    for (int number = 0; number < RECIPES; number++)
        follow_reference(backend, draw_trial(number, (Shape){5, 53}), sizes, LENGTH(sizes));
}

TEST(adamw_extreme_gradients_follow_the_reference) {
    adamw_for_each_device(check_extremes);
}

// Only beta1^2 < beta2 bounds m / sqrt(v). A few elements at a time get a gradient, from the
// smallest subnormal to the largest whose square is finite, so rows and columns lie far apart.
static void check_no_nan(const Backend *backend) {
    static const double betas[][2] = {{0.9, 0.999}, {0.999, 0}, {0.99, 1e-20}};
    static const float sizes[] = {0, 0x1p-149F, 1e-22F, 2e-19F, 1e-10F, 1, 4e18F};
    for (int number = 0; number < RECIPES; number++) {
        Trial trial = draw_trial(number, (Shape){3, 45});
        trial.gradient_format = FORMAT_FP32;
        trial.rule.beta1 = betas[number % LENGTH(betas)][0];
        trial.rule.beta2 = betas[number % LENGTH(betas)][1];
        trial.rule.clip = trial.rule.weight_decay = 0;
        trial.loss_scale = 1;
        AdamWRig rig = draw_rig(trial);
        for (int step = 0; step < 6; step++) {
            for (int64_t i = 0; i < rig.count; i++) {
                float size = sizes[device_random() % LENGTH(sizes)];
                array_store(rig.gradient, i, one_in(size > 1 ? 8 : 2) ? size * uniform() : 0);
            }
            adamw_rig_step(&rig, backend, 0);
            for (int64_t i = 0; i < rig.count; i++)
                CHECK(isfinite(reference_weight(&rig, i) + reference_first_moment(&rig, i) +
                               reference_second_moment(&rig, i)));
        }
        CHECK_EQUAL(rig.updates, 6);
        adamw_rig_free(&rig);
    }
}

TEST(adamw_gradients_of_every_size_leave_the_state_finite) {
    adamw_for_each_device(check_no_nan);
}

// ---- The same bits ----

// Two steps, at times so small that subnormals arise. The portable CPU takes the tensor whole, and
// each later run cuts it differently.
static void check_bits(const Backend *backend, Trial trial) {
    static const int64_t chunk_sizes[] = {0, 128, 1000, 33000};
    AdamWRig rig = draw_rig(trial);
    float sizes[] = {one_in(4) ? 3e-19F : 1, one_in(4) ? 1e-37F : 1};
    int64_t chunk_size = chunk_sizes[adamw_run_number() % LENGTH(chunk_sizes)];
    for (int step = 0; step < LENGTH(sizes); step++) {
        draw_gradient(&rig, sizes[step]);
        adamw_rig_step(&rig, backend, chunk_size);
    }
    adamw_check_digest(backend, adamw_rig_digest(&rig) ^ float_to_bits(rig.clip.norm));
    adamw_rig_free(&rig);
}

static void check_bits_of_shapes(const Backend *backend) {
    static const struct {
        Shape shape;
        int stride;
    } cases[] = {{{3, 43}, 1}, {{261, 7}, 11}, {{131, 12}, 13}, {{2, 4231}, 19}, {{259, 132}, 59}};
    for (int i = 0; i < LENGTH(cases); i++)
        for (int number = RECIPES - 1; number >= 0; number -= cases[i].stride)
            check_bits(backend, draw_trial(number, cases[i].shape));
}

TEST(adamw_bits_do_not_depend_on_device_threads_or_chunks) {
    adamw_compare_with_cpu(check_bits_of_shapes, true);
}

// Takes one of `count` choices out of a number that holds several.
static int choose(int *choices, int count) {
    int choice = *choices % count;
    *choices /= count;
    return choice;
}

// Every legal mix of a recipe, a rounding, --amsgrad and --l2; `formats` adds those of the gradient
// and the weights, and --maximize.
static void check_bits_of_switches(const Backend *backend, bool formats) {
    int count = RECIPES * ROUNDING_COUNT * 2 * 2;
    if (formats) count *= FORMAT_COUNT * (FORMAT_COUNT + 1) * 2;
    for (int number = 0; number < count; number++) {
        int choices = number;
        Trial trial = draw_trial(choose(&choices, RECIPES), (Shape){7, number % 5 == 0 ? 20 : 21});
        trial.rounding = choose(&choices, ROUNDING_COUNT);
        trial.recipe.amsgrad = choose(&choices, 2);
        trial.rule.l2 = choose(&choices, 2);
        if (trial.rule.l2) trial.rule.weight_decay = 0.1;
        if (formats) {
            trial.gradient_format = choose(&choices, FORMAT_COUNT);
            int weights = choose(&choices, FORMAT_COUNT + 1);
            trial.has_weights = weights < FORMAT_COUNT;
            trial.weights_format = trial.has_weights ? weights : FORMAT_BF16;
            trial.rule.maximize = choose(&choices, 2);
        }
        if (trial.recipe.amsgrad && encoding_bits(trial.recipe.v) < 16) continue;
        if (trial.recipe.master != MASTER_FP32 && trial.weights_format != FORMAT_BF16) continue;
        note_trial(&trial);
        check_bits(backend, trial);
    }
}

static void check_bits_with_drawn_formats(const Backend *backend) {
    check_bits_of_switches(backend, false);
}

TEST(adamw_every_switch_gives_the_cpus_bits) {
    adamw_compare_with_cpu(check_bits_with_drawn_formats, false);
}

static void check_bits_with_all_formats(const Backend *backend) {
    check_bits_of_switches(backend, true);
}

FULL_TEST(adamw_every_switch_and_format_gives_the_cpus_bits) {
    adamw_compare_with_cpu(check_bits_with_all_formats, false);
}

// More bands than a GPU takes in one launch, and many spans of R.
static void check_bits_of_a_tall_matrix(const Backend *backend) {
    AdamWRig rig =
        draw_rig(trial_of(513 * BAND_ROWS + 5, 2, MASTER_FP32, ENCODING_NONE, ENCODING_FACTORED));
    draw_gradient(&rig, 1);
    adamw_rig_step(&rig, backend, 0);
    adamw_check_digest(backend, adamw_rig_digest(&rig));
    adamw_rig_free(&rig);
}

TEST(adamw_tall_factored_matrix_gives_the_cpus_bits) {
    adamw_compare_with_cpu(check_bits_of_a_tall_matrix, false);
}

// ---- Sums ----

// Strand `strand` of optim/math/sums.h's tree, once it has been folded down to `width` strands.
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
    AdamWRig rig = adamw_rig_create(trial);
    draw_gradient(&rig, 1);
    adamw_rig_step(&rig, backend, 0);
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
    adamw_rig_free(&rig);
}

TEST(adamw_sums_margins_in_the_stated_order) {
    adamw_for_each_device(check_margin_order);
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
    backend->adamw->sum_squares(sum, &(FlatGradient){gradient->array, COUNT}, 1, 0.25F);
    backend->copy_now(&found, sum, sizeof found);
    CHECK_NEAR(found, wanted, 1e-7 * wanted);
    CHECK(found == tree(spans, SPANS, 0, 1, false));
}

TEST(adamw_sums_a_long_gradient_in_the_stated_order) {
    device_for_each_schedule(check_long_sum, TEST_NORMAL);
}

// More gradients than one launch takes: empty ones, and others of up to six spans.
static void check_list_of_sums(const Backend *backend) {
    enum { GRADIENTS = 333, LONGEST = 5 * 4096 + 77 };
    static const int counts[] = {0, 1, 4096, 0, 0, 130, LONGEST, 4097, 16384, 3, 0};
    Buffer *pool = buffer_create("gradients", FORMAT_BF16, 1, 2 * LONGEST, 2 * LONGEST);
    double *terms = device_scratch(2 * LONGEST, sizeof(double));
    for (int i = 0; i < 2 * LONGEST; i++) pool->values[i] = (double)uniform();
    buffer_upload(pool);
    for (int i = 0; i < 2 * LONGEST; i++) terms[i] = pool->values[i] * pool->values[i];
    FlatGradient gradients[GRADIENTS];
    for (int i = 0; i < GRADIENTS; i++)
        gradients[i] = (FlatGradient){array_from(pool->array, 8 * i), counts[i % LENGTH(counts)]};

    double found[GRADIENTS], *sums = device_bytes("sums", NULL, sizeof found);
    backend->adamw->sum_squares(sums, gradients, GRADIENTS, 1);
    backend->copy_now(found, sums, sizeof found);
    for (int i = 0; i < GRADIENTS; i++) {
        double spans[6] = {0};
        int count = counts[i % LENGTH(counts)];
        for (int span = 0; span * 4096 < count; span++)
            spans[span] = span_sum(terms + 8 * i, count, span * 4096);
        CHECK_NEAR(found[i], tree(spans, LENGTH(spans), 0, 1, false), 0);
    }
}

TEST(adamw_sums_each_gradient_of_a_long_list) {
    device_for_each_schedule(check_list_of_sums, TEST_NORMAL);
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
    adamw_for_each_device(check_clip);
}

static void check_skip(const Backend *backend) {
    static const float faults[] = {NAN, INFINITY, -INFINITY, 1e30F};
    for (int number = 0; number < RECIPES; number++) {
        AdamWRig rig = draw_rig(draw_trial(number, (Shape){3, 45}));
        draw_gradient(&rig, 1);
        adamw_rig_step(&rig, backend, 0);
        uint64_t before = adamw_rig_digest(&rig);
        array_store(rig.gradient, rig.count - 1, faults[number % LENGTH(faults)]);
        adamw_rig_step(&rig, backend, 0);
        CHECK(!isfinite(rig.clip.norm));
        CHECK(adamw_rig_digest(&rig) == before);
        adamw_rig_free(&rig);
    }
}

QUICK_TEST(adamw_changes_nothing_when_the_norm_is_not_finite) {
    adamw_for_each_device(check_skip);
}

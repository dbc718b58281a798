// The ratio and root encodings, on worked blocks and over many steps.
#include "optim/presets.h"
#include "test/reference/adamw.h"
#include "test/support/adamw_devices.h"

static const Encoding ratios[] = {ENCODING_8BIT_RATIO, ENCODING_4BIT_RATIO};

// With beta1 = 0 and beta2 = 1, a step stores m = g over the v that is given here, repeated.
static AdamWRig rig_with_fixed_v(Trial trial, const float *v, int count) {
    trial.rule = (RuleSettings){.beta2 = 1, .eps = 1, .no_bias_correction = true};
    AdamWRig rig = adamw_rig_create(trial);
    for (int64_t i = 0; i < rig.count; i++) ((float *)rig.state[STATE_V])[i] = v[i % count];
    return rig;
}

// ---- Worked blocks ----

// m / sqrt(v) is -2, 2, -1, .5, -.5, 0 for want of a v, and -.1. The first of the two largest is
// the scale, which leaves the fractions 1, -1, .5, -.25, .25, 0 and .05.
static void check_worked_block(const Backend *backend) {
    static const int8_t bytes[LENGTH(ratios)][7] = {{127, -127, 85, -51, 51, 0, 12},
                                                    {0x0f, 0x5b, 0x79, 0x07}};
    for (int i = 0; i < LENGTH(ratios); i++) {
        Trial trial = trial_of(1, 7, MASTER_FP32, ratios[i], ENCODING_FP32);
        trial.rounding = ROUNDING_NEAREST;
        AdamWRig rig = rig_with_fixed_v(trial, (float[]){4, 4, 1, 16, 0.25F, 0, 1}, 7);
        adamw_rig_set_gradient(&rig, (float[]){-4, 4, -1, 2, -0.25F, 1, -0.1F}, 7);
        adamw_rig_run(&rig, backend, 1);
        CHECK(*(const float *)rig.state[STATE_M_SCALE] == -2);
        CHECK(memcmp(rig.state[STATE_M], bytes[i], i == 0 ? 7 : 4) == 0);
        adamw_rig_free(&rig);
    }
}

QUICK_TEST(adamw_ratio_worked_block) {
    adamw_for_each_device(check_worked_block);
}

// v = 64  4  1      scales = 64 16 1     16 sqrt(v / scale) = 16  8 16
//      9 16  0               16 16 1                          12 16  0, which has no code
static void check_worked_matrix(const Backend *backend) {
    AdamWRig rig =
        adamw_rig_without_memory(trial_of(2, 3, MASTER_FP32, ENCODING_NONE, ENCODING_4BIT_ROOT));
    adamw_rig_set_gradient(&rig, (float[]){8, 2, 1, 3, -4, 0}, 6);
    adamw_rig_run(&rig, backend, 1);
    CHECK(reference_margin(&rig, rig.row[1]) == 16 && reference_margin(&rig, rig.column[2]) == 1);
    CHECK(memcmp(rig.state[STATE_V], (uint8_t[]){0x7f, 0xbf, 0x0f}, 3) == 0);
    adamw_rig_free(&rig);
}

QUICK_TEST(adamw_root_worked_matrix) {
    adamw_for_each_device(check_worked_matrix);
}

// ---- Stochastic rounding ----

enum { DRAWS = 4096 };

// The mean over the rows of each column from `first` on lies within four standard errors.
static void check_means(const AdamWRig *rig, double (*moment)(const AdamWRig *, int64_t),
                        const double *wanted, int first) {
    int64_t columns = rig->trial.columns;
    for (int column = first; column < columns; column++) {
        double sum = 0, squares = 0;
        for (int row = 1; row <= DRAWS; row++) {
            double error = moment(rig, row * columns + column) - wanted[column];
            sum += error;
            squares += error * error;
        }
        CHECK_NEAR(sum / DRAWS, 0, 4 * sqrt(squares) / DRAWS);
    }
}

// The last value is nearer to zero than to any other code.
static void check_unbiased_ratios(const Backend *backend) {
    static const double m[] = {1, 0.95, 0.3, -0.55, -0.04, 0.01, -0.0045, 0.0015};
    for (int i = 0; i < LENGTH(ratios); i++) {
        Trial trial = trial_of(DRAWS + 1, LENGTH(m), MASTER_FP32, ratios[i], ENCODING_FP32);
        AdamWRig rig = rig_with_fixed_v(trial, (float[]){1}, 1);
        for (int64_t e = 0; e < rig.count; e++)
            array_store(rig.gradient, e, (float)m[e % LENGTH(m)]);
        adamw_rig_run(&rig, backend, 1);
        check_means(&rig, reference_first_moment, m, 1);
        adamw_rig_free(&rig);
    }
}

TEST(adamw_ratio_is_unbiased_at_zero_too) {
    adamw_for_each_device(check_unbiased_ratios);
}

// The first row and the first column make every scale 1.
static void check_unbiased_roots(const Backend *backend) {
    static const double v[] = {1, 0.99, 0.6, 0.3, 0.1, 0.02, 0.005};
    static const Encoding roots[] = {ENCODING_8BIT, ENCODING_4BIT_ROOT};
    for (int i = 0; i < LENGTH(roots); i++) {
        AdamWRig rig = adamw_rig_without_memory(
            trial_of(DRAWS + 1, LENGTH(v), MASTER_FP32, ratios[i], roots[i]));
        for (int64_t e = 0; e < rig.count; e++)
            array_store(rig.gradient, e, e < LENGTH(v) ? 1 : (float)sqrt(v[e % LENGTH(v)]));
        adamw_rig_run(&rig, backend, 1);
        check_means(&rig, reference_second_moment, v, 1);
        adamw_rig_free(&rig);
    }
}

TEST(adamw_root_and_8bit_are_unbiased_beside_a_ratio) {
    adamw_for_each_device(check_unbiased_roots);
}

// ---- Many steps ----

typedef struct {
    double moved, moved_late; // the mean distance in all, and the most in the last 50 steps
} Journey;

// The odd columns' gradient is `first` for one step and `later` from then on, while that of the
// even columns stays 1.
static Journey travel(const Backend *backend, Encoding m, Encoding v, float first, float later) {
    enum { ROWS = 8, COLUMNS = 128, ODD = ROWS * COLUMNS / 2 };
    test_note("m %s, v %s, from %g to %g", encoding_names[m], encoding_names[v], (double)first,
              (double)later);
    AdamWRig rig = adamw_rig_create(trial_of(ROWS, COLUMNS, MASTER_FP32, m, v));
    adamw_rig_set_gradient(&rig, (float[]){1, first}, 2);
    adamw_rig_run(&rig, backend, 1);
    adamw_rig_set_gradient(&rig, (float[]){1, later}, 2);
    adamw_rig_run(&rig, backend, 199);
    double before[ODD];
    for (int i = 0; i < ODD; i++) before[i] = reference_weight(&rig, 2 * i + 1);
    adamw_rig_run(&rig, backend, 50);
    Journey journey = {0, 0};
    for (int i = 0; i < ODD; i++) {
        double weight = reference_weight(&rig, 2 * i + 1);
        journey.moved += fabs(weight) / ODD;
        journey.moved_late = fmax(journey.moved_late, fabs(weight - before[i]));
    }
    adamw_rig_free(&rig);
    return journey;
}

static const Encoding pairs[][2] = {{ENCODING_8BIT_RATIO, ENCODING_8BIT},
                                    {ENCODING_4BIT_RATIO, ENCODING_4BIT_ROOT},
                                    {ENCODING_4BIT_RATIO, ENCODING_FACTORED},
                                    {ENCODING_4BIT_RATIO, ENCODING_FP32}};

// Each pair is held against an fp32 m beside the same v.
static void check_rest(const Backend *backend) {
    for (int i = 0; i < LENGTH(pairs); i++) {
        Journey exact = travel(backend, ENCODING_FP32, pairs[i][1], 1, 0);
        Journey found = travel(backend, pairs[i][0], pairs[i][1], 1, 0);
        CHECK_NEAR(found.moved, exact.moved, exact.moved / 20);
        CHECK(exact.moved_late == 0 && found.moved_late == 0);
    }
}

TEST(adamw_ratio_comes_to_rest_when_a_gradient_stops) {
    adamw_for_each_device(check_rest);
}

// The plain codes hold such a column back.
static void check_quiet_columns(const Backend *backend) {
    static const float levels[] = {1e-2F, 1e-5F};
    for (int i = 0; i < LENGTH(levels); i++) {
        double exact = travel(backend, ENCODING_FP32, ENCODING_FP32, levels[i], levels[i]).moved;
        Journey found =
            travel(backend, ENCODING_4BIT_RATIO, ENCODING_4BIT_ROOT, levels[i], levels[i]);
        CHECK_NEAR(found.moved, exact, exact / 20);
    }
}

TEST(adamw_ratio_moves_quiet_columns_as_far_as_loud_ones) {
    adamw_for_each_device(check_quiet_columns);
}

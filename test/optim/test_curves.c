// Each preset's whole curve of validation losses stays near fp32 AdamW's, from the same weights on
// the same batches. A gap is a mean over three seeds, taken at every 25th step.
#include "optim/presets.h"
#include "test/support/program.h"

#define COMMON                                                                                     \
    "--layers 1 --heads 2 --data text.txt --steps 200 --eval-every 25 --eval-batches 10 "          \
    "--sample-every 0 --device cpu --threads 1 --no-save "

// The token table and at least three of the layer's four matrices are large enough to be quantized.
static const char *const recipes[] = {"--width 48 --context 24 --batch 4",
                                      "--width 96 --context 16 --batch 8 --beta2 0.95"};

enum { SHORT_VALIDATIONS = 8, LONG_VALIDATIONS = 80, SEEDS = 3 };

#define MOST_BEHIND 0.025
#define MOST_BEHIND_AT_THE_END 0.01

// Steps that are too long would show as an early lead. A factored v is another rule, not a rounding
// of the same one, and on this text it learns faster.
#define MOST_AHEAD 0.03
#define FACTORED_MOST_AHEAD 0.2

typedef struct {
    const char *preset;
    int count;
    double losses[LONG_VALIDATIONS];
} MeanCurve;

// Of the runs in runs/PRESET-seedN.
static MeanCurve read_mean_curve(const char *preset, int count) {
    MeanCurve mean = {preset, count, {0}};
    for (int seed = 1; seed <= SEEDS; seed++) {
        char run[64];
        snprintf(run, sizeof run, "runs/%s-seed%d", preset, seed);
        Curve curve = program_curves(run).validation;
        CHECK_EQUAL(curve.count, count);
        for (int i = 0; i < count; i++) mean.losses[i] += curve.points[i].loss / SEEDS;
    }
    // Two optimizers that both learnt nothing would agree.
    CHECK(mean.losses[count - 1] < mean.losses[0] - 1);
    return mean;
}

static MeanCurve train_mean_curve(const char *preset, const char *recipe) {
    test_shell("rm -rf runs");
    for (int seed = 1; seed <= SEEDS; seed++)
        test_train(COMMON "%s --optimizer %s --seed %d --out runs/%s-seed%d", recipe, preset, seed,
                   preset, seed);
    return read_mean_curve(preset, SHORT_VALIDATIONS);
}

// The first validation at which the curve leaves the band, or -1.
static int first_outside(MeanCurve curve, MeanCurve baseline, double most_ahead) {
    for (int i = 0; i < curve.count; i++) {
        double gap = curve.losses[i] - baseline.losses[i];
        double most_behind = i == curve.count - 1 ? MOST_BEHIND_AT_THE_END : MOST_BEHIND;
        if (!(gap <= most_behind && gap >= -most_ahead)) return i;
    }
    return -1;
}

static void check_inside(MeanCurve curve, MeanCurve baseline, double most_ahead) {
    int at = first_outside(curve, baseline, most_ahead);
    CHECK_THAT(at < 0, "%s has %.4f at step %d, and %s has %.4f", curve.preset, curve.losses[at],
               25 * (at + 1), baseline.preset, baseline.losses[at]);
}

static void check_follow(const char *baseline_preset, const char *const *names, int count,
                         const char *recipe, double most_ahead) {
    program_write_text("text.txt", 100000, 1);
    MeanCurve baseline = train_mean_curve(baseline_preset, recipe);
    for (int i = 0; i < count; i++)
        check_inside(train_mean_curve(names[i], recipe), baseline, most_ahead);
}

static const char *const sixteen_bits[] = {"mixed", "offload", "swap", "disk", "bf16", "kahan"};
static const char *const quantized[] = {"split", "8bit", "4bit"};
static const char *const factored_and_quantized[] = {"4bit-factored", "minimal"};

// Besides adamw, factored and 4bit-paper.
_Static_assert(LENGTH(sixteen_bits) + LENGTH(quantized) + LENGTH(factored_and_quantized) ==
                   PRESET_COUNT - 3,
               "a new preset needs its curve here");

TEST(curves_of_16_bits_follow_adamw_under_every_placement) {
    check_follow("adamw", sixteen_bits, LENGTH(sixteen_bits), recipes[0], MOST_AHEAD);
}

TEST(curves_of_8bit_and_4bit_moments_follow_adamw) {
    for (int i = 0; i < LENGTH(recipes); i++)
        check_follow("adamw", quantized, LENGTH(quantized), recipes[i], MOST_AHEAD);
}

TEST(curves_of_a_factored_moment_keep_up_with_adamw) {
    check_follow("adamw", (const char *[]){"factored"}, 1, recipes[0], FACTORED_MOST_AHEAD);
}

TEST(curves_of_a_4bit_first_moment_follow_factored) {
    for (int i = 0; i < LENGTH(recipes); i++)
        check_follow("factored", factored_and_quantized, LENGTH(factored_and_quantized), recipes[i],
                     MOST_AHEAD);
}

TEST(curves_of_4bit_paper_fail_at_the_first_validation) {
    program_write_text("text.txt", 100000, 1);
    for (int i = 0; i < LENGTH(recipes); i++) {
        MeanCurve paper = train_mean_curve("4bit-paper", recipes[i]);
        CHECK_EQUAL(first_outside(paper, train_mean_curve("adamw", recipes[i]), HUGE_VAL), 0);
    }
}

static void check_long_curves(const char *baseline_preset, const char *const *names, int count) {
    MeanCurve baseline = read_mean_curve(baseline_preset, LONG_VALIDATIONS);
    for (int i = 0; i < count; i++)
        check_inside(read_mean_curve(names[i], LONG_VALIDATIONS), baseline, MOST_AHEAD);
}

// The comparison of doc/use/figures.md.
FULL_TEST(curves_follow_their_baselines_on_tinyshakespeare) {
    if (!getenv("DATA")) test_skip("needs DATA=path/to/tinyshakespeare.txt");
    Outcome outcome = test_train(
        "compare --optimizers all --data \"$DATA\" --model tiny --batch 12 --steps 2000 --lr 1e-3 "
        "--min-lr 1e-4 --warmup 100 --beta2 0.99 --weight-decay 0.1 --eval-every 25 --no-save "
        "--out runs");
    fputs(outcome.out, stdout);
    check_long_curves("adamw", sixteen_bits, LENGTH(sixteen_bits));
    check_long_curves("adamw", quantized, LENGTH(quantized));
    check_long_curves("factored", factored_and_quantized, LENGTH(factored_and_quantized));

    MeanCurve adamw = read_mean_curve("adamw", LONG_VALIDATIONS);
    CHECK(first_outside(read_mean_curve("4bit-paper", LONG_VALIDATIONS), adamw, HUGE_VAL) >= 0);
    // The factored presets follow another rule, so against adamw only their ends are judged.
    int last = LONG_VALIDATIONS - 1;
    for (int i = 0; i < PRESET_COUNT; i++) {
        MeanCurve curve = read_mean_curve(presets[i].name, LONG_VALIDATIONS);
        double gap = curve.losses[last] - adamw.losses[last];
        CHECK_THAT(gap <= 0.02, "%s ends %.4f above adamw", presets[i].name, gap);
    }
}

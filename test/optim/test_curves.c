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

enum { VALIDATIONS = 8, SEEDS = 3 };

#define MOST_BEHIND 0.025
#define MOST_BEHIND_AT_THE_END 0.01

// Steps that are too long would show as an early lead. A factored v is another rule, not a rounding
// of the same one, and on this text it learns faster.
#define MOST_AHEAD 0.03
#define FACTORED_MOST_AHEAD 0.2

typedef struct {
    double losses[VALIDATIONS];
} MeanCurve;

static MeanCurve mean_curve(const char *preset, const char *recipe) {
    MeanCurve mean = {0};
    for (int seed = 1; seed <= SEEDS; seed++) {
        test_shell("rm -rf run");
        test_train(COMMON "%s --optimizer %s --seed %d --out run", recipe, preset, seed);
        Curve curve = program_curves("run").validation;
        CHECK_EQUAL(curve.count, VALIDATIONS);
        for (int i = 0; i < VALIDATIONS; i++) mean.losses[i] += curve.points[i].loss / SEEDS;
    }
    // Two optimizers that both learnt nothing would agree.
    CHECK(mean.losses[VALIDATIONS - 1] < mean.losses[0] - 1);
    return mean;
}

// The first validation at which the curve leaves the band, or -1.
static int first_outside(MeanCurve curve, MeanCurve baseline, double most_ahead) {
    for (int i = 0; i < VALIDATIONS; i++) {
        double gap = curve.losses[i] - baseline.losses[i];
        double most_behind = i == VALIDATIONS - 1 ? MOST_BEHIND_AT_THE_END : MOST_BEHIND;
        if (!(gap <= most_behind && gap >= -most_ahead)) return i;
    }
    return -1;
}

static void check_follow(const char *baseline_preset, const char *const *names, int count,
                         const char *recipe, double most_ahead) {
    program_write_text("text.txt", 100000, 1);
    MeanCurve baseline = mean_curve(baseline_preset, recipe);
    for (int i = 0; i < count; i++) {
        MeanCurve curve = mean_curve(names[i], recipe);
        int at = first_outside(curve, baseline, most_ahead);
        CHECK_THAT(at < 0, "%s has %.4f at step %d, and %s has %.4f", names[i], curve.losses[at],
                   25 * (at + 1), baseline_preset, baseline.losses[at]);
    }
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
        MeanCurve paper = mean_curve("4bit-paper", recipes[i]);
        CHECK_EQUAL(first_outside(paper, mean_curve("adamw", recipes[i]), INFINITY), 0);
    }
}

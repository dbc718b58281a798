// Every legal master, first moment, second moment and placement, through the optimizer's public
// interface. A variant runs once on the portable CPU, with each step checked against AdamW in
// double precision. Every placement must then give those bits, under another instruction set, in
// other chunks, and across a resume.
#include "cpu/cpu.h"
#include "test/support/optimizer_rig.h"
#include "test/support/test.h"

// Around a block of 128, and around the 4,096 elements above which a moment is quantized.
static const Tensor tensors[] = {
    {.name = "1", .rank = 1, .rows = 1, .columns = 1},
    {.name = "7", .rank = 1, .rows = 1, .columns = 7},
    {.name = "127", .rank = 1, .rows = 1, .columns = 127},
    {.name = "129", .rank = 2, .rows = 3, .columns = 43},
    {.name = "4096", .rank = 2, .rows = 64, .columns = 64},
    {.name = "4097", .rank = 1, .rows = 1, .columns = 4097},
    {.name = "tall", .rank = 2, .rows = 131, .columns = 37},
};

// The size of each step's gradients. Zeros come first, so that every scale is zero.
static const float loudness[] = {0, 1e-30F, 1, 0.1F, 1e15F, 1};

enum { TENSORS = LENGTH(tensors), STEPS = LENGTH(loudness), RESUME_AFTER = 3, ZERO_ROW = 1 };

static float *gradients[STEPS + 1][TENSORS]; // exact in bf16
static double norms[STEPS + 1];

static void make_gradients(void) {
    for (int step = 1; step <= STEPS; step++) {
        double squares = 0;
        for (int i = 0; i < TENSORS; i++) {
            float *g = gradients[step][i] = test_allocate(tensor_size(&tensors[i]), sizeof *g);
            for (int64_t e = 0; e < tensor_size(&tensors[i]); e++) {
                if (e / tensors[i].columns == ZERO_ROW) continue;
                g[e] =
                    bf16_to_float(bf16_from_float(loudness[step - 1] * rig_gradient(step, i, e)));
                squares += (double)g[e] * (double)g[e];
            }
        }
        norms[step] = sqrt(squares);
    }
}

static float gradient_of(int64_t step, int tensor, int64_t element) {
    return gradients[step][tensor][element];
}

static OptimizerRig *open_rig(const OptimizerSettings *settings, Isa isa) {
    const Backend *cpu = cpu_open(isa, 1);
    OptimizerRig *rig = rig_open(settings, tensors, TENSORS, cpu, cpu);
    rig->gradient = gradient_of;
    return rig;
}

static Result close_rig(OptimizerRig *rig) {
    Result result = rig_result(rig);
    rig_close(rig);
    rig->device->close();
    return result;
}

// Each step of the reference starts from the optimizer's own decoded state.
static Result follow_reference(const OptimizerSettings *settings) {
    OptimizerRig *rig = open_rig(settings, ISA_PORTABLE);
    Observed before = result_observed(rig_result(rig), settings);
    for (int step = 1; step <= STEPS; step++) {
        rig_run(rig, step, step);
        Observed after = result_observed(rig_result(rig), settings);
        for (int i = 0; i < TENSORS; i++)
            reference_check_step(after, before, &tensors[i], gradients[step][i], norms[step],
                                 RIG_LR);
        before = after;
    }
    return close_rig(rig);
}

static Result run_with_a_resume(const OptimizerSettings *settings, Isa isa) {
    OptimizerRig *rig = open_rig(settings, isa);
    rig_run(rig, 1, RESUME_AFTER);
    Result saved = close_rig(rig);
    rig = open_rig(settings, isa);
    rig_resume(rig, saved);
    rig_run(rig, RESUME_AFTER + 1, STEPS);
    return close_rig(rig);
}

static Isa next_isa(Isa isa) {
    do isa = (isa + 1) % ISA_COUNT;
    while (!cpu_has_isa(isa));
    return isa;
}

static void note_settings(const OptimizerSettings *settings, Isa isa) {
    Variant variant = settings->variant;
    test_note(
        "%s weights, master %s, m %s, v %s, rounding %s, clip %g, %s, %s, batches of %d bytes",
        format_name(variant.precision), master_names[variant.master],
        encoding_names[variant.moment1], encoding_names[variant.moment2],
        rounding_names[settings->rounding], settings->rule.clip, placement_names[variant.state],
        isa_names[isa], (int)settings->batch_bytes);
}

// The rounding, the clipping, the instruction set and the size of the chunks take turns.
static void check_variants(const char *preset) {
    static const int64_t batch_bytes[] = {64 * MIB, 20000, 3000, 1, 7000};
    make_gradients();
    int legal = 0, turn = 0;
    Isa isa = ISA_PORTABLE;
    for (int pair = 0; pair < ENCODING_COUNT * ENCODING_COUNT; pair++) {
        OptimizerSettings settings = rig_settings(preset);
        settings.variant.moment1 = pair / ENCODING_COUNT;
        settings.variant.moment2 = pair % ENCODING_COUNT;
        settings.rounding = pair % ROUNDING_COUNT;
        settings.rule.clip = pair % 2;
        Error error;
        if (!optimizer_check_settings(&settings, &error)) continue;
        legal++;
        note_settings(&settings, ISA_PORTABLE);
        Result wanted = follow_reference(&settings);
        for (Placement placement = 0; placement < PLACEMENT_COUNT; placement++) {
            settings.variant.state = placement;
            settings.batch_bytes = batch_bytes[turn++ % LENGTH(batch_bytes)];
            isa = next_isa(isa);
            note_settings(&settings, isa);
            result_check_same(run_with_a_resume(&settings, isa), wanted);
        }
        if (legal % 2 == 0) isa = next_isa(isa); // so that no placement keeps to one of them
    }
    CHECK_EQUAL(legal, 7 * 7);
}

TEST(variants_of_fp32_weights_follow_the_reference_with_the_same_bits) {
    check_variants("adamw");
}

TEST(variants_of_an_fp32_master_follow_the_reference_with_the_same_bits) {
    check_variants("mixed");
}

TEST(variants_of_a_bf16_master_follow_the_reference_with_the_same_bits) {
    check_variants("bf16");
}

TEST(variants_of_a_kahan_master_follow_the_reference_with_the_same_bits) {
    check_variants("kahan");
}

TEST(variants_of_a_split_master_follow_the_reference_with_the_same_bits) {
    check_variants("split");
}

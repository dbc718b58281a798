// Resuming under other encodings, against the reference's own decoding and rounding.
#include "cpu/cpu.h"
#include "test/support/optimizer_rig.h"
#include "test/support/program.h"

static const Tensor small_tensors[] = {
    {.name = "matrix", .rank = 2, .rows = 19, .columns = 37},
    {.name = "frozen", .rank = 2, .rows = 3, .columns = 5, .frozen = true},
    {.name = "vector", .rank = 1, .rows = 1, .columns = 257},
    {.name = "corner", .rank = 2, .rows = 7, .columns = 3},
};

// One side of a conversion.
typedef struct {
    OptimizerSettings settings;
    const Tensor *tensors;
    int count;
} Side;

static Side side_of(const char *preset) {
    Side side = {rig_settings(preset), small_tensors, LENGTH(small_tensors)};
    side.settings.quantize_above = 100;
    side.settings.swap_min_size = 100;
    side.settings.rule.beta2 = 0.5; // so that v falls below its running maximum
    return side;
}

static float gradient_with_a_zero_row(int64_t step, int tensor, int64_t element) {
    return tensor == 0 && element < small_tensors[0].columns ? 0
                                                             : rig_gradient(step, tensor, element);
}

// Saves under `from`, resumes under `to`, and takes a step. Returns what the resume printed.
static const char *check_conversion(Side to, Side from) {
    const Backend *cpu = cpu_open(cpu_best_isa(), 1);
    OptimizerRig *rig = rig_open(&from.settings, from.tensors, from.count, cpu, cpu);
    rig->gradient = gradient_with_a_zero_row;
    rig_run(rig, 1, 2);
    Result saved = rig_result(rig);
    rig_close(rig);

    rig = rig_open(&to.settings, to.tensors, to.count, cpu, cpu);
    rig_run(rig, 7, 7); // none of this may outlast the resume
    const char *notices = rig_resume_aloud(rig, saved);
    Result converted = rig_result(rig);
    CHECK_EQUAL(converted.updates, 2);
    for (int i = 0; i < to.count; i++)
        if (!to.tensors[i].frozen)
            reference_check_conversion(result_observed(converted, &to.settings), &to.tensors[i],
                                       result_observed(saved, &from.settings), &from.tensors[i]);
    rig_run(rig, 3, 3);
    rig_close(rig);
    cpu->close();
    return notices;
}

static bool is_legal(Side side) {
    Error error;
    return optimizer_check_settings(&side.settings, &error);
}

// The other moment is the preset's. Both sides' placements and roundings take turns.
static int check_every_pair(const char *preset, bool of_second_moments) {
    int legal = 0;
    for (int pair = 0; pair < ENCODING_COUNT * ENCODING_COUNT; pair++) {
        Encoding old = pair / ENCODING_COUNT, new = pair % ENCODING_COUNT;
        Side from = side_of(preset), to = side_of(preset);
        *(of_second_moments ? &from.settings.variant.moment2 : &from.settings.variant.moment1) =
            old;
        *(of_second_moments ? &to.settings.variant.moment2 : &to.settings.variant.moment1) = new;
        from.settings.rounding = pair % ROUNDING_COUNT;
        to.settings.variant.state = pair % PLACEMENT_COUNT;
        if (!is_legal(from) || !is_legal(to)) continue;
        legal++;
        char change[100];
        snprintf(change, sizeof change, "%s moments from %s to %s",
                 of_second_moments ? "second" : "first", encoding_names[old], encoding_names[new]);
        test_note("%s", change);
        const char *notices = check_conversion(to, from);
        if (old == new) {
            CHECK(!*notices);
            continue;
        }
        CHECK_CONTAINS(notices, change);
        CHECK(!strstr(notices, of_second_moments ? "first" : "second"));
        CHECK(strchr(notices, '\n') == strrchr(notices, '\n'));
    }
    return legal;
}

QUICK_TEST(convert_every_pair_of_first_moments) {
    CHECK_EQUAL(check_every_pair("4bit", false), 7 * 7);
    CHECK_EQUAL(check_every_pair("factored", false), 7 * 7);
}

QUICK_TEST(convert_every_pair_of_second_moments) {
    CHECK_EQUAL(check_every_pair("4bit", true), 7 * 7);
    CHECK_EQUAL(check_every_pair("4bit-paper", true), 7 * 7);
}

static const char *residual_of(const char *preset) {
    return strcmp(preset, "kahan") == 0 || strcmp(preset, "split") == 0 ? preset : "none";
}

QUICK_TEST(convert_every_pair_of_masters) {
    static const char *const names[] = {"adamw", "mixed", "offload", "bf16", "kahan", "split"};
    for (int pair = 0; pair < LENGTH(names) * LENGTH(names); pair++) {
        const char *old = names[pair / LENGTH(names)], *new = names[pair % LENGTH(names)];
        test_note("from %s to %s", old, new);
        Side from = side_of(old);
        from.settings.rounding = ROUNDING_NEAREST;
        const char *notices = check_conversion(side_of(new), from);
        char change[100];
        snprintf(change, sizeof change, "residuals from %s to %s", residual_of(old),
                 residual_of(new));
        if (strcmp(residual_of(old), residual_of(new)) == 0)
            CHECK(!strstr(notices, "residuals"));
        else
            CHECK_CONTAINS(notices, change);
    }
}

QUICK_TEST(convert_turns_amsgrad_on_and_off) {
    static const char *const names[] = {"mixed", "bf16", "4bit", "factored"};
    for (int old = 0; old < 2 * LENGTH(names); old++) {
        for (int new = 0; new < 2 * LENGTH(names); new ++) {
            Side from = side_of(names[old / 2]), to = side_of(names[new / 2]);
            from.settings.rule.amsgrad = old % 2;
            to.settings.rule.amsgrad = new % 2;
            if (!is_legal(from) || !is_legal(to)) continue;
            test_note("from %s, %d to %s, %d", names[old / 2], old % 2, names[new / 2], new % 2);
            CHECK_EQUAL(strstr(check_conversion(to, from), "--amsgrad") != NULL,
                        old % 2 != new % 2);
        }
    }
}

QUICK_TEST(convert_follows_each_tensors_own_encoding) {
    Side plain = side_of("4bit-paper"), coarser = plain, keeping = plain;
    coarser.settings.quantize_above = 300;
    CHECK_CONTAINS(check_conversion(coarser, plain),
                   "converted saved.safetensors through fp32: first moments from 4bit to fp32, "
                   "second moments from 4bit-block to fp32\n");
    CHECK_CONTAINS(check_conversion(plain, coarser), "second moments from fp32 to 4bit-block\n");

    Tensor kept[LENGTH(small_tensors)];
    memcpy(kept, small_tensors, sizeof kept);
    kept[0].keeps_fp32 = true;
    keeping.tensors = kept;
    CHECK_CONTAINS(check_conversion(keeping, plain), "second moments from 4bit to fp32\n");
    CHECK_CONTAINS(check_conversion(plain, keeping), "second moments from fp32 to 4bit\n");
}

TEST(convert_takes_a_large_tensor_in_pieces) {
    static const char *const chain[] = {"kahan", "4bit", "minimal", "split", "4bit-paper"};
    const Tensor large = {.name = "large", .rank = 2, .rows = 271, .columns = 1001};
    for (int i = 1; i < LENGTH(chain); i++) {
        test_note("from %s to %s", chain[i - 1], chain[i]);
        check_conversion((Side){rig_settings(chain[i]), &large, 1},
                         (Side){rig_settings(chain[i - 1]), &large, 1});
    }
}

// Each run is compared with one that saw the same batches and changed nothing.
TEST(convert_lets_a_run_go_on_without_a_jump) {
    static const char *const chain[] = {"kahan", "4bit", "factored", "split", "minimal", "mixed"};
    enum { FIRST_STOP = 60, STRETCH = 10 };
    program_write_text("text.txt", 20000, 1);
    const char *run = SMALL_MODEL "--device cpu --data text.txt --steps 120 --lr 5e-3";
    test_train("%s --out steady", run);
    test_train("%s --out changing --stop-after %d", run, FIRST_STOP);
    for (int i = 0; i < LENGTH(chain); i++) {
        Outcome outcome =
            test_train("--resume changing --device cpu --optimizer %s --stop-after %d", chain[i],
                       FIRST_STOP + (i + 1) * STRETCH);
        CHECK_CONTAINS(outcome.err, "through fp32");
    }
    Curve steady = program_curves("steady").training, found = program_curves("changing").training;
    CHECK_EQUAL(found.count, steady.count);
    for (int64_t i = 0; i < steady.count; i++)
        CHECK_NEAR(found.points[i].loss, steady.points[i].loss, 0.03);
}

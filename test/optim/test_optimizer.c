// The optimizer through its public interface, on every back end: the step against a reference in
// double precision, and the same bits whatever the placement, the batches or a resume.
#include "cpu/cpu.h"
#include "optim/math/encoding.h"
#include "test/emulator/emulator.h"
#include "test/support/adamw_devices.h"
#include "test/support/optimizer_rig.h"

// The CPU's table, for a check on any device. Give it back with host_close.
static const Backend *host_open(const Backend *device) {
    return device->traits.kind == DEVICE_CPU ? device : cpu_open(cpu_best_isa(), 1);
}

static void host_close(const Backend *host, const Backend *device) {
    if (host != device) host->close();
}

static OptimizerRig *open_rig(const OptimizerSettings *settings, const Backend *device,
                              const Backend *host) {
    return rig_open(settings, rig_tensors, RIG_TENSOR_COUNT, device, host);
}

// ---- Against a reference ----

enum { REFERENCE_STEPS = 4 };

static double reference_norm(int64_t step) {
    double sum = 0;
    for (int i = 0; i < RIG_TENSOR_COUNT; i++)
        for (int64_t e = 0; !rig_tensors[i].frozen && e < tensor_size(&rig_tensors[i]); e++)
            sum += pow((double)rig_gradient(step, i, e), 2);
    return sqrt(sum);
}

// torch.optim.AdamW, after clip_grad_norm_.
static double reference_weight(const RuleSettings *rule, const double *norms, int tensor,
                               int64_t element) {
    double w = (double)rig_weight(tensor, element);
    if (rig_tensors[tensor].frozen) return w;
    double decay = rig_tensors[tensor].rank == 2 || rule->decay_all ? rule->weight_decay : 0;
    double m = 0;
    double v = 0;
    double v_max = 0;
    for (int t = 1; t <= REFERENCE_STEPS; t++) {
        double g = (double)rig_gradient(t, tensor, element) * (rule->maximize ? -1 : 1);
        if (rule->clip > 0) g *= fmin(1, rule->clip / (norms[t] + 1e-6));
        if (rule->l2)
            g += decay * w;
        else
            w *= 1 - RIG_LR * decay;
        m = rule->beta1 * m + (1 - rule->beta1) * g;
        v = rule->beta2 * v + (1 - rule->beta2) * g * g;
        v_max = rule->amsgrad ? fmax(v_max, v) : v;
        double c1 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta1, t);
        double c2 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta2, t);
        w -= RIG_LR * (m / c1) / (sqrt(v_max / c2) + rule->eps);
    }
    return w;
}

static void check_rule(const RuleSettings *rule, const Backend *device) {
    OptimizerSettings settings = rig_settings("adamw");
    settings.rule = *rule;
    OptimizerRig *rig = open_rig(&settings, device, device);
    double norms[REFERENCE_STEPS + 1];
    for (int step = 1; step <= REFERENCE_STEPS; step++) {
        norms[step] = reference_norm(step);
        CHECK_NEAR(rig_step_scaled(rig, step, 1).norm, norms[step], 1e-6 * norms[step]);
    }
    const Saved *weights = rig_result(rig).weights;
    for (int i = 0; i < RIG_TENSOR_COUNT; i++)
        for (int64_t e = 0; e < tensor_size(&rig_tensors[i]); e++)
            CHECK_NEAR(array_load((Array){weights->bytes[i], FORMAT_FP32}, e),
                       reference_weight(rule, norms, i, e), 1e-6);
    rig_close(rig);
}

// The decay moves a weight by up to 2e-3 here, so it shows on any tensor that should have none.
static void check_rules(const Backend *device) {
    static const RuleSettings rules[] = {
        {0.9, 0.999, 1e-8, 0.1, .clip = 1},
        {0.8, 0.5, 1e-2, 0.1, .clip = 0, .decay_all = true, .amsgrad = true},
        {0.9, 0.9, 1e-2, 0.1, .clip = 20, .l2 = true, .maximize = true, .no_bias_correction = true},
    };
    for (int i = 0; i < LENGTH(rules); i++) {
        test_note("%s, rule %d", device->name, i);
        check_rule(&rules[i], device);
    }
}

QUICK_TEST(optimizer_follows_adamw_in_double_precision) {
    adamw_for_each_device(check_rules);
}

// The mean or the maximum of g^2 over a row of the first tensor.
static double row_statistic(int64_t step, int64_t row, bool maximum) {
    int64_t columns = rig_tensors[0].columns;
    double result = 0;
    for (int64_t e = row * columns; e < (row + 1) * columns; e++) {
        double square = pow((double)rig_gradient(step, 0, e), 2);
        result = maximum ? fmax(result, square) : result + square / (double)columns;
    }
    return result;
}

// The factored means average over the steps. With beta2 = 0, the maxima are the last step's alone.
static void check_margins(const Backend *device) {
    for (int maxima = 0; maxima < 2; maxima++) {
        OptimizerSettings settings = rig_settings(maxima ? "4bit" : "factored");
        double beta2 = maxima ? 0 : 0.5;
        settings.rule.beta2 = beta2;
        settings.rule.clip = 0;
        const Saved *state = result_of_run(&settings, REFERENCE_STEPS, device, device).state;
        Array found = {state->bytes[source_find(&state->source, "tall.v.row")], FORMAT_FP32};
        for (int64_t row = 0; row < rig_tensors[0].rows; row++) {
            double wanted = 0;
            for (int step = 1; step <= REFERENCE_STEPS; step++)
                wanted = beta2 * wanted + (1 - beta2) * row_statistic(step, row, maxima);
            CHECK_NEAR(array_load(found, row), wanted, 1e-6 * wanted);
        }
    }
}

QUICK_TEST(optimizer_margins_pass_from_each_step_to_the_next) {
    adamw_for_each_device(check_margins);
}

// ---- The same bits ----

// Under each placement, the first two steps, and two more from a save of the CPU's resident run.
// The size of the batches varies, down to single blocks.
static void check_placements(OptimizerSettings settings, const Backend *device,
                             const Backend *host) {
    static const int64_t batch_bytes[] = {64 * MIB, 3000, 1};
    static int turn;
    Variant variant = settings.variant;
    settings.variant.state = PLACEMENT_DEVICE;
    Result halfway = result_of_run(&settings, 2, host, host);
    Result wanted = result_of_run(&settings, 4, host, host);
    for (Placement placement = 0; placement < PLACEMENT_COUNT; placement++) {
        settings.variant.state = placement;
        settings.batch_bytes = batch_bytes[(turn + placement) % LENGTH(batch_bytes)];
        test_note("%s: %s weights, %s gradients, master %s, m %s, v %s, %s, batches of %d bytes",
                  device->name, format_name(variant.precision), format_name(variant.grads),
                  master_names[variant.master], encoding_names[variant.moment1],
                  encoding_names[variant.moment2], placement_names[placement],
                  (int)settings.batch_bytes);
        OptimizerRig *rig = open_rig(&settings, device, host);
        rig_run(rig, 1, 2);
        result_check_same(rig_result(rig), halfway);
        rig_close(rig);

        rig = open_rig(&settings, device, host);
        rig_resume(rig, halfway);
        rig_run(rig, 3, 4);
        result_check_same(rig_result(rig), wanted);
        rig_close(rig);
    }
    turn++;
}

static void check_presets(const Backend *device) {
    const Backend *host = host_open(device);
    for (int i = 0; i < PRESET_COUNT; i++)
        check_placements(rig_settings(presets[i].name), device, host);
    host_close(host, device);
}

TEST(optimizer_presets_give_the_same_bits_under_every_placement_and_a_resume) {
    adamw_for_each_device(check_presets);
}

// Every `stride`th of the combinations of the axes and switches, if it is legal.
static void check_combinations(const Backend *device, int stride) {
    static const Variant weights[] = {
        {FORMAT_FP32, FORMAT_FP32, .master = MASTER_FP32},
        {FORMAT_FP32, FORMAT_BF16, .master = MASTER_FP32},
        {FORMAT_FP16, FORMAT_FP16, .master = MASTER_FP32},
        {FORMAT_BF16, FORMAT_FP32, .master = MASTER_FP32},
        {FORMAT_BF16, FORMAT_BF16, .master = MASTER_BF16},
        {FORMAT_BF16, FORMAT_BF16, .master = MASTER_KAHAN},
        {FORMAT_BF16, FORMAT_BF16, .master = MASTER_SPLIT},
    };
    const Backend *host = host_open(device);
    int count = LENGTH(weights) * ENCODING_COUNT * ENCODING_COUNT * 2;
    for (int i = 0; i < count; i += stride) {
        OptimizerSettings settings = rig_settings("adamw");
        settings.variant = weights[i % LENGTH(weights)];
        int rest = i / LENGTH(weights);
        settings.variant.moment1 = rest % ENCODING_COUNT;
        settings.variant.moment2 = rest / ENCODING_COUNT % ENCODING_COUNT;
        settings.rule.l2 = i >= count / 2;
        settings.rule.amsgrad = settings.rule.l2 && encoding_is_number(settings.variant.moment2);
        settings.rounding = rest % ROUNDING_COUNT;
        Error error;
        if (optimizer_check_settings(&settings, &error)) check_placements(settings, device, host);
    }
    host_close(host, device);
}

static void check_some_combinations(const Backend *device) {
    check_combinations(device, 31);
}

static void check_all_combinations(const Backend *device) {
    check_combinations(device, 1);
}

TEST(optimizer_axes_combine_under_every_placement) {
    adamw_for_each_device(check_some_combinations);
}

FULL_TEST(optimizer_axes_all_combine_under_every_placement) {
    adamw_for_each_device(check_all_combinations);
}

// Only the emulated build of the tests has the emulator.
#pragma weak emulator_set_seed

// The emulator runs a GPU's streams in any order that their events allow. On hardware, another
// order is just another run.
static void check_stream_orders(const Backend *device, const char *preset, int orders) {
    if (device->traits.kind == DEVICE_CPU) return; // test_optimizer_pipelines.c shuffles the CPU's
    const Backend *host = host_open(device);
    OptimizerSettings settings = rig_settings(preset);
    settings.variant.state = PLACEMENT_DEVICE;
    Result wanted = result_of_run(&settings, 2, host, host);
    for (int run = 0; run < orders * PLACEMENT_COUNT; run++) {
        settings.variant.state = run % PLACEMENT_COUNT;
        test_note("%s: %s, --state %s, seed %d", device->name, preset,
                  placement_names[settings.variant.state], run);
        if (device_is_emulated()) emulator_set_seed((uint64_t)run);
        result_check_same(result_of_run(&settings, 2, device, host), wanted);
    }
    host_close(host, device);
}

static void check_some_stream_orders(const Backend *device) {
    check_stream_orders(device, "mixed", 20);
    check_stream_orders(device, "4bit", 4);
    check_stream_orders(device, "minimal", 4);
}

static void check_many_stream_orders(const Backend *device) {
    for (int i = 0; i < PRESET_COUNT; i++) check_stream_orders(device, presets[i].name, 30);
}

TEST(optimizer_gpu_gives_the_cpus_bits_in_any_order_of_its_streams) {
    adamw_for_each_device(check_some_stream_orders);
}

FULL_TEST(optimizer_gpu_gives_the_cpus_bits_for_every_preset_in_any_order) {
    adamw_for_each_device(check_many_stream_orders);
}

// These recipes round nothing at random, so the step's number does not matter, only its gradient.
static void check_skipped_steps(const Backend *device) {
    static const char *const names[] = {"mixed", "4bit", "4bit-factored"};
    const Backend *host = host_open(device);
    for (int i = 0; i < LENGTH(names) * PLACEMENT_COUNT; i++) {
        OptimizerSettings settings = rig_settings(names[i / PLACEMENT_COUNT]);
        settings.variant.state = i % PLACEMENT_COUNT;
        test_note("%s: %s, --state %s", device->name, names[i / PLACEMENT_COUNT],
                  placement_names[settings.variant.state]);
        Result wanted = result_of_run(&settings, 2, host, host);
        OptimizerRig *rig = open_rig(&settings, device, host);
        rig_run(rig, 1, 1);
        Result before = rig_result(rig);
        StepOutcome outcome = rig_step_scaled(rig, 2, i % 2 ? NAN : INFINITY);
        CHECK(outcome.skipped && !isfinite(outcome.norm));
        result_check_same(rig_result(rig), before);
        rig_run(rig, 2, 2);
        result_check_same(rig_result(rig), wanted);
        rig_close(rig);
    }
    host_close(host, device);
}

QUICK_TEST(optimizer_skipped_step_changes_nothing) {
    adamw_for_each_device(check_skipped_steps);
}

// ---- Memory ----

static const Tensor large_matrix = {.name = "wte", .rank = 2, .rows = 500000, .columns = 8192};

static int64_t lasting_bytes(const Arena *arena, Space space) {
    const int64_t *bytes = arena->bytes[space];
    return bytes[USE_WEIGHTS] + bytes[USE_GRADIENTS] + bytes[USE_MASTERS] + bytes[USE_MOMENTS];
}

QUICK_TEST(optimizer_presets_take_their_bytes_a_parameter) {
    static const struct {
        const char *name;
        double bytes[SPACE_COUNT]; // device, pinned, host
    } table[PRESET_COUNT] = {
        {"adamw", {16}},    {"mixed", {16}},           {"offload", {4, 0, 12}}, {"swap", {4, 12}},
        {"bf16", {8}},      {"kahan", {10}},           {"8bit", {10.06}},       {"4bit", {9.03}},
        {"factored", {12}}, {"4bit-factored", {8.53}}, {"minimal", {4.53}},     {"disk", {4}},
        {"split", {7.06}},  {"4bit-paper", {9.03}},
    };
    for (int i = 0; i < PRESET_COUNT; i++) {
        test_note("%s", table[i].name);
        OptimizerSettings settings = rig_settings(table[i].name);
        Arena arena = rig_count(&settings, &large_matrix, 1);
        for (Space space = 0; space < SPACE_COUNT; space++)
            CHECK_NEAR((double)lasting_bytes(&arena, space) / (double)tensor_size(&large_matrix),
                       table[i].bytes[space], 0.005);
    }
}

QUICK_TEST(optimizer_frozen_tensor_takes_only_its_weights) {
    Tensor frozen = large_matrix;
    frozen.frozen = true;
    for (int i = 0; i < PRESET_COUNT; i++) {
        OptimizerSettings settings = rig_settings(presets[i].name);
        Arena arena = rig_count(&settings, &frozen, 1);
        CHECK_EQUAL(lasting_bytes(&arena, SPACE_DEVICE), arena.bytes[SPACE_DEVICE][USE_WEIGHTS]);
        CHECK_EQUAL(lasting_bytes(&arena, SPACE_PINNED) + lasting_bytes(&arena, SPACE_HOST), 0);
    }
}

static double staging_mib(const char *preset, Space space, const Tensor *tensor) {
    OptimizerSettings settings = rig_settings(preset);
    return (double)rig_count(&settings, tensor, 1).bytes[space][USE_STAGING] / MIB;
}

QUICK_TEST(optimizer_staging_is_bounded_and_shrinks_for_a_small_model) {
    const Tensor small = {.name = "small", .rank = 2, .rows = 1024, .columns = 1024};
    CHECK_NEAR(staging_mib("mixed", SPACE_DEVICE, &large_matrix), 0, 0.01);
    CHECK_NEAR(staging_mib("offload", SPACE_PINNED, &large_matrix), 3 * 16, 0.01);
    CHECK_NEAR(staging_mib("offload", SPACE_PINNED, &small), 3 * 4.0 / 8, 0.01);
    CHECK_NEAR(staging_mib("swap", SPACE_DEVICE, &large_matrix), 3 * 63.9, 3 * 0.1);
    CHECK_NEAR(staging_mib("swap", SPACE_DEVICE, &small), 3 * 12.0 / 16, 0.01);
}

// ---- Settings ----

static const char *refusal(const OptimizerSettings *settings) {
    static Error error;
    CHECK(!optimizer_check_settings(settings, &error));
    return error.message;
}

QUICK_TEST(optimizer_refuses_combinations_without_a_meaning) {
    OptimizerSettings settings = rig_settings("kahan");
    settings.variant.precision = FORMAT_FP16;
    CHECK_CONTAINS(refusal(&settings), "--master kahan");
    settings = rig_settings("factored");
    settings.rule.amsgrad = true;
    CHECK_CONTAINS(refusal(&settings), "--amsgrad");
    settings = rig_settings("adamw");
    settings.variant.moment1 = ENCODING_FACTORED;
    CHECK_CONTAINS(refusal(&settings), "--moment1 factored");
    settings = rig_settings("adamw");
    settings.variant.moment2 = ENCODING_NONE;
    CHECK_CONTAINS(refusal(&settings), "--moment2 none");
    CHECK(!preset_find("adam"));
}

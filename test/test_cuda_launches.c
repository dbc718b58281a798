// Every launch and copy of a full-size training step is within a card's limits, which tiny shapes
// never come near. The emulator checks them without running them, and ends the test at a fault.
#include "cli/engine.h"
#include "test/command_lines.h"
#include "test/device.h"
#include "test/emulator/emulator.h"

#pragma weak emulator_counts

enum { GPT2_VOCAB = 50257 };

// No weights are drawn and no tokens are read, since no kernel runs.
static void take_step(Engine *engine, const Settings *settings) {
    Training training = {.step = 1,
                         .passes = 1,
                         .dropout = (float)settings->dropout,
                         .gradient_scale = 1,
                         .sink = optimizer_gradient_sink(engine->optimizer)};
    Pass pass = engine_pass(engine, settings->batch, settings->seq_len);
    pass.training = &training;
    Tokens tokens = pass_host_tokens(&pass);
    for (int64_t i = 0; i < pass.rows * pass.positions; i++)
        tokens.inputs[i] = tokens.targets[i] = 0;
    optimizer_begin_step(engine->optimizer, 1, 1e-4);
    pass_forward(&pass);
    pass_loss(&pass);
    pass_backward(&pass);
    CHECK(!optimizer_finish_step(engine->optimizer).skipped);
}

static void check_step(const char *flags, const char *preset, int64_t parameters) {
    char line[200];
    snprintf(line, sizeof line, "--device cuda --seq-len 1024 %s --optimizer %s", flags, preset);
    Settings settings;
    Error error;
    CHECK_THAT(test_parse(&settings, line, &error) &&
                   settings_resolve(&settings, NULL, GPT2_VOCAB, &error),
               "%s", error.message);
    Engine engine;
    engine_open(&engine, &settings, KEEP_EVERYTHING);
    CHECK_EQUAL(gpt_parameter_count(&engine.gpt), parameters);
    int64_t launches_before = emulator_counts().launches;
    take_step(&engine, &settings);
    // A layer has four matmuls forward and eight backward, beside all else.
    CHECK(emulator_counts().launches - launches_before > 12 * settings.shape.layers);
    engine_close(&engine);
    settings_free(&settings);
}

static void choose_card(const char *card) {
    if (!device_is_emulated()) test_skip("needs the emulator; make test-emulated runs it");
    setenv("EMULATOR_VALIDATE_ONLY", "1", 1);
    setenv("EMULATOR_CARD", card, 1);
}

static void check_largest_model(const char *card) {
    static const char *const presets[] = {"adamw", "4bit", "minimal"};
    choose_card(card);
    for (int i = 0; i < LENGTH(presets); i++)
        check_step("--model gpt2-xl --batch 1 --dropout 0.1", presets[i], 1557611200);
}

static void check_large_batch(const char *card, const char *preset) {
    choose_card(card);
    check_step("--model gpt2 --batch 64", preset, 124439808);
}

TEST(cuda_launches_of_gpt2_xl_fit_sm_75) {
    check_largest_model("sm_75");
}

TEST(cuda_launches_of_gpt2_xl_fit_sm_86) {
    check_largest_model("sm_86");
}

TEST(cuda_launches_of_a_large_batch_fit_sm_75) {
    check_large_batch("sm_75", "mixed");
    check_large_batch("sm_75", "swap");
}

TEST(cuda_launches_of_a_large_batch_fit_sm_86) {
    check_large_batch("sm_86", "mixed");
    check_large_batch("sm_86", "swap");
}

// The CPU's update does run, over all of gpt2's state, which takes seconds.
TEST(cuda_launches_of_an_offloaded_step_fit_sm_86) {
    check_large_batch("sm_86", "offload");
}

FULL_TEST(cuda_launches_of_an_offloaded_step_fit_sm_75) {
    check_large_batch("sm_75", "offload");
}

// The program on a GPU, real or emulated, beside the same program on the CPU.
#include "cuda/cuda.h"
#include "data/file.h"
#include "optim/presets.h"
#include "test/device.h"
#include "test/program.h"

// A head of 32 and a width of 64 reach the tensor cores; the rows are no multiple of any tile.
#define GPU_MODEL                                                                                  \
    "--data text.txt --layers 2 --heads 2 --width 64 --context 21 --batch 2 --sample-every 0 "     \
    "--eval-batches 1 "

static void need_gpu(void) {
    Error error;
    if (cuda_device_count(&error) == 0) test_skip("needs a GPU; make test-emulated runs it");
    program_write_text("text.txt", 20000, 1);
}

static void need_emulator(void) {
    if (!device_is_emulated()) test_skip("needs the emulator; make test-emulated runs it");
    need_gpu();
}

static void check_close_curves(Curve found, Curve wanted, double tolerance) {
    CHECK_EQUAL(found.count, wanted.count);
    CHECK(found.count > 0);
    for (int64_t i = 0; i < found.count; i++)
        CHECK_NEAR(found.points[i].loss, wanted.points[i].loss, tolerance);
}

static void check_follows_cpu(const char *flags, Format precision) {
    test_note("%s", flags);
    test_train(GPU_MODEL "--steps 10 --lr 3e-3 %s --device cpu --out cpu", flags);
    test_train(GPU_MODEL "--steps 10 --lr 3e-3 %s --device cuda --out gpu", flags);
    RunCurves cpu = program_curves("cpu");
    RunCurves gpu = program_curves("gpu");
    CHECK(cpu.training.points[9].loss <
          cpu.training.points[0].loss - 0.5); // there is a curve to follow
    double tolerance = precision == FORMAT_FP32 ? 5e-4 : 3e-2;
    check_close_curves(gpu.training, cpu.training, tolerance);
    check_close_curves(gpu.validation, cpu.validation, tolerance);
    test_shell("rm -r cpu gpu");
}

static void check_presets(Format precision) {
    need_gpu();
    for (const Preset *preset = presets; preset < presets + PRESET_COUNT; preset++) {
        char flags[64];
        snprintf(flags, sizeof flags, "--optimizer %s", preset->name);
        if (preset->variant.precision == precision) check_follows_cpu(flags, precision);
    }
}

TEST(cuda_follows_the_cpu_under_every_fp32_preset) {
    check_presets(FORMAT_FP32);
}

TEST(cuda_follows_the_cpu_under_every_bf16_preset) {
    check_presets(FORMAT_BF16);
}

TEST(cuda_follows_the_cpu_with_dropout_and_odd_shapes) {
    need_gpu();
    check_follows_cpu("--dropout 0.2 --accumulate 2 --width 60 --heads 3 --vocab 263", FORMAT_FP32);
    check_follows_cpu("--dropout 0.2 --accumulate 2 --vocab 263 --optimizer mixed", FORMAT_BF16);
}

TEST(cuda_follows_the_cpu_in_fp16_and_with_other_gradient_formats) {
    need_gpu();
    check_follows_cpu("--precision fp16", FORMAT_FP16);
    check_follows_cpu("--precision bf16 --grads fp32 --accumulate 2", FORMAT_BF16);
    check_follows_cpu("--precision fp32 --grads bf16 --accumulate 2", FORMAT_BF16);
}

TEST(cuda_follows_the_cpu_with_frozen_tensors_and_other_rules) {
    need_gpu();
    check_follows_cpu("--freeze 'h.0.*' --freeze 'wpe.*' --freeze '*.bias'", FORMAT_FP32);
    check_follows_cpu("--amsgrad --l2 --beta2 0.9", FORMAT_FP32);
}

TEST(cuda_disk_and_a_share_of_the_state_give_the_bits_of_mixed) {
    need_gpu();
    const char *flags = GPU_MODEL "--layers 1 --steps 3 --optimizer mixed --device cuda";
    const char *placements[] = {"disk", "host --offload-fraction 0.5",
                                "swap --offload-fraction 0.5",
                                "disk --offload-fraction 0.5 --disk-fraction 0.5"};
    test_train("%s --out mixed", flags);
    for (int i = 0; i < LENGTH(placements); i++) {
        test_note("--state %s", placements[i]);
        test_train("%s --state %s --out moved", flags, placements[i]);
        program_check_same_runs("mixed", "moved");
        test_shell("rm -r moved");
    }
}

// On hardware the seeds change nothing, and these are repeated runs.
TEST(cuda_mixed_offload_and_swap_give_the_same_bits_in_any_stream_order) {
    need_gpu();
    const char *flags = GPU_MODEL "--layers 1 --batch 1 --steps 3 --dropout 0.1 --device cuda";
    test_train("%s --optimizer mixed --out mixed", flags);
    for (int seed = 2; seed < 18; seed++) {
        char text[16];
        snprintf(text, sizeof text, "%d", seed);
        setenv("EMULATOR_SEED", text, 1);
        test_note("seed %d", seed);
        test_train("%s --optimizer %s --out moved", flags, seed % 2 ? "offload" : "swap");
        program_check_same_runs("mixed", "moved");
        test_shell("rm -r moved");
    }
}

QUICK_TEST(cuda_resume_changes_no_bit) {
    need_gpu();
    const char *flags = GPU_MODEL "--layers 1 --steps 2 --optimizer minimal --device cuda";
    test_train("%s --out whole", flags);
    test_train("%s --state swap --stop-after 1 --out split", flags);
    test_train("--resume split --device cuda --state host");
    program_check_same_runs("whole", "split");
}

TEST(cuda_checkpoint_moves_between_the_back_ends) {
    need_gpu();
    const char *flags = GPU_MODEL "--steps 9 --lr 3e-3 --optimizer 4bit";
    test_train("%s --device cpu --out stays", flags);
    test_train("%s --device cpu --stop-after 3 --out moves", flags);
    test_train("--resume moves --device cuda --stop-after 6");
    test_train("--resume moves --device cpu");
    check_close_curves(program_curves("moves").training, program_curves("stays").training, 5e-4);
}

TEST(cuda_samples_and_evaluates_as_the_cpu_does) {
    need_gpu();
    program_write_text("short.txt", 150, 2);
    test_train(GPU_MODEL "--batch 16 --steps 200 --lr 5e-3 --device cpu --out run");
    const char *sample = "sample run --prompt 'The old' --tokens 20 --temperature 0";
    const char *text = test_train("%s --device cpu", sample).out;
    CHECK(strcmp(test_train("%s --device cuda", sample).out, text) == 0);
    CHECK(strncmp(test_train("%s --device cuda --precision bf16", sample).out, "The old ", 8) == 0);

    const char *eval = "eval run --data short.txt --json";
    double loss = program_json_number(test_train("%s --device cpu", eval).out, NULL, "loss");
    CHECK_NEAR(program_json_number(test_train("%s --device cuda", eval).out, NULL, "loss"), loss,
               1e-5);
    CHECK_NEAR(program_json_number(test_train("%s --precision bf16", eval).out, NULL, "loss"), loss,
               3e-2);
}

TEST(cuda_fp32_run_points_to_the_tensor_cores) {
    need_gpu();
    CHECK_CONTAINS(test_train(GPU_MODEL "--steps 1 --no-save").err, "--precision bf16");
    CHECK(
        !strstr(test_train(GPU_MODEL "--steps 1 --no-save --precision bf16").err, "tensor cores"));
    Outcome outcome = test_shell("\"$TRAIN\" --device cuda:99");
    CHECK_EQUAL(outcome.status, 1);
    CHECK_CONTAINS(outcome.err, "no GPU 99");
}

TEST(cuda_absent_means_the_cpu_or_a_reason) {
    setenv("EMULATOR_GPUS", "0", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    program_write_text("text.txt", 20000, 1);
    Outcome automatic = test_train(GPU_MODEL "--steps 1 --out run");
    CHECK_CONTAINS(automatic.err, "CPU (");
    CHECK_CONTAINS(automatic.err, "no GPU, as ");
    Outcome asked = test_shell("\"$TRAIN\" " GPU_MODEL "--device cuda --out other");
    CHECK_EQUAL(asked.status, 1);
    CHECK_CONTAINS(asked.err, "--device cuda: ");
    CHECK(!file_exists("other"));
}

// The advice is followed, under the same cap.
TEST(cuda_out_of_memory_names_the_sizes_and_what_fits) {
    need_emulator();
    setenv("EMULATOR_VALIDATE_ONLY", "1", 1);
    setenv("EMULATOR_MEMORY", "80M", 1);
    const char *flags = GPU_MODEL "--width 512 --heads 8 --steps 1 --no-save --device cuda";
    Outcome outcome = test_shell("\"$TRAIN\" %s", flags);
    CHECK_EQUAL(outcome.status, 1);
    CHECK_CONTAINS(outcome.err, "has 80.0 MiB free");
    CHECK_CONTAINS(outcome.err, "49.2 MiB moments");
    CHECK_CONTAINS(outcome.err, "--optimizer offload would fit");
    test_train("%s --optimizer offload", flags);

    outcome = test_shell("\"$TRAIN\" %s --batch 500", flags);
    const char *advice = strstr(outcome.err, "; --optimizer");
    CHECK_THAT(advice && strstr(advice, "--batch"), "%s", outcome.err);
    test_train("%s %.*s", flags, (int)(strstr(advice, " would") - advice - 1), advice + 1);
}

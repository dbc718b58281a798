// The program on a GPU, real or emulated, compared with the same program on the CPU.
#include "optim/presets.h"
#include "test/support/program_gpu.h"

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

static void check_presets(const char *model, Format precision) {
    need_gpu();
    for (const Preset *preset = presets; preset < presets + PRESET_COUNT; preset++) {
        char flags[160];
        snprintf(flags, sizeof flags, "%s--optimizer %s", model, preset->name);
        if (preset->variant.precision == precision) check_follows_cpu(flags, precision);
    }
}

TEST(cuda_follows_the_cpu_under_every_fp32_preset) {
    check_presets("", FORMAT_FP32);
}

TEST(cuda_follows_the_cpu_under_every_bf16_preset) {
    check_presets("", FORMAT_BF16);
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

static void check_samples_and_evaluates(const char *model) {
    need_gpu();
    program_write_text("short.txt", 150, 2);
    test_train(GPU_MODEL "%s --batch 16 --steps 200 --lr 5e-3 --device cpu --out run", model);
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

TEST(cuda_samples_and_evaluates_as_the_cpu_does) {
    check_samples_and_evaluates("");
}

// The weights' gradients are sums over 1,344 tokens, which are sliced.
TEST(cuda_runs_have_the_same_bits_on_every_card) {
    need_emulator();
    const char *flags = GPU_MODEL "--layers 1 --batch 64 --steps 1 --optimizer mixed --device cuda";
    setenv("EMULATOR_CARD", "sm_80", 1);
    test_train("%s --out a100", flags);
    setenv("EMULATOR_CARD", "sm_90", 1);
    test_train("%s --out h100", flags);
    program_check_same_runs("a100", "h100");
}

TEST(cuda_cublas_follows_the_cpu) {
    need_gpu();
    device_choose_cublas();
    const char *flags =
        GPU_MODEL "--steps 10 --lr 3e-3 --optimizer mixed --accumulate 2 --vocab 263";
    test_train("%s --device cpu --out cpu", flags);
    const char *said = test_train("%s --matmul cublas --out gpu", flags).err;
    CHECK_CONTAINS(said, ", cuBLAS)");
    check_close_curves(program_curves("gpu").training, program_curves("cpu").training, 3e-2);
}

// ---- Llama-style models

TEST(cuda_llama_follows_the_cpu) {
    need_gpu();
    check_follows_cpu(AS_LLAMA "--optimizer mixed", FORMAT_BF16);
    check_follows_cpu(AS_QWEN "--layers 1 --precision fp16", FORMAT_FP16);
    check_follows_cpu(AS_LLAMA "--layers 1 --width 60 --heads 6 --kv-heads 2 --mlp-width 37 "
                               "--vocab 263 --dropout 0.2 --accumulate 2",
                      FORMAT_FP32);
}

FULL_TEST(cuda_llama_follows_the_cpu_under_every_preset) {
    check_presets(AS_LLAMA, FORMAT_FP32);
    check_presets(AS_LLAMA, FORMAT_BF16);
}

TEST(cuda_llama_has_the_same_bits_under_every_placement_and_saver) {
    static const char *const cases[][2] = {
        {AS_QWEN "--optimizer mixed", "--state host --recompute --release-grads"},
        {AS_LLAMA "--optimizer 4bit --clip 0", "--state swap --release-grads"},
        {AS_LLAMA "--optimizer minimal --accumulate 2 --dropout 0.1",
         "--state disk --offload-fraction 0.5 --recompute"},
        {AS_LLAMA "--optimizer kahan --model llama3-8b --vocab 263", "--state swap"}, // untied
    };
    need_gpu();
    const char *flags = GPU_MODEL "--batch 1 --steps 2 --quantize-above 1024 --device cuda";
    for (int i = 0; i < LENGTH(cases); i++) {
        test_note("%s %s", cases[i][0], cases[i][1]);
        setenv("EMULATOR_SEED", "1", 1);
        test_train("%s %s --out plain", flags, cases[i][0]);
        setenv("EMULATOR_SEED", (char[]){(char)('2' + i), 0}, 1);
        test_train("%s %s %s --out moved", flags, cases[i][0], cases[i][1]);
        program_check_same_runs("plain", "moved");
        test_shell("rm -r plain moved");
    }
}

// The text outgrows the context, so the cache is both added to and rebuilt.
TEST(cuda_llama_samples_and_evaluates_as_the_cpu_does) {
    check_samples_and_evaluates(AS_QWEN "--layers 1");
}

TEST(cuda_llama_follows_the_cpu_with_cublas) {
    need_gpu();
    device_choose_cublas();
    const char *flags = GPU_MODEL AS_LLAMA "--layers 1 --steps 10 --lr 3e-3 --optimizer mixed";
    test_train("%s --device cpu --out cpu", flags);
    CHECK_CONTAINS(test_train("%s --matmul cublas --out gpu", flags).err, ", cuBLAS)");
    check_close_curves(program_curves("gpu").training, program_curves("cpu").training, 3e-2);
}

// The MLP is wide enough that the run takes more than the check of the kernels before it.
TEST(cuda_llama_peak_device_memory_equals_the_plan) {
    static const char *const variants[] = {
        "--model llama-tiny --optimizer 4bit", "--model llama3-8b --optimizer swap",
        "--model qwen3-0.6b --optimizer offload --recompute --release-grads"};
    need_emulator();
    const char *flags = GPU_MODEL
        "--kv-heads 1 --mlp-width 400 --vocab 257 --batch 1 --steps 1 --no-save --device cuda";
    for (int i = 0; i < LENGTH(variants); i++) {
        const char *plan = test_train("plan %s %s --json", flags, variants[i]).out;
        const char *report =
            test_shell("EMULATOR_REPORT=1 \"$TRAIN\" %s %s", flags, variants[i]).err;
        CHECK_CONTAINS(report, "peak device bytes ");
        CHECK_EQUAL(strtoll(strstr(report, "peak device bytes ") + 18, NULL, 10),
                    program_json_number(plan, NULL, "device_bytes"));
    }
}

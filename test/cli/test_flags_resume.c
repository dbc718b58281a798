// Saved settings, and the flags given together with --resume.
#include <unistd.h>

#include "cli/flags/resolve.h"
#include "cli/flags/settings_json.h"
#include "core/heap.h"
#include "model/gpt2.h"
#include "test/support/command_lines.h"
#include "test/support/test.h"

// The settings as JSON, which lasts until the test ends. Frees them.
static const char *saved_text(Settings settings) {
    JsonWriter writer = {0};
    settings_write(&writer, NULL, &settings);
    char *text = memcpy(test_allocate(writer.bytes + 1, 1), writer.text, writer.bytes);
    json_writer_free(&writer);
    settings_free(&settings);
    return text;
}

static const char *save(const char *line) {
    return saved_text(test_settings(line, NULL));
}

static bool try_resume(Settings *settings, bool *is_usage, const char *saved, const char *beside,
                       Error *error) {
    char *line = heap_format("--resume run %s", beside);
    Json json;
    CHECK(test_parse(settings, line, error));
    CHECK(json_parse(&json, saved, (int64_t)strlen(saved), "saved.json", error));
    bool ok = settings_inherit(settings, is_usage, &json, error);
    json_free(&json);
    free(line);
    if (!ok) return false;
    *is_usage = true;
    return settings_resolve(settings, NULL, BYTE_VOCAB, error);
}

static Settings resume(const char *saved, const char *beside) {
    Settings settings;
    bool is_usage = false;
    Error error;
    CHECK_THAT(try_resume(&settings, &is_usage, saved, beside, &error), "%s", error.message);
    return settings;
}

QUICK_TEST(flags_resume_alone_changes_nothing) {
    const char *saved = save("--data a --data /b --data - --val-data v --model gpt2 --layers 3 "
                             "--lr 0.30000000000000004 --optimizer 4bit --state host --no-save "
                             "--seed 9007199254740991 --sample-every 0 --order sequential");
    char folder[4096];
    CHECK(getcwd(folder, sizeof folder));
    char *data = heap_format("\"data\":[\"%s/a\",\"/b\",\"-\"]", folder);
    CHECK_CONTAINS(saved, data);
    free(data);
    CHECK_CONTAINS(saved, "\"val_fraction\":0.1,");

    CHECK(chdir("/") == 0);
    Settings s = resume(saved, "");
    CHECK(s.schedule.lr == 0.1 + 0.2 && s.seed == 9007199254740991 && s.no_save);
    CHECK(s.optimizer.variant.state == PLACEMENT_HOST && s.shape.layers == 3);
    CHECK(strcmp(saved_text(s), saved) == 0);
}

QUICK_TEST(flags_resume_keeps_bf16_products_and_forgets_cublas) {
    Settings s = resume(save("--matmul bf16"), "");
    CHECK_EQUAL(s.machine.matmul, MATMUL_BF16);
    settings_free(&s);
    s = resume(save("--matmul cublas"), "");
    CHECK_EQUAL(s.machine.matmul, MATMUL_OWN);
    settings_free(&s);
}

QUICK_TEST(flags_resume_takes_a_run_without_matmul_for_an_exact_one) {
    Json former;
    Error error;
    CHECK(json_parse(&former, "{}", 2, "saved.json", &error));
    for (int rounds = 0; rounds < 2; rounds++) {
        Settings s = test_settings(rounds ? "--matmul bf16" : "--matmul cublas", NULL);
        Json own = settings_as_saved(&s);
        CHECK_EQUAL(settings_differ_in(&own, &former, flag_find("matmul"), &error), rounds);
        json_free(&own);
        settings_free(&s);
    }
    json_free(&former);
}

QUICK_TEST(flags_resume_forgets_the_machine_and_the_stop) {
    Settings s = resume(
        save("--stop-after 5 --quiet --threads 3 --isa portable --device cpu --out o --keep 7"),
        "");
    CHECK(s.stop_after == 0 && !s.quiet && s.machine.threads == 0 && s.machine.isa == ISA_AUTO);
    CHECK(s.machine.device.automatic && !s.out && s.keep == 7);
    settings_free(&s);
}

QUICK_TEST(flags_resume_overrides) {
    const char *saved = save("--data /a --data /b --val-data /v --optimizer 4bit --state swap");
    Settings s = resume(saved, "--data c --optimizer mixed --val-fraction 0.2");
    CHECK(s.data.paths.count == 1 && strcmp(s.data.paths.items[0], "c") == 0);
    CHECK_EQUAL(s.data.val_paths.count, 0);
    Variant variant = s.optimizer.variant;
    CHECK(variant.state == PLACEMENT_DEVICE && variant.moment1 == ENCODING_FP32);
    settings_free(&s);

    s = resume(saved, "--precision bf16");
    variant = s.optimizer.variant;
    CHECK(variant.state == PLACEMENT_SWAP && variant.moment1 == ENCODING_4BIT_RATIO);
    CHECK(variant.grads == FORMAT_BF16 && s.data.paths.count == 2 && s.data.val_paths.count == 1);
    settings_free(&s);
}

QUICK_TEST(flags_resume_keeps_the_warmup_and_rescales_the_least_rate) {
    const char *again = saved_text(resume(save("--steps 200"), ""));
    Settings s = resume(again, "--steps 100000 --lr 0.5");
    CHECK(s.schedule.warmup == 10 && s.schedule.min_lr == 0.05 && s.sample_every == 100000);
    settings_free(&s);

    again = saved_text(resume(save("--min-lr 1e-4 --sample-every 2000"), ""));
    s = resume(again, "--steps 100000 --lr 0.5");
    CHECK(s.schedule.min_lr == 1e-4 && s.sample_every == 2000);
    settings_free(&s);
}

QUICK_TEST(flags_resume_takes_the_original_command_again) {
    const char *saved = save("--model tiny --layers 2");
    const char *lines[] = {"--model tiny --layers 2", "--model tiny", "--width 128"};
    for (int i = 0; i < LENGTH(lines); i++)
        CHECK(strcmp(saved_text(resume(saved, lines[i])), saved) == 0);

    saved = saved_text(
        test_settings("--init m", &(ModelShape){12, 12, 768, 1024, 50257, .family = &gpt2_family}));
    CHECK(strcmp(saved_text(resume(saved, "--init ./m")), saved) == 0);
}

QUICK_TEST(flags_resume_gives_a_missing_key_its_default) {
    CHECK(strcmp(saved_text(resume("{\"later\":[1],\"steps\":40,\"lr\":null}", "")),
                 save("--steps 40")) == 0);
}

static void check_refused(const char *saved, const char *beside, const char *part, bool by_usage) {
    Settings s;
    bool is_usage = !by_usage;
    Error error;
    CHECK(!try_resume(&s, &is_usage, saved, beside, &error));
    CHECK_CONTAINS(error.message, part);
    CHECK_EQUAL(is_usage, by_usage);
    settings_free(&s);
}

QUICK_TEST(flags_resume_refusals) {
    const char *saved = save("");
    check_refused(saved, "--width 64", "--width 64: the run has 128", true);
    check_refused(saved, "--model gpt2", "--model gpt2 has --layers 12, but the run has 4", true);
    check_refused(saved, "--init /m", "--init /m: the run has none", true);
    check_refused("{\"batch\":0}", "", "saved.json has a wrong setting: --batch '0'", false);
    const char *damaged[] = {"[]",
                             "{\"batch\":\"4\"}",
                             "{\"data\":\"a\"}",
                             "{\"data\":[{}]}",
                             "{\"optimizer\":\"sgd\"}",
                             "{\"no_save\":1}",
                             "{\"init\":\"a\\u0000b\"}"};
    for (int i = 0; i < LENGTH(damaged); i++) check_refused(damaged[i], "", "saved.json", false);
}

// The optimizer's flags, from the command line to the files that a run leaves.
#include "data/checkpoint/safetensors.h"
#include "test/support/program.h"

#define ON_TEXT SMALL_MODEL "--device cpu --threads 1 --data text.txt --eval-batches 1 "
// The mean over so few tokens makes gradients that overflow fp16 at the first loss scale.
#define OVERFLOWING ON_TEXT "--layers 1 --heads 1 --width 8 --context 2 --batch 1 --precision fp16 "
#define SKIPPED "\"skipped\":true"

// Of SMALL_MODEL's matrices, the first has 6,912 elements and the second 2,304.
#define LARGE "h.0.attn.c_attn.weight"
#define SMALL "h.0.attn.c_proj.weight"

static void write_text(void) {
    program_write_text("text.txt", 20000, 1);
}

static const char *read_in(const char *run, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s", run, name);
    return test_read_file(NULL, path);
}

static double trainer_number(const char *run, const char *key) {
    return program_json_number(read_in(run, "latest/trainer.json"), NULL, key);
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

static double first_norm(const char *run) {
    const char *key = "\"grad_norm\":";
    const char *member = strstr(read_in(run, "metrics.jsonl"), key);
    CHECK(member);
    return strtod(member + strlen(key), NULL);
}

static double largest_gap(const char *run, const char *other_run) {
    Curve curve = program_curves(run).training;
    Curve other = program_curves(other_run).training;
    CHECK(curve.count > 0 && curve.count == other.count);
    double largest = 0;
    for (int64_t i = 0; i < curve.count; i++) {
        double gap = fabs(curve.points[i].loss - other.points[i].loss);
        CHECK(isfinite(gap));
        largest = fmax(largest, gap);
    }
    return largest;
}

typedef struct {
    SourceTensor entry;
    char *bytes; // NULL if the file has no such tensor
} Saved;

// `file` is "model" or "optimizer".
static Saved saved(const char *run, const char *file, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "%s/latest/%s.safetensors", run, file);
    TensorSource source;
    Error error;
    CHECK_THAT(safetensors_open(&source, path, NULL, &error), "%s", error.message);
    Saved found = {0};
    int tensor = source_find(&source, name);
    if (tensor >= 0) {
        found.entry = source.tensors[tensor];
        int64_t bytes = source_tensor_bytes(&found.entry);
        found.bytes = test_allocate(bytes, 1);
        CHECK(source.read(found.bytes, &source, tensor, 0, bytes, &error));
    }
    safetensors_close(&source);
    return found;
}

static int64_t state_bytes(const char *run, const char *name) {
    Saved array = saved(run, "optimizer", name);
    return array.bytes ? source_tensor_bytes(&array.entry) : 0;
}

static bool same_tensor(const char *run, const char *other_run, const char *file,
                        const char *name) {
    Saved one = saved(run, file, name);
    Saved other = saved(other_run, file, name);
    int64_t bytes = source_tensor_bytes(&one.entry);
    CHECK(one.bytes && other.bytes && bytes == source_tensor_bytes(&other.entry));
    return memcmp(one.bytes, other.bytes, bytes) == 0;
}

static void check_refused(const char *flags, const char *reason) {
    Outcome outcome = test_shell("\"$TRAIN\" %s", flags);
    CHECK_CONTAINS(outcome.err, reason);
    CHECK_EQUAL(outcome.status, 2);
}

// ---- fp16 ----

QUICK_TEST(train_fp16_halves_the_scale_and_skips_on_overflow) {
    write_text();
    Outcome outcome = test_train(OVERFLOWING "--steps 30 --out run");
    int skips = occurrences(read_in("run", "metrics.jsonl"), SKIPPED);
    CHECK(skips > 0 && skips < 10);
    CHECK_EQUAL(trainer_number("run", "loss_scale"), 65536 >> skips);
    CHECK_EQUAL(trainer_number("run", "updates"), 30 - skips);
    CHECK_CONTAINS(outcome.err, "the loss scale is now 32768");
    CHECK(!strstr(outcome.err, "warning"));
}

// At rate 0 the gradients stay as small as they start, so no step overflows.
TEST(train_fp16_doubles_the_scale_after_2000_clean_steps) {
    write_text();
    test_train(ON_TEXT "--layers 1 --width 8 --context 8 --precision fp16 --lr 0 --steps 2001 "
                       "--save-every 0 --stop-after 1999 --out run");
    CHECK_EQUAL(trainer_number("run", "updates"), 1999);
    CHECK_EQUAL(trainer_number("run", "loss_scale"), 65536);
    test_train("--resume run --device cpu --stop-after 2000");
    CHECK_EQUAL(trainer_number("run", "loss_scale"), 131072);
    CHECK_EQUAL(trainer_number("run", "clean_steps"), 0);
}

TEST(train_fp16_scale_survives_a_resume) {
    write_text();
    test_train(OVERFLOWING "--steps 30 --eval-every 15 --out whole");
    test_train(OVERFLOWING "--steps 30 --eval-every 15 --stop-after 15 --out split");
    CHECK(trainer_number("split", "loss_scale") < 65536);
    test_train("--resume split --device cpu");
    program_check_same_runs("whole", "split");
    CHECK_EQUAL(trainer_number("split", "loss_scale"), trainer_number("whole", "loss_scale"));
    CHECK_EQUAL(trainer_number("split", "clean_steps"), trainer_number("whole", "clean_steps"));
}

TEST(train_fp16_scale_starts_afresh_after_bf16_and_ends_with_fp16) {
    write_text();
    test_train(ON_TEXT "--steps 9 --precision bf16 --stop-after 3 --out run");
    CHECK_EQUAL(trainer_number("run", "loss_scale"), 1);
    test_train("--resume run --device cpu --precision fp16 --stop-after 5");
    CHECK_EQUAL(trainer_number("run", "loss_scale"), 65536);
    CHECK_EQUAL(trainer_number("run", "clean_steps"), 2);
    test_train("--resume run --device cpu --precision bf16");
    CHECK_EQUAL(trainer_number("run", "loss_scale"), 1);
}

// ---- Formats ----

// fp16 rounds to 2^-11 and bf16 to 2^-8 of a value, and the loss is near 5.
TEST(train_every_precision_and_gradient_format_follows_fp32) {
    write_text();
    const char *flags = ON_TEXT "--steps 12 --accumulate 3";
    test_train("%s --out exact", flags);
    for (Format weights = 0; weights < FORMAT_COUNT; weights++)
        for (Format grads = 0; grads < FORMAT_COUNT; grads++) {
            char run[32];
            snprintf(run, sizeof run, "%s-%s", format_name(weights), format_name(grads));
            test_note("%s", run);
            test_train("%s --precision %s --grads %s --out %s", flags, format_name(weights),
                       format_name(grads), run);
            double rounding = weights == FORMAT_BF16 || grads == FORMAT_BF16 ? 0x1p-8 : 0x1p-11;
            CHECK_NEAR(largest_gap(run, "exact"), 0, 5 * rounding);
            CHECK_NEAR(first_norm(run) / first_norm("exact"), 1, 2 * rounding);
            bool is_scaled = weights == FORMAT_FP16 || grads == FORMAT_FP16;
            CHECK_EQUAL(trainer_number(run, "loss_scale"), is_scaled ? 65536 : 1);
            char main_gradients[32];
            snprintf(main_gradients, sizeof main_gradients, "%s-fp32", format_name(weights));
            CHECK((largest_gap(run, main_gradients) == 0) == (grads == FORMAT_FP32));
        }
}

TEST(train_resumed_gradients_follow_the_precision_unless_given) {
    write_text();
    test_train(ON_TEXT "--steps 6 --stop-after 3 --out unsaid");
    test_train(ON_TEXT "--steps 6 --stop-after 3 --grads fp32 --out given");
    test_train("--resume unsaid --device cpu --precision bf16 --grads bf16 --out bf16");
    test_train("--resume unsaid --device cpu --precision bf16 --grads fp32 --out fp32");
    CHECK(largest_gap("bf16", "fp32") > 0);
    test_train("--resume unsaid --device cpu --precision bf16");
    test_train("--resume given --device cpu --precision bf16");
    program_check_same_runs("unsaid", "bf16");
    program_check_same_runs("given", "fp32");
}

// A gain starts at 1, where a bf16 step is 2^-8 down and 2^-7 up: more than twice this rate.
TEST(train_rounding_to_nearest_loses_small_updates_to_bf16) {
    write_text();
    const char *flags = ON_TEXT "--optimizer bf16 --steps 10";
    test_train("%s --lr 0 --out start", flags);
    test_train("%s --lr 1e-3 --rounding nearest --out nearest", flags);
    test_train("%s --lr 1e-3 --out auto", flags);
    CHECK(same_tensor("start", "nearest", "model", "ln_f.weight"));
    CHECK(!same_tensor("start", "auto", "model", "ln_f.weight"));
}

// The update uses the moments before they are rounded, so one step differs only in the codes.
// Only the codes depend on --rounding after one step, since the weight moves before they are made.
static void check_auto_rounds(const char *preset, const char *alike, const char *unlike) {
    test_train(ON_TEXT "--optimizer %s --steps 1 --out auto", preset);
    test_train(ON_TEXT "--optimizer %s --steps 1 --rounding %s --out alike", preset, alike);
    test_train(ON_TEXT "--optimizer %s --steps 1 --rounding %s --out unlike", preset, unlike);
    program_check_same_runs("auto", "alike");
    CHECK(same_tensor("auto", "unlike", "model", LARGE));
    CHECK(!same_tensor("auto", "unlike", "optimizer", LARGE ".m"));
    test_shell("rm -r auto alike unlike");
}

TEST(train_rounding_changes_the_codes) {
    write_text();
    check_auto_rounds("4bit-paper", "nearest", "stochastic");
    check_auto_rounds("4bit", "stochastic", "nearest");
    check_auto_rounds("8bit", "stochastic", "nearest");
}

TEST(train_quantize_above_and_keep_fp32_choose_what_is_quantized) {
    write_text();
    const char *flags = ON_TEXT "--optimizer 4bit --steps 2";
    test_train("%s --out usual", flags);
    CHECK_EQUAL(state_bytes("usual", LARGE ".m"), 6912 / 2);
    CHECK_EQUAL(state_bytes("usual", SMALL ".m"), 2304 * 4);
    test_train("%s --quantize-above 2304 --out at", flags);
    CHECK_EQUAL(state_bytes("at", SMALL ".v"), 2304 * 4);
    test_train("%s --quantize-above 2303 --out below", flags);
    CHECK_EQUAL(state_bytes("below", SMALL ".v"), 2304 / 2);

    test_train("%s --moment2 factored --keep-fp32 'h.0.attn.*' --keep-fp32 wte.weight --out kept",
               flags);
    CHECK_EQUAL(state_bytes("kept", LARGE ".m"), 6912 * 4);
    CHECK_EQUAL(state_bytes("kept", LARGE ".v"), 6912 * 4);
    CHECK_EQUAL(state_bytes("kept", "wte.weight.m"), 256 * 48 * 4);
    CHECK_EQUAL(state_bytes("kept", "h.1.attn.c_attn.weight.m"), 6912 / 2);
    CHECK_EQUAL(state_bytes("kept", "h.1.attn.c_attn.weight.v"), 0);

    test_train("%s --keep-fp32 '*' --out all", flags);
    test_train(ON_TEXT "--steps 2 --out adamw");
    program_check_same_runs("all", "adamw");
    check_refused(ON_TEXT "--keep-fp32 wte", "--keep-fp32 'wte' matches no tensor");
}

// ---- What is trained, and which way ----

QUICK_TEST(train_freeze_keeps_weights_and_gives_them_no_state) {
    write_text();
    const char *variants[] = {"adamw", "minimal --state swap", "offload"};
    for (int i = 0; i < LENGTH(variants); i++) {
        test_note("%s", variants[i]);
        char flags[256];
        snprintf(flags, sizeof flags, ON_TEXT "--optimizer %s --freeze 'h.0.*' --freeze wte.weight",
                 variants[i]);
        test_train("%s --steps 1 --lr 0 --out start", flags);
        test_train("%s --steps 3 --weight-decay 1 --out run", flags);
        CHECK(same_tensor("start", "run", "model", LARGE));
        CHECK(same_tensor("start", "run", "model", "h.0.ln_1.bias"));
        CHECK(same_tensor("start", "run", "model", "wte.weight"));
        CHECK(!same_tensor("start", "run", "model", "wpe.weight")); // below the frozen layer
        CHECK_EQUAL(state_bytes("run", LARGE ".m") + state_bytes("run", "wte.weight.m"), 0);
        CHECK(state_bytes("run", "wpe.weight.m") > 0);
        test_shell("rm -r start run");
    }
}

// Squared norms add, so those of two halves of the model make the whole's.
TEST(train_freeze_leaves_tensors_out_of_the_norm) {
    write_text();
    test_train(ON_TEXT "--steps 1 --out whole");
    test_train(ON_TEXT "--steps 1 --freeze 'h.*' --out outer");
    test_train(ON_TEXT "--steps 1 --freeze 'w*' --freeze 'ln_f.*' --out inner");
    CHECK_NEAR(hypot(first_norm("outer"), first_norm("inner")) / first_norm("whole"), 1, 1e-6);
}

TEST(train_freeze_must_name_the_same_tensors_on_resume) {
    write_text();
    check_refused(ON_TEXT "--freeze 'h.2.*'", "--freeze 'h.2.*' matches no tensor");
    check_refused(ON_TEXT "--freeze '*'", "nothing would train");
    const char *flags = ON_TEXT "--steps 6 --eval-every 2 --freeze 'h.0.*'";
    test_train("%s --out whole", flags);
    test_train("%s --stop-after 2 --out split", flags);
    check_refused("--resume split --freeze 'h.*'", "the run trained h.1.");
    check_refused("--resume split --freeze 'h.0.mlp.*'", "the run froze h.0.");
    test_train("--resume split --device cpu --stop-after 4");
    test_train("--resume split --device cpu --freeze 'transformer.h.[!1].*'");
    program_check_same_runs("whole", "split");
}

TEST(train_maximize_climbs_the_loss) {
    write_text();
    test_train(ON_TEXT "--steps 20 --maximize --out run");
    Curve curve = program_curves("run").training;
    CHECK(curve.points[19].loss > curve.points[0].loss + 0.5);
}

// What the optimizer gives to a checkpoint, and what it accepts from one.
#include "cpu/cpu.h"
#include "test/support/optimizer_rig.h"
#include "test/support/test.h"

static const Backend *cpu;

static OptimizerRig *open_preset(const char *preset, const Tensor *tensors, int count) {
    if (!cpu) cpu = cpu_open(cpu_best_isa(), 1);
    OptimizerSettings settings = rig_settings(preset);
    return rig_open(&settings, tensors, count, cpu, cpu);
}

static Result result_of_preset(const char *preset) {
    OptimizerRig *rig = open_preset(preset, rig_tensors, RIG_TENSOR_COUNT);
    rig_run(rig, 1, 1);
    Result result = rig_result(rig);
    rig_close(rig);
    return result;
}

// The arrays whose names start with `prefix`, one a line.
static const char *listing(const Saved *saved, const char *prefix) {
    enum { ROOM = 1000 };
    char *text = test_allocate(ROOM, 1);
    for (int i = 0; i < saved->source.count; i++) {
        const SourceTensor *tensor = &saved->tensors[i];
        if (strncmp(tensor->name, prefix, strlen(prefix)) != 0) continue;
        const char *type = tensor->type == ELEMENT_BYTE ? "u8" : format_name((Format)tensor->type);
        snprintf(text + strlen(text), ROOM - strlen(text), "%s %s %dx%d (%s)\n", tensor->name, type,
                 (int)tensor->rows, (int)tensor->columns, tensor->encoding);
    }
    return text;
}

static void check_listing(const Saved *saved, const char *prefix, const char *wanted) {
    const char *found = listing(saved, prefix);
    CHECK_THAT(strcmp(found, wanted) == 0, "found\n%swanted\n%s", found, wanted);
}

QUICK_TEST(optimizer_state_names_each_packed_array) {
    const Saved *state = result_of_preset("4bit-paper").state;
    check_listing(state, "tall",
                  "tall.m u8 1x5569 (4bit)\ntall.m.scale fp32 1x88 (4bit)\n"
                  "tall.v u8 1x5569 (4bit)\ntall.v.row fp32 1x301 (4bit)\n"
                  "tall.v.col fp32 1x37 (4bit)\n");
    check_listing(state, "long",
                  "long.m u8 1x2049 (4bit)\nlong.m.scale fp32 1x33 (4bit)\n"
                  "long.v u8 1x2049 (4bit-block)\nlong.v.scale fp32 1x33 (4bit-block)\n");
    check_listing(state, "small", "small.m fp32 64x64 (fp32)\nsmall.v fp32 64x64 (fp32)\n");
    check_listing(state, "frozen", "");

    state = result_of_preset("4bit").state;
    check_listing(state, "tall",
                  "tall.m u8 1x5569 (4bit-ratio)\ntall.m.scale fp32 1x88 (4bit-ratio)\n"
                  "tall.v u8 1x5569 (4bit-root)\ntall.v.row fp32 1x301 (4bit-root)\n"
                  "tall.v.col fp32 1x37 (4bit-root)\n");
    check_listing(state, "long.v", "long.v fp32 1x4097 (fp32)\n");
    check_listing(result_of_preset("split").state, "tall",
                  "tall.k u8 1x11137 (split)\ntall.m u8 1x11137 (8bit-ratio)\n"
                  "tall.m.scale fp32 1x88 (8bit-ratio)\ntall.v u8 1x11137 (8bit)\n"
                  "tall.v.scale fp32 1x88 (8bit)\n");

    state = result_of_preset("minimal").state;
    check_listing(state, "corner",
                  "corner.m fp32 7x3 (fp32)\ncorner.v.row fp32 1x7 (factored)\n"
                  "corner.v.col fp32 1x3 (factored)\n");
    check_listing(state, "long.v", "long.v fp32 1x4097 (fp32)\n");
    check_listing(result_of_preset("kahan").state, "one",
                  "one.k bf16 1x1 (kahan)\none.m bf16 1x1 (bf16)\none.v bf16 1x1 (bf16)\n");
    cpu->close();
}

QUICK_TEST(optimizer_weights_are_the_most_precise_that_it_has) {
    const Saved *masters = result_of_preset("offload").masters;
    check_listing(masters, "tall", "tall fp32 301x37 ()\n");
    check_listing(masters, "frozen", "frozen bf16 70x65 ()\n");
    check_listing(result_of_preset("kahan").masters, "tall", "tall bf16 301x37 ()\n");
    cpu->close();
}

TEST(optimizer_loads_tensors_larger_than_its_buffer) {
    const Tensor large = {.name = "large", .rank = 2, .rows = 2201, .columns = 1001};
    OptimizerRig *rig = open_preset("offload", &large, 1);
    Result start = rig_result(rig);
    for (int64_t e = 0; e < tensor_size(&large); e++) {
        float w = rig_weight(0, e);
        CHECK(array_load((Array){start.masters->bytes[0], FORMAT_FP32}, e) == w);
        CHECK(array_load((Array){start.weights->bytes[0], FORMAT_BF16}, e) ==
              bf16_to_float(bf16_from_float(w)));
    }
    rig_run(rig, 1, 1);
    Result after = rig_result(rig);
    rig_close(rig);
    rig = open_preset("swap", &large, 1);
    rig_resume(rig, after);
    result_check_same(rig_result(rig), after);
    rig_close(rig);
    cpu->close();
}

QUICK_TEST(optimizer_kahan_residual_starts_with_what_bf16_dropped) {
    OptimizerRig *rig = open_preset("kahan", rig_tensors, 1);
    Result start = rig_result(rig);
    Array w = {start.masters->bytes[0], FORMAT_BF16};
    Array k = {start.state->bytes[source_find(&start.state->source, "tall.k")], FORMAT_BF16};
    for (int64_t e = 0; e < tensor_size(rig_tensors); e++)
        CHECK_NEAR(array_load(w, e) + array_load(k, e), rig_weight(0, e), 0x1p-17);
    rig_close(rig);
    cpu->close();
}

// The weights lie within 1, where half an ulp is at most 2^-9.
QUICK_TEST(optimizer_split_byte_starts_with_what_bf16_dropped) {
    OptimizerRig *rig = open_preset("split", rig_tensors, 1);
    Result start = rig_result(rig);
    rig_close(rig);
    rig = open_preset("adamw", rig_tensors, 1);
    rig_resume_aloud(rig, start);
    Array w = {rig_result(rig).masters->bytes[0], FORMAT_FP32};
    for (int64_t e = 0; e < tensor_size(rig_tensors); e++)
        CHECK_NEAR(array_load(w, e), rig_weight(0, e), 0x1p-9 / 254 + 0x1p-24);
    rig_close(rig);
    cpu->close();
}

// What loading the weights prints.
static const char *notices_of_loading(const char *preset, Saved *weights) {
    OptimizerRig *rig = open_preset(preset, rig_tensors, RIG_TENSOR_COUNT);
    const char *notices = rig_resume_aloud(rig, (Result){.masters = weights});
    rig_close(rig);
    return notices;
}

QUICK_TEST(optimizer_says_when_16_bit_weights_become_fp32_masters) {
    Saved *narrow = result_of_preset("bf16").masters;
    CHECK_CONTAINS(notices_of_loading("mixed", narrow), "saved.safetensors holds 16-bit weights");
    CHECK(!*notices_of_loading("bf16", narrow));
    CHECK(!*notices_of_loading("mixed", result_of_preset("mixed").masters)); // one is frozen
    cpu->close();
}

// ---- Damaged checkpoints ----

// Why the source is refused. A wrong name or shape must change nothing.
static const char *refusal(const char *preset, const Saved *saved, bool as_state) {
    static Error error;
    OptimizerRig *rig = open_preset(preset, rig_tensors, RIG_TENSOR_COUNT);
    Result before = rig_result(rig);
    CHECK(as_state ? !optimizer_load_state(rig->optimizer, &saved->source, 1, &error)
                   : !optimizer_load_weights(rig->optimizer, &saved->source, &error));
    if (!strstr(error.message, ": element ")) result_check_same(rig_result(rig), before);
    rig_close(rig);
    CHECK_CONTAINS(error.message, "saved.safetensors");
    return error.message;
}

static int index_of(const Saved *saved, const char *name) {
    int index = source_find(&saved->source, name);
    CHECK_THAT(index >= 0, "there is no %s", name);
    return index;
}

QUICK_TEST(optimizer_refuses_a_checkpoint_that_does_not_fit) {
    Result plain = result_of_preset("adamw");
    SourceTensor *last = &plain.state->tensors[index_of(plain.state, "even.v")];
    last->type = ELEMENT_BF16;
    CHECK_CONTAINS(refusal("adamw", plain.state, true), "even.v is 256 x 32 bf16");
    last->type = ELEMENT_FP32;
    last->rows--;
    CHECK_CONTAINS(refusal("4bit", plain.state, true), "even.v is 255 x 32 fp32");

    plain.masters->source.count--;
    CHECK_CONTAINS(refusal("adamw", plain.masters, false), "even is missing");
    cpu->close();
}

QUICK_TEST(optimizer_refuses_a_state_that_lacks_any_one_array) {
    cpu = cpu_open(cpu_best_isa(), 1);
    OptimizerSettings savers[] = {rig_settings("kahan"), rig_settings("4bit"),
                                  rig_settings("factored"), rig_settings("split")};
    savers[0].rule.amsgrad = true;
    savers[2].variant.moment1 = ENCODING_NONE;
    for (int i = 0; i < LENGTH(savers); i++) {
        Saved *state = result_of_run(&savers[i], 1, cpu, cpu).state;
        for (SourceTensor *lost = state->tensors; strncmp(lost->name, "tall", 4) == 0; lost++) {
            char wanted[2 * TENSOR_NAME_BYTES];
            snprintf(wanted, sizeof wanted, "%s is missing", lost->name);
            lost->name[0] = 'w';
            CHECK_CONTAINS(refusal("adamw", state, true), wanted);
            lost->name[0] = 't';
        }
    }
    cpu->close();
}

QUICK_TEST(optimizer_refuses_a_state_with_a_wrong_label_or_a_stray_array) {
    static const char *const cases[][3] = {
        {"tall.m", "3bit", "tall.m has the unknown encoding \"3bit\""},
        {"tall.m", "factored", "tall.m has the unknown encoding"},
        {"tall.m", "4bit-root", "tall.m has the unknown encoding"},
        {"tall.v", "4bit-ratio", "tall.v has the unknown encoding"},
        {"tall.v", "none", "tall.v has the unknown encoding"},
        {"tall.m", "8bit", "tall.m is 1 x 5569 bytes, but should be 1 x 11137"},
        {"tall.v.col", "factored", "tall.v.col is encoded as \"factored\", not as 4bit-root"},
        {"tall.m", "none", "tall.m is 1 x 5569 bytes"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        Saved *state = result_of_preset("4bit").state;
        SourceTensor *entry = &state->tensors[index_of(state, cases[i][0])];
        snprintf(entry->encoding, sizeof entry->encoding, "%s", cases[i][1]);
        CHECK_CONTAINS(refusal("adamw", state, true), cases[i][2]);
    }
    Saved *state = result_of_preset("4bit").state;
    for (int i = index_of(state, "tall.v"); i <= index_of(state, "tall.v.col"); i++)
        snprintf(state->tensors[i].encoding, sizeof state->tensors[i].encoding, "factored");
    CHECK_CONTAINS(refusal("adamw", state, true), "no place for the tensor tall.v;");
    state = result_of_preset("kahan").state; // a master without a residual is no label for one
    for (SourceTensor *entry = state->tensors; entry < state->tensors + state->source.count;
         entry++)
        snprintf(entry->encoding, sizeof entry->encoding, "bf16");
    CHECK_CONTAINS(refusal("kahan", state, true), ".k has the unknown encoding \"bf16\"");
    cpu->close();
}

QUICK_TEST(optimizer_refuses_numbers_that_no_run_stores) {
    static const struct {
        const char *preset, *array;
        float value;
    } cases[] = {
        {"adamw", "even.m", NAN},       {"adamw", "even.v", INFINITY},
        {"adamw", "even.v", -1e-9F},    {"bf16", "even.v", -1},
        {"kahan", "even.k", NAN},       {"8bit", "even.m.scale", -INFINITY},
        {"8bit", "even.v.scale", -1},   {"4bit", "even.v.row", -1},
        {"factored", "even.v.col", -1}, {"factored", "even.v.row", NAN},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        Saved *state = result_of_preset(cases[i].preset).state;
        int index = index_of(state, cases[i].array);
        array_store((Array){state->bytes[index], (Format)state->tensors[index].type}, 5,
                    cases[i].value);
        char wanted[2 * TENSOR_NAME_BYTES];
        snprintf(wanted, sizeof wanted, "element 5 of the tensor %s is", cases[i].array);
        CHECK_CONTAINS(refusal(cases[i].preset, state, true), wanted);
        CHECK_CONTAINS(refusal("minimal", state, true), wanted);
    }
    cpu->close();
}

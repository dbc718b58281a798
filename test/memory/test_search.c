// The search for settings that fit, in rooms of every size. Nothing is allocated.
#include "cli/flags/flag_value.h"
#include "cli/flags/resolve.h"
#include "cli/machine/choice.h"
#include "cli/machine/engine.h"
#include "cli/machine/fit.h"
#include "cli/machine/fit_disk.h"
#include "cli/machine/remedy.h"
#include "core/heap.h"
#include "test/support/command_lines.h"
#include "test/support/data_support.h"
#include "test/support/test.h"

// 43 million parameters, in few enough tensors to plan quickly.
#define SHAPE "--layers 12 --heads 8 --width 512 --context 64 --vocab 10000 --batch 8 "
#define AUTO SHAPE "--optimizer auto "

static Room room_of(DeviceKind kind, int64_t card_bytes, int64_t ram_bytes) {
    Limit ram = {ram_bytes, "the group"};
    return (Room){.device = device_traits(kind, 1),
                  .mode = MODE_TRAIN,
                  .card = {card_bytes, "the card"},
                  .host = {ram, ram, {.bytes = NO_LIMIT}},
                  .disk_bytes = NO_LIMIT,
                  .is_bf16_faster = kind == DEVICE_CUDA};
}

static Room on_cpu(int64_t bytes) {
    return room_of(DEVICE_CPU, NO_LIMIT, bytes);
}

static Room on_gpu(int64_t bytes) {
    return room_of(DEVICE_CUDA, bytes, NO_LIMIT);
}

// The chosen flags, or NULL. They must lead to the plan that was chosen, and keep the step.
static const char *choose(Choice *choice, const char *line, Room room) {
    Settings start = test_settings(line, NULL);
    char *flags_text, *kept = NULL;
    if (search_settings(choice, &start, &room)) {
        choice_as_flags(&flags_text, &choice->settings, &start);
        kept = strcpy(test_allocate((int64_t)strlen(flags_text) + 1, 1), flags_text); // NOLINT
        char *longer = heap_format("%s %s", line, flags_text);
        Settings pasted = test_settings(longer, NULL);
        Footprint plan = engine_plan(&pasted, room.mode, room.device);
        CHECK(memcmp(plan.bytes, choice->footprint.bytes, sizeof plan.bytes) == 0);
        CHECK(footprint_budgeted_bytes(&plan) <= room.card.bytes);
        CHECK(room_ram_needed(&plan) <= room.host.ram.bytes);
        CHECK_EQUAL(pasted.batch * pasted.accumulate, start.batch * start.accumulate);
        CHECK_EQUAL(pasted.batch * pasted.eval_batches, start.batch * start.eval_batches);
        CHECK_EQUAL(pasted.seq_len, start.seq_len);
        CHECK_NEAR(pasted.optimizer.rule.clip, start.optimizer.rule.clip, 0);
        settings_free(&pasted);
        free(longer);
        free(flags_text);
    }
    settings_free(&start);
    return kept;
}

// Each answer in turn, as the scarce memory falls a byte below the last answer's needs. The passes
// are left out, and so are repeats.
static const char *descend(const char *line, Room room) {
    char *order = test_allocate(4096, 1), last[256] = "";
    bool is_gpu = room.device.kind == DEVICE_CUDA;
    Choice choice;
    for (const char *found; (found = choose(&choice, line, room));) {
        const char *passes = strstr(found, " --batch");
        char way[256];
        snprintf(way, sizeof way, "%.*s", passes ? (int)(passes - found) : 255, found);
        if (strcmp(way, last) != 0)
            snprintf(order + strlen(order), 4096 - strlen(order), "%s\n", way);
        snprintf(last, sizeof last, "%s", way);
        int64_t less = footprint_budgeted_bytes(&choice.footprint) - 1;
        if (is_gpu)
            room.card.bytes = less;
        else
            room.host.ram.bytes = room.host.with_swap.bytes = less;
    }
    return order;
}

static void check_text(const char *found, const char *wanted) {
    CHECK_THAT(found && strcmp(found, wanted) == 0, "found:\n%s\nwanted:\n%s",
               found ? found : "nothing", wanted);
}

static void check_choice(const char *line, Room room, const char *wanted) {
    check_text(choose(&(Choice){0}, line, room), wanted);
}

static int64_t bytes_of(const char *line, Room room) {
    Settings settings = test_settings(line, NULL);
    Footprint plan = engine_plan(&settings, room.mode, room.device);
    settings_free(&settings);
    return footprint_budgeted_bytes(&plan);
}

TEST(search_on_the_cpu_gives_up_speed_then_bits_then_ram) {
    check_text(descend(AUTO, on_cpu(GIB)), "--optimizer adamw\n"
                                           "--optimizer adamw --recompute\n"
                                           "--optimizer split\n"
                                           "--optimizer split --recompute\n"
                                           "--optimizer minimal\n"
                                           "--optimizer minimal --recompute\n"
                                           "--optimizer split --state disk --weights disk\n"
                                           "--optimizer minimal --state disk --weights disk\n");
}

TEST(search_on_a_gpu_offloads_before_it_gives_up_bits) {
    check_text(descend(AUTO "--clip 0", on_gpu(GIB)),
               "--optimizer mixed\n"
               "--optimizer mixed --recompute\n"
               "--optimizer mixed --recompute --release-grads\n"
               "--optimizer offload\n"
               "--optimizer offload --recompute\n"
               "--optimizer offload --recompute --release-grads\n"
               "--optimizer offload --weights host\n");
}

QUICK_TEST(search_takes_the_fewest_passes_that_fit) {
    const char *line = AUTO "--batch 12";
    int64_t bytes = bytes_of(SHAPE "--batch 4 --accumulate 3", on_cpu(0));
    check_choice(line, on_cpu(bytes),
                 "--optimizer adamw --batch 4 --accumulate 3 --eval-batches 60");
    check_choice(line, on_cpu(bytes - 1),
                 "--optimizer adamw --batch 3 --accumulate 4 --eval-batches 80");
}

TEST(search_keeps_the_flags_that_were_given) {
    check_choice(AUTO "--precision fp32", on_gpu(GIB), "--optimizer adamw");
    check_choice(AUTO "--state disk", on_cpu(GIB), "--optimizer adamw");
    check_choice(AUTO "--master split", on_cpu(GIB), "--optimizer mixed");
    check_choice(AUTO "--release-grads", on_gpu(GIB), "--optimizer offload");
    static const char *const cases[][3] = {
        // the flag, one answer that it leads to, and what none may have
        {"--precision fp32", "--optimizer 8bit\n", "split"},
        {"--amsgrad", "--optimizer kahan\n", "minimal"},
        {"--recompute=false", "--optimizer minimal\n", "--weights"},
        {"--weights device", "minimal --recompute\n", "--weights"},
        {"--state device", "--weights disk", "--state"},
        {"--ranks 2", "minimal --recompute\n", "--weights"},
        {"--ranks 2 --clip 0", "--recompute", "--release-grads"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        char *line = heap_format("plan " AUTO "--accumulate 1 %s", cases[i][0]);
        const char *order = descend(line, on_cpu(GIB));
        CHECK_CONTAINS(order, cases[i][1]);
        CHECK_THAT(!strstr(order, cases[i][2]), "%s", order);
        free(line);
    }
    Choice choice;
    CHECK(choose(&choice, AUTO "--accumulate 2", on_cpu(250 * MIB)));
    CHECK_EQUAL(choice.settings.accumulate, 2);
}

// Exact AdamW writes 16 bytes a parameter, which is 650 MiB.
TEST(search_keeps_better_state_on_the_disk_only_for_a_long_step) {
    Room room = on_cpu(180 * MIB);
    check_choice(
        AUTO "--batch 16", room,
        "--optimizer adamw --state disk --weights disk --batch 8 --accumulate 2 --eval-batches 40");
    check_choice(AUTO "--batch 6", room, "--optimizer split --state disk --weights disk");
    check_choice(AUTO "--batch 2", room, "--optimizer minimal --weights disk");
    room.disk_bytes = GIB; // the files, but not four checkpoints
    CHECK_CONTAINS(choose(&(Choice){0}, AUTO "--batch 16", room), "--optimizer minimal");
    CHECK_CONTAINS(choose(&(Choice){0}, AUTO "--batch 16 --no-save", room), "--optimizer adamw");
    room.disk_bytes = 10 * MIB;
    CHECK(!choose(&(Choice){0}, AUTO "--batch 16", room));
}

TEST(search_on_a_gpu_with_little_ram_swaps_packed_state) {
    check_choice(AUTO "--accumulate 1", room_of(DEVICE_CUDA, 300 * MIB, 200 * MIB),
                 "--optimizer split --state swap --recompute");
}

// The card holds the state beside one row, or four rows without it.
QUICK_TEST(search_streams_in_the_way_with_the_least_traffic) {
    const char *named =
        SHAPE "--optimizer minimal --clip 0 --weights host --batch 1 --accumulate 8";
    Room room = on_gpu(bytes_of(named, on_gpu(0)));
    const char *line = AUTO "--clip 0 --master bf16 --moment1 4bit-ratio --moment2 factored";
    const char *found = choose(&(Choice){0}, line, room);
    check_text(found, "--optimizer swap --weights host --batch 4 --accumulate 2 --eval-batches 40");
}

QUICK_TEST(search_keeps_released_gradients_in_ram_where_they_fit) {
    check_choice(AUTO "--release-grads", on_cpu(2 * GIB), "--optimizer adamw --state host");
    const char *packed = AUTO "--release-grads --moment1 8bit-ratio";
    check_choice(packed, on_cpu(2 * GIB), "--optimizer adamw --state host");
    check_choice(packed, on_gpu(GIB), "--optimizer offload");
}

QUICK_TEST(search_keeps_exact_state_that_was_given_at_any_price) {
    Choice choice;
    CHECK(choose(&choice, AUTO "--batch 1 --master fp32 --moment1 fp32 --moment2 fp32",
                 on_cpu(100 * MIB)));
    Variant variant = choice.settings.optimizer.variant;
    CHECK(variant.master == MASTER_FP32 && variant.moment1 == ENCODING_FP32 &&
          variant.moment2 == ENCODING_FP32 && variant.state == PLACEMENT_DISK);
}

QUICK_TEST(search_calls_rounded_gradients_inexact) {
    Settings settings = test_settings(AUTO "--grads bf16", NULL);
    Room room = on_cpu(GIB);
    Choice choice;
    CHECK(search_settings(&choice, &settings, &room));
    char *line = choice_describe(&choice, &settings);
    check_text(line, "AdamW in fewer bits, at the cost of bf16 gradients: --optimizer adamw");
    free(line);
    settings_free(&settings);
}

// A resumed run has saved savers, which auto drops.
QUICK_TEST(search_never_pairs_streaming_with_a_false_saver) {
    Settings saved = test_settings(AUTO "--batch 1", NULL);
    saved.recompute = saved.optimizer.release_grads = true;
    Room room = on_cpu(100 * MIB);
    Choice choice;
    CHECK(search_settings(&choice, &saved, &room));
    char *flags_text;
    Settings chosen = choice_as_flags(&flags_text, &choice.settings, &saved);
    CHECK_CONTAINS(flags_text, "--weights disk");
    CHECK_THAT(!strstr(flags_text, "=false"), "%s", flags_text);
    Error error;
    CHECK_SUCCEEDS(settings_check_optimizer(&chosen, &error));
    free(flags_text);
    settings_free(&saved);
}

static void check_remedies(const char *line, Room room, const char *wanted) {
    Settings settings = test_settings(line, NULL);
    CHECK(!search_settings(&(Choice){0}, &settings, &room));
    Error error = {""};
    remedy_add(&error, &settings, &room);
    check_text(error.message + strlen("; not one row fits: "), wanted);
    settings_free(&settings);
}

QUICK_TEST(search_names_only_remedies_that_work) {
    Room room = on_cpu(100 * MIB);
    check_remedies(AUTO "--batch 1 --recompute=false --moment2 factored", room,
                   "leave out --recompute=false, or make room");
    check_remedies(AUTO "--batch 1 --weights device --release-grads=false", room,
                   "leave out --weights device --release-grads=false, or make room");
    check_remedies("--optimizer auto --model llama-tiny --batch 1 --context 65536", room,
                   "lower --seq-len, or make room");
    check_remedies(AUTO "--batch 1", on_cpu(0), "make room");
    room.is_disk_in_ram = true;
    check_remedies(AUTO "--batch 1 --disk-dir ram", room,
                   "give --disk-dir a folder on a disk (ram is itself in RAM), or make room");
}

QUICK_TEST(search_advises_a_long_sample_to_be_shorter) {
    Settings trained = test_settings("--model llama-tiny --context 1000000", NULL);
    Settings settings = test_settings("sample model", &trained.shape);
    settings.batch = 1;
    settings.seq_len = 900000;
    Backend cpu = {.traits = device_traits(DEVICE_CPU, 1)};
    Footprint plan = engine_plan(&settings, MODE_SAMPLE, cpu.traits);
    Room tight = on_cpu(footprint_budgeted_bytes(&plan) - 1), tighter = on_cpu(100 * MIB);
    Error error;
    CHECK_REFUSES(fit_check_within(&settings, MODE_SAMPLE, &cpu, &tight.host, &error),
                  "; or lower --tokens");
    CHECK_REFUSES(fit_check_within(&settings, MODE_SAMPLE, &cpu, &tighter.host, &error),
                  "not one row fits: lower --tokens");
    settings_free(&settings);
    settings_free(&trained);
}

QUICK_TEST(search_as_advice_starts_from_the_variant_that_was_named) {
    const char *line = SHAPE "--optimizer 4bit --accumulate 3";
    int64_t bytes = bytes_of(line, on_cpu(0));
    check_choice(line, on_cpu(bytes), "");
    check_choice(line, on_cpu(bytes - 1), "--batch 4 --accumulate 6 --eval-batches 40");
    check_choice("compare --optimizers adamw " SHAPE, on_gpu(600 * MIB), "--state host");
}

static void check_advice(const char *command, Mode mode, int64_t bytes, const char *wanted) {
    Settings trained = test_settings(SHAPE, NULL);
    Settings settings = test_settings(command, &trained.shape);
    Backend cpu = {.traits = device_traits(DEVICE_CPU, 1)};
    Room room = on_cpu(bytes);
    Error error;
    CHECK(!fit_check_within(&settings, mode, &cpu, &room.host, &error));
    CHECK_CONTAINS(error.message, wanted);
    settings_free(&settings);
    settings_free(&trained);
}

QUICK_TEST(search_advises_inference_with_its_own_flags) {
    const char *eval = "eval model --data text --batch 256";
    check_advice(eval, MODE_EVALUATE, 350 * MIB, "; --batch 32 would fit, in ");
    check_advice("sample model", MODE_SAMPLE, 150 * MIB, "; --precision bf16 would fit");
    check_advice("sample model", MODE_SAMPLE, MIB, "; not one row fits: make room, or use a small");
    if (fit_disk_is_in_ram(&(Settings){0})) test_skip("TMPDIR is in RAM");
    check_advice("chat model", MODE_SAMPLE, 90 * MIB, "; --weights disk would fit");
    check_advice("chat model --precision fp32", MODE_SAMPLE, 150 * MIB, "; --weights disk would");
}

TEST(search_advises_after_an_allocation_has_failed) {
    Settings settings = test_settings(SHAPE "--batch 64", NULL);
    Backend cpu = {.traits = device_traits(DEVICE_CPU, 1)};
    Error error = {"cannot allocate"};
    fit_advise_after_failure(&error, &settings, MODE_TRAIN,
                             &(Machine){.device = &cpu, .host = &cpu}, SPACE_DEVICE);
    CHECK_CONTAINS(error.message, "cannot allocate; --batch ");
    CHECK_CONTAINS(error.message, " --accumulate ");
    CHECK_CONTAINS(error.message, " would take only ");
    settings_free(&settings);
}

// The forward pass stands in for a run that is slow to plan, so it may never need more.
TEST(search_rules_out_nothing_that_fits_by_its_forward_pass) {
    static const char *const models[] = {SHAPE, "--layers 1 --batch 1", "--model llama-tiny"};
    for (int i = 0; i < LENGTH(models) * TIER_COUNT * 2 * 2; i++) {
        char *line = heap_format("%s --weights %s --optimizer minimal --recompute --clip 0 "
                                 "--release-grads --state %s",
                                 models[i / 12], tier_names[i / 4 % 3], i & 2 ? "swap" : "disk");
        Settings settings = test_settings(line, NULL);
        DeviceKind kind = i & 1 ? DEVICE_CUDA : DEVICE_CPU;
        Footprint plan = engine_plan(&settings, MODE_TRAIN, device_traits(kind, 1));
        Room exact = room_of(kind, footprint_budgeted_bytes(&plan), room_ram_needed(&plan));
        Error error;
        CHECK_THAT(room_holds(&plan, &exact, &settings, &error), "%s", error.message);
        settings_free(&settings);
        free(line);
    }
}

// The threads that a run starts, by what it must map beyond its plan.
static int64_t threads_of(const char *line) {
    Settings settings = test_settings(line, NULL);
    Room room = on_cpu(NO_LIMIT);
    Footprint plan = engine_plan(&settings, MODE_TRAIN, room.device);
    room.host.mappings.bytes = room_ram_needed(&plan) - room.device.workspace_bytes + 6 * MIB;
    int64_t threads = 0;
    for (; !room_holds(&plan, &room, &settings, &(Error){0}); threads++)
        room.host.mappings.bytes += limits_stack_bytes();
    settings_free(&settings);
    return threads;
}

QUICK_TEST(search_counts_the_threads_that_move_bytes) {
    CHECK_EQUAL(threads_of(""), 0);
    CHECK_EQUAL(threads_of("--state disk"), 4);
    CHECK_EQUAL(threads_of("--weights host"), 2);
    CHECK_EQUAL(threads_of("--weights disk --state host"), 4);
    CHECK_EQUAL(threads_of("--weights disk --state disk"), 6);
    CHECK_EQUAL(threads_of("--weights disk --state swap"), 6);
}

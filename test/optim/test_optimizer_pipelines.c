// The placements on a device that is truly asynchronous: the same bits in any order of the
// streams, and exactly the traffic and the waits that each placement promises.
#include "cpu/cpu.h"
#include "test/support/lazy_device.h"
#include "test/support/optimizer_rig.h"
#include "test/support/test.h"

static const Backend *cpu, *lazy;

static void open_devices(void) {
    cpu = cpu_open(cpu_best_isa(), 1);
    lazy = lazy_device_open(cpu);
}

static void close_devices(void) {
    lazy->close();
    cpu->close();
}

static void check_any_order(const char *name, OptimizerSettings settings, int orders) {
    settings.batch_bytes = 64 * KIB; // several batches from a file too
    settings.variant.state = PLACEMENT_DEVICE;
    Result wanted = result_of_run(&settings, 3, cpu, cpu);
    for (Placement placement = 0; placement < PLACEMENT_COUNT; placement++) {
        settings.variant.state = placement;
        for (int order = 0; order < orders; order++) {
            test_note("%s, --state %s, order %d", name, placement_names[placement], order);
            result_check_same(result_of_run(&settings, 3, lazy, cpu), wanted);
        }
    }
}

QUICK_TEST(optimizer_pipelines_give_the_same_bits_in_any_order) {
    open_devices();
    check_any_order("mixed", rig_settings("mixed"), 2);
    OptimizerSettings settings = rig_settings("kahan");
    settings.variant.moment2 = ENCODING_4BIT;
    settings.rule.l2 = true;
    check_any_order("margins that need the residual", settings, 2);
    settings.variant.master = MASTER_FP32;
    check_any_order("margins that need the master", settings, 2);
    close_devices();
}

TEST(optimizer_pipelines_of_every_preset_give_the_same_bits_in_any_order) {
    open_devices();
    for (int i = 0; i < PRESET_COUNT; i++)
        check_any_order(presets[i].name, rig_settings(presets[i].name), 2);
    close_devices();
}

enum { ROWS = 1024, COLUMNS = 64, MATRIX = ROWS * COLUMNS, VECTOR = 100 };

// What the second step asks of the device, for one matrix and one small vector.
static LazyLog log_of_settings(const OptimizerSettings *settings, float gradient_factor) {
    static const Tensor tensors[] = {
        {.name = "matrix", .rank = 2, .rows = ROWS, .columns = COLUMNS},
        {.name = "vector", .rank = 1, .rows = 1, .columns = VECTOR},
    };
    OptimizerRig *rig = rig_open(settings, tensors, LENGTH(tensors), lazy, lazy_host());
    rig_run(rig, 1, 1);
    lazy_log = (LazyLog){0};
    CHECK(rig_step_scaled(rig, 2, gradient_factor).milliseconds > 0);
    CHECK(lazy_device_is_idle());
    rig_close(rig);
    return lazy_log;
}

static LazyLog log_of_step(const char *preset, Placement placement, float gradient_factor) {
    OptimizerSettings settings = rig_settings(preset);
    settings.variant.state = placement;
    test_note("%s, --state %s", preset, placement_names[placement]);
    return log_of_settings(&settings, gradient_factor);
}

static void check_traffic(LazyLog log, int64_t up, int64_t down) {
    CHECK_EQUAL(log.bytes[STREAM_UPLOAD], up);
    CHECK_EQUAL(log.bytes[STREAM_DOWNLOAD], down);
}

QUICK_TEST(optimizer_resident_state_takes_one_update_and_one_wait) {
    open_devices();
    LazyLog log = log_of_step("mixed", PLACEMENT_DEVICE, 1);
    check_traffic(log, 0, 0);
    CHECK_EQUAL(log.updates, 1);
    CHECK_EQUAL(log.host_waits, 1);
    close_devices();
}

QUICK_TEST(optimizer_offload_moves_gradients_down_and_weights_up) {
    const int64_t matrix = MATRIX;
    const int64_t all = MATRIX + VECTOR;
    open_devices();
    LazyLog log = log_of_step("offload", PLACEMENT_HOST, 1);
    check_traffic(log, 2 * all, 2 * all);
    CHECK_EQUAL(log.updates, 0);
    check_traffic(log_of_step("adamw", PLACEMENT_HOST, 1), 4 * all, 4 * all);
    check_traffic(log_of_step("disk", PLACEMENT_DISK, 1), 2 * all, 2 * all);
    // Margins need the matrix's gradient once more, and a skipped step needs nothing.
    check_traffic(log_of_step("minimal", PLACEMENT_HOST, 1), 2 * all, 2 * all + 2 * matrix);
    check_traffic(log_of_step("offload", PLACEMENT_HOST, NAN), 0, 0);
    close_devices();
}

QUICK_TEST(optimizer_swap_moves_packed_state_and_waits_once) {
    const int64_t matrix = MATRIX;
    open_devices();
    LazyLog log = log_of_step("swap", PLACEMENT_SWAP, 1);
    check_traffic(log, 12 * matrix, 12 * matrix);
    CHECK_EQUAL(log.host_waits, 1);
    CHECK_EQUAL(log.updates, 16 + 1); // the vector stays on the device
    // fp32 weights are their own masters. The maxima need the old v once more.
    int64_t codes = matrix / 2;
    int64_t scales = matrix / 128 * 4;
    log = log_of_step("4bit", PLACEMENT_SWAP, 1);
    check_traffic(log, 3 * codes + scales, 2 * codes + scales);
    CHECK_EQUAL(log.host_waits, 1);
    close_devices();
}

QUICK_TEST(optimizer_swap_moves_only_its_keys_in_as_many_batches_as_asked) {
    const int64_t matrix = MATRIX;
    open_devices();
    OptimizerSettings settings = rig_settings("swap");
    settings.variant.moment1 = ENCODING_8BIT;
    settings.variant.moment2 = ENCODING_BF16;
    settings.rule.amsgrad = true;
    const int64_t bytes[SWAP_KEY_COUNT] = {4 * matrix, matrix + matrix / 32, 2 * matrix,
                                           2 * matrix};
    for (SwapKey key = 0; key < SWAP_KEY_COUNT; key++) {
        test_note("--swap-keys %s", swap_key_names[key]);
        settings.swap_keys = 1U << key;
        check_traffic(log_of_settings(&settings, 1), bytes[key], bytes[key]);
    }
    settings = rig_settings("swap");
    for (settings.swap_batches = 1; settings.swap_batches < 40; settings.swap_batches += 6) {
        test_note("--swap-batches %d", (int)settings.swap_batches);
        int batches = log_of_settings(&settings, 1).timelines[STREAM_UPLOAD].count;
        CHECK(batches >= settings.swap_batches && batches <= settings.swap_batches * 9 / 8 + 1);
    }
    settings.swap_min_size = VECTOR;
    check_traffic(log_of_settings(&settings, 1), 12 * (matrix + VECTOR), 12 * (matrix + VECTOR));
    settings.swap_min_size = MATRIX + 1;
    check_traffic(log_of_settings(&settings, 1), 0, 0);
    close_devices();
}

// ---- Overlap ----

static bool overlap(Span a, Span b) {
    return a.start < b.end && b.start < a.end;
}

static void check_overlap(Placement placement, Stream fetch_stream, Stream store_stream) {
    OptimizerSettings settings = rig_settings("mixed");
    settings.variant.state = placement;
    settings.swap_min_size = 0;
    settings.batch_bytes = 64 * KIB;
    LazyLog log = log_of_settings(&settings, 1);
    const Timeline *fetches = &log.timelines[fetch_stream];
    const Timeline *updates = &log.timelines[STREAM_COMPUTE];
    const Timeline *stores = &log.timelines[store_stream];
    CHECK(updates->count >= 8 && fetches->count == updates->count &&
          stores->count == updates->count);
    for (int n = 1; n + 1 < updates->count; n++) {
        test_note("--state %s, batch %d", placement_names[placement], n);
        CHECK(overlap(updates->spans[n], fetches->spans[n + 1]));
        CHECK(overlap(updates->spans[n], stores->spans[n - 1]));
    }
}

QUICK_TEST(optimizer_pipelines_fetch_the_next_batch_and_store_the_last_during_an_update) {
    open_devices();
    check_overlap(PLACEMENT_SWAP, STREAM_UPLOAD, STREAM_DOWNLOAD);
    check_overlap(PLACEMENT_HOST, STREAM_DOWNLOAD, STREAM_UPLOAD);
    check_overlap(PLACEMENT_DISK, STREAM_DOWNLOAD, STREAM_UPLOAD);
    close_devices();
}

// ---- Part of the state ----

TEST(optimizer_pipelines_give_the_same_bits_for_all_fractions_and_keys) {
    static const char *const names[] = {"mixed", "kahan", "split", "4bit", "minimal"};
    static const double fractions[] = {0, 0.4, 0.7, 1};
    open_devices();
    for (int i = 0; i < LENGTH(names); i++) {
        OptimizerSettings settings = rig_settings(names[i]);
        settings.rule.amsgrad = settings.variant.master == MASTER_KAHAN;
        settings.rule.l2 = true;
        Result wanted = result_of_run(&settings, 2, cpu, cpu);
        for (unsigned run = 0; run < 16; run++) {
            test_note("%s, run %u", names[i], run);
            OptimizerSettings part = settings;
            part.variant.state = PLACEMENT_SWAP;
            part.swap_keys = run;
            result_check_same(result_of_run(&part, 2, lazy, cpu), wanted);
            part.offload_fraction = fractions[run / 4];
            part.disk_fraction = fractions[run % 4];
            result_check_same(result_of_run(&part, 2, lazy, cpu), wanted);
            part.variant.state = PLACEMENT_DISK; // with device and host for the rest
            result_check_same(result_of_run(&part, 2, lazy, cpu), wanted);
        }
    }
    close_devices();
}

// Of four tensors with 4, 2, 1 and 3 tenths of the state, the tenths in RAM and in the file.
static void check_tenths(Placement placement, double offload, double disk, int in_ram,
                         int in_file) {
    const int64_t tenth = 1024;
    const int64_t rows[] = {4, 2, 1, 3};
    Tensor tensors[LENGTH(rows)];
    for (int i = 0; i < LENGTH(rows); i++)
        tensors[i] = (Tensor){.rank = 2, .rows = rows[i], .columns = tenth};
    OptimizerSettings settings = rig_settings("mixed");
    settings.variant.state = placement;
    settings.offload_fraction = offload;
    settings.disk_fraction = disk;
    test_note("--state %s, fractions %g and %g", placement_names[placement], offload, disk);
    Optimizer *optimizer = optimizer_create(&settings, tensors, LENGTH(tensors));
    Arena arena = {0};
    optimizer_layout(optimizer, &arena);
    Space ram = placement == PLACEMENT_SWAP ? SPACE_PINNED : SPACE_HOST;
    CHECK_EQUAL(arena.bytes[SPACE_DEVICE][USE_MOMENTS], 8 * tenth * (10 - in_ram - in_file));
    CHECK_EQUAL(arena.bytes[ram][USE_MOMENTS], 8 * tenth * in_ram);
    CHECK_EQUAL(optimizer_disk_bytes(optimizer, USE_MOMENTS), 8 * tenth * in_file);
    CHECK_EQUAL(optimizer_disk_bytes(optimizer, USE_MASTERS), 4 * tenth * in_file);
    optimizer_destroy(optimizer);
}

QUICK_TEST(optimizer_pipelines_cut_a_fraction_at_the_nearest_tensor) {
    check_tenths(PLACEMENT_HOST, 0, 1, 0, 0);
    check_tenths(PLACEMENT_HOST, 0.49, 0.5, 4, 0);
    check_tenths(PLACEMENT_HOST, 0.51, 1, 6, 0);
    check_tenths(PLACEMENT_SWAP, 0.8, 0.5, 7, 0);
    check_tenths(PLACEMENT_DISK, 1, 1, 0, 10);
    check_tenths(PLACEMENT_DISK, 1, 0, 10, 0);
    check_tenths(PLACEMENT_DISK, 0.7, 0.6, 3, 4);
}

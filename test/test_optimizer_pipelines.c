// Offload and swap on a device that is truly asynchronous: the same bits in any order of the
// streams, and exactly the traffic and the waits that each placement promises.
#include "cpu/cpu.h"
#include "test/lazy_device.h"
#include "test/rig.h"
#include "test/test.h"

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
        check_any_order(presets[i].name, rig_settings(presets[i].name), 3);
    close_devices();
}

enum { ROWS = 1024, COLUMNS = 64, MATRIX = ROWS * COLUMNS, VECTOR = 100 };

// What the second step asks of the device, for one matrix and one small vector.
static LazyLog log_of_step(const char *preset, Placement placement, float gradient_factor) {
    static const Tensor tensors[] = {
        {.name = "matrix", .rank = 2, .rows = ROWS, .columns = COLUMNS},
        {.name = "vector", .rank = 1, .rows = 1, .columns = VECTOR},
    };
    OptimizerSettings settings = rig_settings(preset);
    settings.variant.state = placement;
    test_note("%s, --state %s", preset, placement_names[placement]);
    Rig *rig = rig_open(&settings, tensors, LENGTH(tensors), lazy, cpu);
    rig_run(rig, 1, 1);
    lazy_log = (LazyLog){0};
    CHECK(rig_step_scaled(rig, 2, gradient_factor).milliseconds > 0);
    CHECK(lazy_device_is_idle());
    rig_close(rig);
    return lazy_log;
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

TEST(optimizer_swap_lets_an_upload_an_update_and_a_download_overlap) {
    open_devices();
    int unordered = 0;
    for (int i = 0; i < 5; i++) unordered += log_of_step("swap", PLACEMENT_SWAP, 1).unordered;
    CHECK(unordered > 0);
    close_devices();
}

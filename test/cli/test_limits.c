// The system's limits: read from files that the tests write, and met by the program under ulimit.
// Tests that measure or bound memory are not QUICK_TESTs, as a sanitizer maps terabytes.
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cli/flags/flag_value.h"
#include "cli/machine/engine.h"
#include "cli/machine/fit.h"
#include "cli/machine/fit_disk.h"
#include "core/io/file.h"
#include "test/support/command_lines.h"
#include "test/support/program.h"

// 3.2 million parameters, and next to no activations.
#define WIDE_MODEL                                                                                 \
    "--layers 4 --heads 4 --width 256 --context 8 --batch 1 --device cpu --threads 1 "             \
    "--eval-batches 1 --sample-every 0 "

static void put(const char *folder, const char *name, const char *text) {
    Error error;
    CHECK(folder_create(folder, &error));
    char *path = path_join(folder, name);
    test_write_file(path, text, (int64_t)strlen(text));
    free(path);
}

static void check_limit(const Limit *limit, int64_t bytes, const char *name) {
    CHECK_EQUAL(limit->bytes, bytes);
    CHECK_CONTAINS(limit->name, name);
}

QUICK_TEST(limits_of_version_2_cgroups) {
    CHECK_EQUAL(limits_on_memory(".").with_swap.bytes, NO_LIMIT);
    put("proc", "meminfo", "MemFree: 1 kB\nMemAvailable:    900 kB\nSwapFree:  100 kB\n");
    put("proc/self", "cgroup", "nonsense\n0::/a/b\n");
    put("sys/fs/cgroup/a/b", "memory.max", "max\n");
    MemoryLimits limits = limits_on_memory(".");
    check_limit(&limits.ram, 900 * KIB, "MemAvailable");
    check_limit(&limits.with_swap, 1000 * KIB, "MemAvailable");

    put("sys/fs/cgroup/a/b", "memory.max", "400000\n");
    put("sys/fs/cgroup/a", "memory.max", "500000\n");
    put("sys/fs/cgroup/a", "memory.current", "450000\n");
    put("sys/fs/cgroup/a", "memory.stat",
        "file 440000\ninactive_file 200000\nactive_file 30000\nslab_reclaimable 4000\n");
    put("sys/fs/cgroup", "memory.swap.max", "700\n");
    put("sys/fs/cgroup", "memory.swap.current", "200\n");
    limits = limits_on_memory(".");
    check_limit(&limits.ram, 284000, "cgroup/a/memory.max (488 KiB)");
    check_limit(&limits.with_swap, 284500, "cgroup/a/memory.max");

    put("sys/fs/cgroup/a/b", "cpu.max", "max 100000\n");
    CHECK_EQUAL(limits_on_cores("."), NO_LIMIT);
    put("sys/fs/cgroup/a", "cpu.max", "125000 50000\n");
    CHECK_EQUAL(limits_on_cores("."), 3);
}

QUICK_TEST(limits_of_version_1_cgroups_in_a_container) {
    const char *memory = "sys/fs/cgroup/memory";
    put("proc", "meminfo", "MemAvailable: 900 kB\nSwapFree: 100 kB\n");
    put("proc/self", "cgroup", "5:cpuset:/\n4:memory:/docker/1\n3:cpuacct,cpu:/docker/1\n0::/\n");
    put(memory, "memory.limit_in_bytes", "9223372036854771712\n");
    CHECK_EQUAL(limits_on_memory(".").ram.bytes, 900 * KIB);
    put(memory, "memory.limit_in_bytes", "500000\n");
    put(memory, "memory.usage_in_bytes", "300000\n");
    put(memory, "memory.stat", "active_file 1\ntotal_inactive_file 50000\ntotal_active_file 6\n");
    put(memory, "memory.memsw.limit_in_bytes", "520000\n");
    put(memory, "memory.memsw.usage_in_bytes", "310000\n");
    MemoryLimits limits = limits_on_memory(".");
    check_limit(&limits.ram, 250006, "memory/memory.limit_in_bytes");
    check_limit(&limits.with_swap, 260006, "memory/memory.memsw.limit_in_bytes");

    put("sys/fs/cgroup/cpu", "cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "-1\n");
    CHECK_EQUAL(limits_on_cores("."), NO_LIMIT);
    put("sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000\n");
    CHECK_EQUAL(limits_on_cores("."), 1);
}

QUICK_TEST(limits_on_ram_refuse_only_what_cannot_fit) {
    Settings settings = test_settings(WIDE_MODEL, NULL);
    Backend cpu = {.traits = device_traits(DEVICE_CPU, 1)};
    Footprint plan = engine_plan(&settings, MODE_TRAIN, cpu.traits);
    MemoryLimits limits = {.ram = {MIB, "the group"},
                           .with_swap = {footprint_budgeted_bytes(&plan), "the group"},
                           .mappings = {.bytes = NO_LIMIT}};
    Error error;
    CHECK(fit_check_within(&settings, MODE_TRAIN, &cpu, &limits, &error));
    limits.with_swap.bytes--;
    CHECK(!fit_check_within(&settings, MODE_TRAIN, &cpu, &limits, &error));
    CHECK_CONTAINS(error.message, "out of memory: the group leaves");
    CHECK_CONTAINS(error.message, "with swap");
    CHECK_CONTAINS(error.message, "; --recompute would fit");
    settings_free(&settings);
}

// The least limit on mappings that is accepted, less what the plan takes.
static int64_t mappings_beyond_plan(int ranks) {
    Settings settings = test_settings(WIDE_MODEL, NULL);
    settings.optimizer.ranks = ranks;
    Backend cpu = {.traits = device_traits(DEVICE_CPU, 1)};
    Footprint plan = engine_plan(&settings, MODE_TRAIN, cpu.traits);
    MemoryLimits limits = {.ram = {.bytes = NO_LIMIT}, .with_swap = {.bytes = NO_LIMIT}};
    int64_t too_few = 0, enough = 64 * GIB;
    while (enough - too_few > 1) {
        Error error;
        limits.mappings.bytes = (too_few + enough) / 2;
        if (fit_check_within(&settings, MODE_TRAIN, &cpu, &limits, &error))
            enough = limits.mappings.bytes;
        else
            too_few = limits.mappings.bytes;
    }
    settings_free(&settings);
    return enough - footprint_budgeted_bytes(&plan);
}

TEST(limits_on_mappings_count_the_thread_that_talks_to_other_ranks) {
    CHECK_EQUAL(mappings_beyond_plan(2) - mappings_beyond_plan(1), limits_stack_bytes());
}

// Planning its 53 trillion parameters in pieces would take minutes.
TEST(limits_refuse_a_vast_model_without_planning_its_state) {
    Backend cpu = {.traits = device_traits(DEVICE_CPU, 1)};
    MemoryLimits limits = {.ram = {GIB, "the group"},
                           .with_swap = {GIB, "the group"},
                           .mappings = {.bytes = NO_LIMIT}};
    static const char *const cases[][2] = {
        {"--width 65536 --layers 1024", "and this needs"},
        {"--width 65536 --layers 1024 --optimizer disk", "and the forward pass alone needs"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        Settings settings = test_settings(cases[i][0], NULL);
        Error error;
        CHECK(!fit_check_within(&settings, MODE_TRAIN, &cpu, &limits, &error));
        CHECK_CONTAINS(error.message, cases[i][1]);
        CHECK_CONTAINS(error.message, "not one row fits");
        settings_free(&settings);
    }
}

// The KiB that the program needs just to start, which a build with CUDA multiplies.
static int least_ulimit(char flag) {
    int kib = 2048;
    while (test_shell("ulimit -%c %d; $TRAIN --version", flag, kib).status != 0) {
        kib += 2048;
        CHECK(kib < GIB / KIB);
    }
    return kib;
}

// The advice must be good under the same limit, through a save.
TEST(limits_of_ulimit_on_memory_are_named_with_flags_that_fit) {
    for (const char *flag = "vd"; *flag; flag++) {
        const char *train = "$TRAIN " WIDE_MODEL "--steps 1 --out run";
        int limit = least_ulimit(*flag) + 60 * 1024;
        Outcome refused = test_shell("rm -rf run; ulimit -%c %d; %s", *flag, limit, train);
        CHECK_EQUAL(refused.status, 1);
        char named[64];
        snprintf(named, sizeof named, "ulimit -%c (%d", *flag, limit / 1024);
        CHECK_CONTAINS(refused.err, named);
        CHECK(!file_exists("run"));
        const char *advice = strstr(refused.err, "--optimizer");
        CHECK_THAT(advice && strstr(advice, " would fit"), "%s", refused.err);
        Outcome advised = test_shell("ulimit -%c %d; %s %.*s", *flag, limit, train,
                                     (int)(strstr(advice, " would fit") - advice), advice);
        CHECK_THAT(advised.status == 0, "%s", advised.err);
    }
    int tight = least_ulimit('v') + 22 * 1024;
    CHECK_CONTAINS(
        test_shell("ulimit -v %d; $TRAIN sample run --device cpu --threads 1", tight).err,
        "ulimit -v");
    CHECK_CONTAINS(
        test_shell("ulimit -v %d; $TRAIN eval run --data $ROOT/train.c --device cpu --threads 1",
                   tight)
            .err,
        "ulimit -v");
    CHECK_CONTAINS(test_shell("ulimit -s 8192; ulimit -v %d; $TRAIN --threads 16", tight).err,
                   "cannot start 16 threads");
}

// The shell counts in blocks of 512 bytes.
TEST(limits_of_ulimit_on_files_are_found_before_the_first_step) {
    const char *train = "ulimit -f 20000; $TRAIN " WIDE_MODEL "--steps 1 --out run";
    Outcome refused = test_shell("%s", train);
    CHECK_EQUAL(refused.status, 1);
    CHECK_CONTAINS(refused.err, "a checkpoint needs a file of 24.");
    CHECK(!file_exists("run"));
    CHECK_EQUAL(test_shell("%s --no-save", train).status, 0);
    CHECK_CONTAINS(test_shell("%s2 --no-save --optimizer disk", train).err, "--disk-fraction");
    CHECK_CONTAINS(test_shell("touch file; $TRAIN " SMALL_MODEL "--out file/run").err,
                   "file: is a file, so file/run cannot");
}

static int64_t file_bytes(const char *path) {
    struct stat status;
    CHECK(stat(path, &status) == 0);
    return status.st_size;
}

TEST(limits_foresee_the_size_of_a_checkpoint) {
    const char *const lines[] = {WIDE_MODEL "--optimizer kahan", WIDE_MODEL "--optimizer minimal",
                                 WIDE_MODEL "--optimizer disk --moment1 4bit --freeze h.0.*"};
    for (int i = 0; i < LENGTH(lines); i++) {
        test_note("%s", lines[i]);
        CHECK_EQUAL(test_shell("rm -rf run; $TRAIN %s --steps 1 --out run", lines[i]).status, 0);
        Settings settings = test_settings(lines[i], NULL);
        Footprint plan = engine_plan(&settings, MODE_TRAIN, device_traits(DEVICE_CPU, 1));
        CHECK_NEAR(plan.saved_weights_bytes, file_bytes("run/latest/model.safetensors"), 24 * KIB);
        CHECK_NEAR(plan.saved_state_bytes, file_bytes("run/latest/optimizer.safetensors"),
                   24 * KIB);
        settings_free(&settings);
    }
}

static int64_t added_bytes(const char *line, int64_t steps_done) {
    Settings settings = test_settings(line, NULL);
    Footprint footprint = {.saved_weights_bytes = 4, .saved_state_bytes = 6};
    int64_t bytes =
        fit_checkpoint_bytes(&settings, &footprint, (DiskWork){"run", steps_done, 100, false});
    settings_free(&settings);
    return bytes;
}

QUICK_TEST(limits_count_the_checkpoints_held_at_once) {
    CHECK_EQUAL(added_bytes("--save-every 10 --keep 2", 0), 30);
    CHECK_EQUAL(added_bytes("--save-every 10 --keep 50", 0), 100);
    CHECK_EQUAL(added_bytes("--save-every 60 --keep 50", 0), 20);
    CHECK_EQUAL(added_bytes("--save-every 0", 0), 10);
    CHECK_EQUAL(added_bytes("--no-save", 0), 0);
    // The best may be one more.
    CHECK_EQUAL(added_bytes("--save-every 10 --keep 2 --eval-every 50", 0), 40);
    CHECK_EQUAL(added_bytes("--save-every 0 --eval-every 50", 0), 20);
    put("run/step-000010", "file", "0123456789");
    put("run/step-000020", "file", "0123456789");
    CHECK_EQUAL(added_bytes("--resume run --save-every 10 --keep 2", 20), 20);
    CHECK_EQUAL(added_bytes("--resume run --save-every 10 --keep 2 --val-fraction 0", 20), 10);
    CHECK_EQUAL(added_bytes("--resume run --save-every 10 --keep 4 --val-fraction 0", 20), 30);
    CHECK_EQUAL(added_bytes("--resume run --save-every 10 --keep 1", 20), 10);
    put("run/step-000030.partial", "file", "0123456");
    CHECK_EQUAL(added_bytes("--resume run --save-every 10 --keep 2 --val-fraction 0", 20), 3);
}

QUICK_TEST(limits_of_the_disk_come_with_advice) {
    struct statvfs disk;
    CHECK(statvfs(".", &disk) == 0);
    Footprint footprint = {.saved_state_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) / 5 * 2};
    Settings settings = test_settings("--save-every 10 --keep 2", NULL);
    DiskWork work = {"not/yet/made", 0, 100, false};
    Error error;
    CHECK(!fit_check_disk(&settings, &footprint, work, &error));
    CHECK_CONTAINS(error.message, "too little disk: not/yet/made has");
    CHECK_CONTAINS(error.message, "use --keep 1, or");
    settings.keep = 1;
    CHECK(fit_check_disk(&settings, &footprint, work, &error));
    footprint.bytes[USE_MOMENTS][TIER_DISK] = footprint.saved_state_bytes;
    CHECK(!fit_check_disk(&settings, &footprint, work, &error));
    CHECK_CONTAINS(error.message, "for --state disk; use --save-every 0");
    settings_free(&settings);
}

static double peak_bytes(const char *path) {
    return program_json_number(test_read_file(NULL, path), NULL, "peak_resident_bytes");
}

TEST(limits_peak_memory_is_not_that_of_the_parent_process) {
    volatile char *ballast = test_allocate(256 * MIB, 1);
    for (int64_t i = 0; i < 256 * MIB; i += 4 * KIB) ballast[i] = 1;
    CHECK_EQUAL(
        test_shell("exec \"$TRAIN\" " SMALL_MODEL "--device cpu --steps 1 --out run").status, 0);
    CHECK(peak_bytes("run/summary.json") > MIB && peak_bytes("run/summary.json") < 128 * MIB);
}

// The summary is written before the checkpoint, so each process saves twice. A copy of the smallest
// thing that a resume reads, the 4-bit moments, would take 3 MiB.
TEST(limits_resuming_takes_no_more_memory_than_starting) {
    const char *const changes[][2] = {{"adamw", "adamw"},
                                      {"4bit", "4bit"},
                                      {"disk", "disk"},
                                      {"adamw", "4bit"},
                                      {"4bit", "factored"}};
    for (int i = 0; i < LENGTH(changes); i++) {
        for (int side = 0; side < 2; side++)
            if (!file_exists(changes[i][side]))
                test_train(WIDE_MODEL "--steps 4 --stop-after 2 --save-every 1 --keep 1 "
                                      "--optimizer %s --out %s",
                           changes[i][side], changes[i][side]);
        test_note("from %s to %s", changes[i][0], changes[i][1]);
        test_shell("rm -rf resumed; cp %s/summary.json started.json", changes[i][1]);
        test_train("--resume %s --optimizer %s --out resumed --stop-after 3 --threads 1 "
                   "--device cpu",
                   changes[i][0], changes[i][1]);
        double extra = peak_bytes("resumed/summary.json") - peak_bytes("started.json");
        CHECK_THAT(extra <= MIB, "resuming took %.0f bytes more", extra);
    }
}

// The plot holds the curve for a moment, at 16 bytes a step in each of a few copies.
TEST(limits_memory_is_flat_over_20000_steps) {
    const char *train = "--layers 1 --heads 1 --width 8 --context 4 --batch 1 --device cpu "
                        "--threads 1 --steps 20000 --eval-every 100 --eval-batches 1 "
                        "--save-every 1000 --sample-every 500 --quiet";
    test_train("%s --stop-after 2000 --out early", train);
    test_train("%s --out late", train);
    double growth = peak_bytes("late/summary.json") - peak_bytes("early/summary.json");
    CHECK_THAT(growth <= MIB, "the peak grew by %.0f bytes", growth);
}

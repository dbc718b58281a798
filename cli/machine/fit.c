#include "cli/machine/fit.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/flags/resolve.h"
#include "cli/machine/engine.h"
#include "cli/machine/job.h"
#include "optim/presets.h"

// What a run maps beyond its plan: the arenas' alignment, and the buffers of files and plots.
#define UNPLANNED_BYTES (6 * MIB)

// Allowances on a GPU. The driver loads a kernel at its first launch, cuBLAS takes a pool of its
// own, and NCCL takes its buffers at the first collective.
#define KERNELS_HEADROOM_BYTES (256 * MIB)
#define CUBLAS_HEADROOM_BYTES (128 * MIB)
#define NCCL_HEADROOM_BYTES (512 * MIB)

int64_t fit_gpu_headroom(const Settings *settings) {
    return KERNELS_HEADROOM_BYTES +
           (settings->machine.matmul == CUDA_MATMUL_CUBLAS ? CUBLAS_HEADROOM_BYTES : 0) +
           (settings->optimizer.ranks > 1 ? NCCL_HEADROOM_BYTES : 0);
}

// A budget, and the host's limits beside it.
typedef struct {
    Budget budget;
    int64_t ram_bytes, pinned_bytes, mapped_bytes;
} Room;

static int64_t ram_needed(const Footprint *footprint) {
    return footprint->device.kind == DEVICE_CPU ? footprint_budgeted_bytes(footprint)
                                                : footprint_total(footprint, TIER_HOST);
}

// The CPU's workspace and OpenMP threads are mapped already. The threads that move state are not:
// two for a state file, two for the copies of the CPU's streams, and one for its exchanges with
// other ranks.
static int64_t mappings_needed(const Settings *settings, const Footprint *footprint, Mode mode) {
    bool is_cpu = footprint->device.kind == DEVICE_CPU;
    Placement state = mode == MODE_TRAIN ? settings->optimizer.variant.state : PLACEMENT_DEVICE;
    int64_t threads = 2 * (state == PLACEMENT_DISK) + 2 * (is_cpu && state != PLACEMENT_DEVICE);
    threads += is_cpu && mode == MODE_TRAIN && settings->optimizer.ranks > 1;
    return ram_needed(footprint) - (is_cpu ? footprint->device.workspace_bytes : 0) +
           threads * limits_stack_bytes() + UNPLANNED_BYTES;
}

static bool plan_fits(const Settings *settings, Mode mode, Room room) {
    Footprint footprint = engine_plan(settings, mode, room.budget.device);
    return footprint_budgeted_bytes(&footprint) <= room.budget.bytes &&
           ram_needed(&footprint) <= room.ram_bytes &&
           footprint.pinned_bytes <= room.pinned_bytes &&
           mappings_needed(settings, &footprint, mode) <= room.mapped_bytes;
}

// State that leaves the device is planned piece by piece, which takes minutes for a model far too
// large. The forward pass alone is quick to plan, and rules such a model out.
static bool is_hopeless(const Settings *settings, Room room) {
    return room.budget.mode == MODE_TRAIN &&
           settings->optimizer.variant.state != PLACEMENT_DEVICE &&
           !plan_fits(settings, MODE_EVALUATE, room);
}

static bool fits_in(const Settings *settings, Room room) {
    return !is_hopeless(settings, room) && plan_fits(settings, room.budget.mode, room);
}

static int64_t largest_batch(const Settings *settings, Room room, int64_t most) {
    Settings trial = *settings;
    int64_t fits = 0;
    int64_t too_many = most + 1;
    while (too_many - fits > 1) {
        trial.batch = (fits + too_many) / 2;
        if (fits_in(&trial, room))
            fits = trial.batch;
        else
            too_many = trial.batch;
    }
    return fits;
}

int64_t fit_largest_batch(const Settings *settings, Budget budget, int64_t most) {
    return largest_batch(settings, (Room){budget, INT64_MAX, INT64_MAX, INT64_MAX}, most);
}

// The settings that keep the most of the batch. The lossless presets come first in their table, and
// win a tie.
static Settings best_alternative(const Settings *settings, Room room) {
    Settings best = *settings;
    best.batch = largest_batch(settings, room, settings->batch);
    bool takes_preset = flag_is_for(flag_find("optimizer"), settings->command);
    for (int preset = 0; takes_preset && preset < PRESET_COUNT; preset++) {
        Settings other = settings_with_preset(settings, preset);
        Error illegal;
        if (!settings_check_optimizer(&other, &illegal)) continue;
        other.batch = largest_batch(&other, room, settings->batch);
        if (other.batch > best.batch) best = other;
    }
    return best;
}

// Always returns false, as error_set does.
static bool add_advice(Error *error, const Settings *settings, Room room) {
    Budget budget = room.budget;
    Settings best = best_alternative(settings, room);
    if (best.batch == 0)
        return error_set(error, "%s; not one row fits: %s, or use %s", error->message,
                         settings->command == COMMAND_SAMPLE ? "make room" : "lower --seq-len",
                         budget.device.kind == DEVICE_CUDA ? "--device cpu" : "a smaller model");
    error_set(error, "%s;", error->message);
    if (memcmp(&best.optimizer.variant, &settings->optimizer.variant, sizeof(Variant)) != 0)
        error_set(error, "%s --optimizer %s", error->message, presets[best.preset].name);
    if (best.batch != settings->batch)
        error_set(error, "%s --batch %" PRId64, error->message, best.batch);
    Footprint footprint = engine_plan(&best, budget.mode, budget.device);
    return error_set(error, "%s would fit, in %s", error->message,
                     size_text(footprint_budgeted_bytes(&footprint)).text);
}

// Swap pins the state, and a gradient that is released to the CPU waits in pinned memory. All else
// that is pinned is a few slots, and the tokens.
const char *fit_advice_on_pinning(const Settings *settings, Mode mode) {
    Placement state = settings->optimizer.variant.state;
    if (mode != MODE_TRAIN || state == PLACEMENT_DEVICE)
        return "only the tokens are pinned, so lower --batch, or use --device cpu";
    if (state == PLACEMENT_SWAP)
        return "--state host keeps the state in ordinary RAM, as --optimizer offload does, and "
               "--state device pins nothing for the optimizer";
    return settings->optimizer.release_grads ? "leave out --release-grads, which pins the gradients"
                                             : "--state device pins nothing for the optimizer";
}

bool fit_check_within(const Settings *settings, Mode mode, const Backend *device,
                      const MemoryLimits *limits, Error *error) {
    Room room = {{device->traits, mode, INT64_MAX},
                 limits->with_swap.bytes,
                 limits->ram.bytes,
                 limits->mappings.bytes};
    int64_t free_bytes = 0;
    if (device->traits.kind == DEVICE_CUDA) {
        free_bytes = cuda_free_bytes() + device->traits.workspace_bytes; // already taken
        room.budget.bytes = free_bytes - fit_gpu_headroom(settings);
    }
    Mode measured = is_hopeless(settings, room) ? MODE_EVALUATE : mode;
    const char *what = measured == mode ? "this" : "the forward pass alone";
    Footprint footprint = engine_plan(settings, measured, device->traits);
    FootprintSummary needs = footprint_summary(&footprint);
    int64_t ram = ram_needed(&footprint);
    int64_t mappings = mappings_needed(settings, &footprint, measured);

    if (footprint_budgeted_bytes(&footprint) > room.budget.bytes) {
        error_set(error,
                  "out of device memory: %s has %s free, of which %s are left to the driver, and "
                  "%s needs %s",
                  device->name, size_text(free_bytes).text,
                  size_text(smaller(fit_gpu_headroom(settings), free_bytes)).text, what,
                  needs.text);
    } else if (mappings > room.mapped_bytes) {
        error_set(error, "out of memory: %s leaves %s, and %s must map %s more, to have %s",
                  limits->mappings.name, size_text(room.mapped_bytes).text, what,
                  size_text(mappings).text, needs.text);
    } else if (ram > room.ram_bytes) {
        error_set(error, "out of memory: %s leaves %s%s, and %s needs %s", limits->with_swap.name,
                  size_text(room.ram_bytes).text,
                  room.ram_bytes > limits->ram.bytes ? " with swap" : "", what, needs.text);
    } else if (footprint.pinned_bytes > room.pinned_bytes) {
        return error_set(
            error, "out of memory: %s leaves %s, and this pins %s, which cannot be swapped; %s",
            limits->ram.name, size_text(room.pinned_bytes).text,
            size_text(footprint.pinned_bytes).text, fit_advice_on_pinning(settings, mode));
    } else {
        if (ram > limits->ram.bytes)
            warning("%s leaves %s, and this needs %s of RAM: it will swap, and be slow",
                    limits->ram.name, size_text(limits->ram.bytes).text, size_text(ram).text);
        return true;
    }
    return add_advice(error, settings, room);
}

static void divide_among(Limit *limit, int count) {
    if (count == 1) return;
    size_t used = strlen(limit->name);
    snprintf(limit->name + used, sizeof limit->name - used, ", divided among %d ranks,", count);
    limit->bytes /= count;
}

bool fit_check(const Settings *settings, Mode mode, const Machine *machine, Error *error) {
    MemoryLimits limits = limits_on_memory(LIMITS_SYSTEM_ROOT);
    divide_among(&limits.ram, job_ranks_on_machine());
    divide_among(&limits.with_swap, job_ranks_on_machine());
    return fit_check_within(settings, mode, machine->device, &limits, error);
}

// If no GPU has the room, the advice is for the first.
bool fit_choose_gpu(const Settings *settings, Mode mode, Machine *machine, Error *error) {
    if (fit_check(settings, mode, machine, error)) return true;
    Error later;
    while (machine_take_next_gpu(machine, &settings->machine))
        if (fit_check(settings, mode, machine, &later)) return true;
    return false;
}

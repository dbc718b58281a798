#include "cli/machine/room.h"

#include <stdio.h>

#include "cli/machine/engine.h"
#include "cli/machine/fit_disk.h"
#include "cli/machine/job.h"

// What a run maps beyond its plan: the arenas' alignment, and the buffers of files and plots.
#define UNPLANNED_BYTES (6 * MIB)

// A budget of RAM bounds the peak RSS. The program, its tokenizer and its data get the first of
// these, so that equal budgets give equal choices. If they hold much already, they get that and the
// second, for loading and saving.
#define PROGRAM_BYTES (32 * MIB)
#define BUFFER_BYTES (16 * MIB)

// Allowances on a GPU. The driver loads a kernel at its first launch, cuBLAS takes a pool of its
// own, and NCCL takes its buffers at the first collective.
#define CONTEXT_BYTES (512 * MIB)
#define KERNELS_HEADROOM_BYTES (256 * MIB)
#define CUBLAS_HEADROOM_BYTES (128 * MIB)
#define NCCL_HEADROOM_BYTES (512 * MIB)

enum { MARGIN_PARTS = 16 }; // one part of the free RAM is left to the other programs

int64_t room_gpu_headroom(const Settings *settings) {
    return KERNELS_HEADROOM_BYTES +
           (settings->machine.matmul == MATMUL_CUBLAS ? CUBLAS_HEADROOM_BYTES : 0) +
           (settings->optimizer.ranks > 1 ? NCCL_HEADROOM_BYTES : 0);
}

int64_t room_gpu_reserve(const Settings *settings) {
    return CONTEXT_BYTES + room_gpu_headroom(settings);
}

int64_t room_program_bytes(void) {
    return larger(PROGRAM_BYTES, limits_resident_bytes() + BUFFER_BYTES);
}

// ---- What there is ----

static void divide_among(Limit *limit, int count) {
    if (count == 1) return;
    size_t used = strlen(limit->name);
    snprintf(limit->name + used, sizeof limit->name - used, ", divided among %d ranks,", count);
    limit->bytes /= count;
}

MemoryLimits room_host_limits(void) {
    MemoryLimits limits = limits_on_memory(LIMITS_SYSTEM_ROOT);
    divide_among(&limits.ram, job_ranks_on_machine());
    divide_among(&limits.with_swap, job_ranks_on_machine());
    return limits;
}

static void bound_card(Room *room, const char *owner, const char *verb, int64_t bytes,
                       int64_t reserve) {
    if (bytes - reserve >= room->card.bytes) return;
    room->card.bytes = bytes - reserve;
    snprintf(room->card.name, sizeof room->card.name,
             "%s has %s %s, of which %s are left to the driver", owner, size_text(bytes).text, verb,
             size_text(smaller(reserve, bytes)).text);
}

static void bound_ram(Room *room, const char *flag, int64_t budget) {
    int64_t held = room_program_bytes();
    Limit limit = {.bytes = larger(budget - held, 0)};
    snprintf(limit.name, sizeof limit.name, "%s (%s), less %s for the program and its data,", flag,
             size_text(budget).text, size_text(held).text);
    if (limit.bytes < room->host.ram.bytes) room->host.ram = limit;
    if (limit.bytes < room->host.with_swap.bytes) room->host.with_swap = limit;
}

static Room room_within(const Settings *settings, Mode mode, DeviceTraits device,
                        MemoryLimits limits) {
    bool is_gpu = device.kind == DEVICE_CUDA;
    const MachineSettings *machine = &settings->machine;
    Room room = {.device = device,
                 .mode = mode,
                 .card = {.bytes = NO_LIMIT},
                 .host = limits,
                 .safe_ram_bytes = limits.ram.bytes - limits.ram.bytes / MARGIN_PARTS,
                 .disk_bytes = fit_disk_free_bytes(settings),
                 .is_disk_in_ram = fit_disk_is_in_ram(settings),
                 .is_bf16_faster =
                     is_gpu && (!machine->plain_kernels || machine->matmul == MATMUL_CUBLAS)};
    if (settings->budget && is_gpu)
        bound_card(&room, "--budget", "in all", settings->budget, room_gpu_reserve(settings));
    if (settings->budget && !is_gpu) bound_ram(&room, "--budget", settings->budget);
    if (settings->host_budget) bound_ram(&room, "--host-budget", settings->host_budget);
    return room;
}

Room room_measure(const Settings *settings, Mode mode, const Backend *device,
                  const MemoryLimits *limits) {
    Room room = room_within(settings, mode, device->traits, *limits);
    if (device->traits.kind == DEVICE_CPU) return room;
    int64_t free_bytes = cuda_free_bytes() + device->traits.workspace_bytes; // already taken
    bound_card(&room, device->name, "free", free_bytes, room_gpu_headroom(settings));
    room.is_bf16_faster &= cuda_card().capability >= 80;
    return room;
}

Room room_of_budgets(const Settings *settings, DeviceTraits device, const MemoryLimits *limits) {
    Limit none = {.bytes = NO_LIMIT};
    bool has_budget = settings->host_budget || (settings->budget && device.kind == DEVICE_CPU);
    return room_within(settings, MODE_TRAIN, device,
                       has_budget ? (MemoryLimits){none, none, none} : *limits);
}

Room room_without_swap(Room room) {
    Limit *ram = &room.host.ram;
    ram->bytes = smaller(ram->bytes, room.safe_ram_bytes);
    room.host.with_swap = *ram;
    return room;
}

// ---- What a plan needs ----

int64_t room_ram_needed(const Footprint *footprint) {
    return footprint->device.kind == DEVICE_CPU ? footprint_budgeted_bytes(footprint)
                                                : footprint_total(footprint, TIER_HOST);
}

// The CPU's workspace and the team's threads are mapped already. The threads that move bytes are
// not: two for each file, two for the copies of the CPU's streams, and one for its exchanges with
// other ranks.
static int64_t threads_to_come(const Settings *settings, const Footprint *footprint, Mode mode) {
    bool is_cpu = footprint->device.kind == DEVICE_CPU, trains = mode == MODE_TRAIN;
    Placement state = trains ? settings->optimizer.variant.state : PLACEMENT_DEVICE;
    Tier weights = settings->optimizer.weights;
    int files = (state == PLACEMENT_DISK) + (weights == TIER_DISK ? 1 + trains : 0);
    bool copies = weights == TIER_HOST || state == PLACEMENT_SWAP ||
                  (state != PLACEMENT_DEVICE && weights == TIER_DEVICE);
    return 2 * files + 2 * (is_cpu && copies) + (is_cpu && trains && settings->optimizer.ranks > 1);
}

static int64_t mappings_needed(const Settings *settings, const Footprint *footprint, Mode mode) {
    bool is_cpu = footprint->device.kind == DEVICE_CPU;
    return room_ram_needed(footprint) - (is_cpu ? footprint->device.workspace_bytes : 0) +
           threads_to_come(settings, footprint, mode) * limits_stack_bytes() + UNPLANNED_BYTES;
}

static bool holds_in_mode(Footprint *footprint, const Room *room, const Settings *settings,
                          Mode mode, Error *error) {
    *footprint = engine_plan(settings, mode, room->device);
    const MemoryLimits *host = &room->host;
    const char *what = mode == room->mode ? "this" : "the forward pass alone";
    FootprintSummary needs = footprint_summary(footprint);
    int64_t mappings = mappings_needed(settings, footprint, mode);
    if (footprint_budgeted_bytes(footprint) > room->card.bytes)
        return error_set(error, "out of device memory: %s, and %s needs %s", room->card.name, what,
                         needs.text);
    if (mappings > host->mappings.bytes)
        return error_set(error, "out of memory: %s leaves %s, and %s must map %s more, to have %s",
                         host->mappings.name, size_text(host->mappings.bytes).text, what,
                         size_text(mappings).text, needs.text);
    if (room_ram_needed(footprint) > host->with_swap.bytes)
        return error_set(error, "out of memory: %s leaves %s%s, and %s needs %s",
                         host->with_swap.name, size_text(host->with_swap.bytes).text,
                         host->with_swap.bytes > host->ram.bytes ? " with swap" : "", what,
                         needs.text);
    if (footprint->pinned_bytes > host->ram.bytes)
        return error_set(error,
                         "out of memory: %s leaves %s, and %s pins %s, which cannot be swapped",
                         host->ram.name, size_text(host->ram.bytes).text, what,
                         size_text(footprint->pinned_bytes).text);
    return true;
}

// State that leaves the device is planned piece by piece, which takes minutes for a model far too
// large. The forward pass alone is quick to plan, and rules such a model out.
static bool is_hopeless(Footprint *footprint, const Room *room, const Settings *settings,
                        Error *error) {
    return room->mode == MODE_TRAIN && settings->optimizer.variant.state != PLACEMENT_DEVICE &&
           !holds_in_mode(footprint, room, settings, MODE_EVALUATE, error);
}

int64_t room_file_bytes(const Footprint *footprint, const Settings *settings) {
    return footprint_total(footprint, TIER_DISK) * larger(settings->optimizer.ranks, 1);
}

bool room_holds_files(const Footprint *footprint, const Room *room, const Settings *settings,
                      Error *error) {
    int64_t files = room_file_bytes(footprint, settings);
    return files <= room->disk_bytes ||
           error_set(error,
                     "too little disk: %s are free, and this needs %s; choose another with "
                     "--disk-dir",
                     size_text(room->disk_bytes).text, size_text(files).text);
}

bool room_holds(Footprint *footprint, const Room *room, const Settings *settings, Error *error) {
    return !is_hopeless(footprint, room, settings, error) &&
           holds_in_mode(footprint, room, settings, room->mode, error);
}

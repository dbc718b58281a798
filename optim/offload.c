// Offload: the masters and moments live in RAM, and the CPU updates them (Ren et al.,
// "ZeRO-Offload", 2021). The device keeps only weights and gradients. Those two travel, 4 bytes a
// parameter in bf16, through a few pinned slots:
//
//   download stream   gradients 0   gradients 1   gradients 2
//   the CPU                         update 0      update 1      update 2
//   upload stream                                 weights 0     weights 1     weights 2
//
// The host is the updater, so it waits for each batch, and first of all for the gradient's norm.
#include "optim/placement.h"

// The CPU idles during the first download and the last upload, so batches are many and small.
enum { OFFLOAD_LEAST_BATCHES = 8 };
#define OFFLOAD_BATCH_BYTES (16 * MIB)

static int64_t offload_batch_bytes(const OptimizerSettings *settings, int64_t total_bytes) {
    int64_t most = smaller(settings->batch_bytes, OFFLOAD_BATCH_BYTES);
    return smaller(most, divide_up(total_bytes, OFFLOAD_LEAST_BATCHES));
}

// With a file, four times the bytes are staged. As many more batches keep the slots as small, until
// a transfer would be too short for a disk to reach its speed.
enum { DISK_LEAST_BATCHES = 4 * OFFLOAD_LEAST_BATCHES };
#define DISK_LEAST_BATCH_BYTES MIB

static int64_t disk_batch_bytes(const OptimizerSettings *settings, int64_t total_bytes) {
    int64_t share = larger(divide_up(total_bytes, DISK_LEAST_BATCHES), DISK_LEAST_BATCH_BYTES);
    return smaller(smaller(settings->batch_bytes, OFFLOAD_BATCH_BYTES), share);
}

static void offload_await_fetch(const Backend *device, const Slot *slot) {
    device->host_wait(slot->fetched);
}

// The CPU's kernels are done when they return, which is before the upload is asked for.
static void offload_await_update(const Backend *device, const Slot *slot) {
    (void)device;
    (void)slot;
}

const Route offload_route = {
    .home = SPACE_HOST,
    .cpu_updates = true,
    .staging = SPACE_PINNED,
    .fetch_stream = STREAM_DOWNLOAD,
    .store_stream = STREAM_UPLOAD,
    .batch_bytes = offload_batch_bytes,
    .await_fetch = offload_await_fetch,
    .await_update = offload_await_update,
};

const Route disk_route = {
    .home = SPACE_HOST,
    .in_file = true,
    .cpu_updates = true,
    .staging = SPACE_PINNED,
    .fetch_stream = STREAM_DOWNLOAD,
    .store_stream = STREAM_UPLOAD,
    .batch_bytes = disk_batch_bytes,
    .await_fetch = offload_await_fetch,
    .await_update = offload_await_update,
};

// Copies and fills. Each is checked when it is queued, and moves its bytes when its stream drains.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "test/emulator/runtime.h"

// cudaMemcpy may set this much pageable memory aside and return before it has arrived.
constexpr size_t STAGING_BYTES = 64 << 10;

// Whole pages are handed back rather than written, so that a full-size run needs little memory.
static void deliver_zeros(void *to, size_t bytes) {
    auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    char *first = static_cast<char *>(to);
    size_t head = (page - reinterpret_cast<uintptr_t>(to) % page) % page;
    size_t body = bytes > head ? (bytes - head) / page * page : 0;
    if (body == 0 || madvise(first + head, body, MADV_DONTNEED) != 0) head = body = 0;
    memset(first, 0, head);
    memset(first + head + body, 0, bytes - head - body);
}

static void move_bytes(void *to, const void *from, size_t bytes) {
    if (device_settings().validate_only && (arena_contains(to) || arena_contains(from))) {
        if (!arena_contains(to)) deliver_zeros(to, bytes);
        return;
    }
    arena_open(to, bytes);
    arena_open(from, bytes);
    memcpy(to, from, bytes);
}

struct Route {
    Residence to, from;
};

static Route check_copy(const void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                        const char *user) {
    if (kind != cudaMemcpyDefault) emulator_fault("%s: only cudaMemcpyDefault is emulated", user);
    Route route = {memory_residence(to, bytes, user), memory_residence(from, bytes, user)};
    auto target = reinterpret_cast<uintptr_t>(to);
    auto source = reinterpret_cast<uintptr_t>(from);
    if (target < source + bytes && source < target + bytes)
        emulator_fault("%s was given ranges that overlap", user);
    return route;
}

// A GPU accepts pageable memory here, but then makes the host wait, and nothing overlaps.
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    Route route = check_copy(dst, src, count, kind, "cudaMemcpyAsync");
    if (route.to == Residence::PAGEABLE || route.from == Residence::PAGEABLE)
        emulator_fault("cudaMemcpyAsync of %zu bytes %s pageable memory; use pinned memory", count,
                       route.to == Residence::PAGEABLE ? "to" : "from");
    stream_queue(stream, [=] { move_bytes(dst, src, count); });
    return cudaSuccess;
}

// It runs on the null stream, so it waits for no other. Nor need it wait for its own end, if it is
// within the device or from pageable memory.
cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind) {
    Route route = check_copy(dst, src, count, kind, "cudaMemcpy");
    if (route.to == Residence::DEVICE && route.from == Residence::PAGEABLE &&
        count <= STAGING_BYTES) {
        const char *first = static_cast<const char *>(src);
        stream_queue(nullptr, [dst, staged = std::vector<char>(first, first + count)] {
            move_bytes(dst, staged.data(), staged.size());
        });
        return cudaSuccess;
    }
    stream_queue(nullptr, [=] { move_bytes(dst, src, count); });
    if (route.to != Residence::DEVICE || route.from != Residence::DEVICE) stream_drain(nullptr);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    if (memory_residence(devPtr, count, "cudaMemsetAsync") != Residence::DEVICE)
        emulator_fault("cudaMemsetAsync was given a host pointer, %p", devPtr);
    stream_queue(stream, [=] {
        if (device_settings().validate_only) return;
        arena_open(devPtr, count);
        memset(devPtr, value, count);
    });
    return cudaSuccess;
}

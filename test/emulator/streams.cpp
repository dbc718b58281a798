// Streams and events, scheduled to expose a missing wait.
//
// A stream is a queue. Nothing runs until the host waits, and then only what that wait depends on,
// so a result that nobody waited for is not there. Among the streams that may run, a seeded ranking
// lets one get as far ahead as its events allow, so a buffer is overwritten as early as it can be.
#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "test/emulator/runtime.h"

using Clock = std::chrono::steady_clock;

// A point in a stream: the end of its first `tasks` tasks. With no stream, it is always reached.
struct Mark {
    std::shared_ptr<CUstream_st> stream;
    int64_t tasks = 0;
};

struct Task {
    Mark after;
    std::function<void()> work;
};

struct CUstream_st {
    std::deque<Task> queue;
    int64_t finished = 0; // tasks
    int64_t needed = 0;   // the tasks that some wait of the host's depends on
    uint64_t rank = 0;
};

// Recording again replaces both, and changes nothing for those who already wait.
struct CUevent_st {
    Mark mark;
    std::shared_ptr<Clock::time_point> time;
};

constexpr uint64_t TASKS_PER_RANKING = 8; // on average

// In the order of their creation, which keeps a seed's schedule the same. The first is the null
// one.
static std::vector<std::shared_ptr<CUstream_st>> &streams() {
    static std::vector all = {std::make_shared<CUstream_st>()};
    return all;
}

static std::map<cudaEvent_t, std::unique_ptr<CUevent_st>> events;

static auto find_stream(cudaStream_t handle) {
    if (!handle) return streams().begin();
    auto found = std::find_if(streams().begin(), streams().end(),
                              [=](const auto &stream) { return stream.get() == handle; });
    if (found == streams().end()) emulator_fault("a stream was used that does not exist");
    return found;
}

static CUevent_st &find_event(cudaEvent_t handle) {
    if (events.count(handle) == 0) emulator_fault("an event was used that does not exist");
    return *handle;
}

static Mark end_of(const std::shared_ptr<CUstream_st> &stream) {
    return {stream, stream->finished + static_cast<int64_t>(stream->queue.size())};
}

static bool is_reached(const Mark &mark) {
    return !mark.stream || mark.stream->finished >= mark.tasks;
}

// ---- Draining

// Marks as needed all that must run before these marks are reached.
static void require(std::vector<Mark> marks) {
    while (!marks.empty()) {
        Mark mark = std::move(marks.back());
        marks.pop_back();
        if (is_reached(mark)) continue;
        for (CUstream_st &stream = *mark.stream; stream.needed < mark.tasks; stream.needed++)
            marks.push_back(stream.queue[stream.needed - stream.finished].after);
    }
}

// Null once nothing more is needed: a task waits only for earlier ones, so there is no deadlock.
static CUstream_st *highest_ready_stream() {
    CUstream_st *highest = nullptr;
    for (const auto &stream : streams())
        if (stream->finished < stream->needed && is_reached(stream->queue.front().after) &&
            (!highest || stream->rank > highest->rank))
            highest = stream.get();
    return highest;
}

static void rank_streams() {
    for (const auto &stream : streams()) stream->rank = device_draw();
}

static void drain(std::vector<Mark> marks) {
    require(std::move(marks));
    rank_streams();
    while (CUstream_st *stream = highest_ready_stream()) {
        if (stream->queue.front().work) stream->queue.front().work();
        stream->queue.pop_front();
        stream->finished++;
        if (device_draw() % TASKS_PER_RANKING == 0) rank_streams();
    }
    arena_close();
}

void stream_drain(cudaStream_t stream) {
    drain({end_of(*find_stream(stream))});
}

void stream_drain_all() {
    std::vector<Mark> ends;
    for (const auto &stream : streams()) ends.push_back(end_of(stream));
    drain(std::move(ends));
}

// ---- Streams

void stream_queue(cudaStream_t stream, std::function<void()> work) {
    (*find_stream(stream))->queue.push_back({{}, std::move(work)});
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    if (flags != cudaStreamNonBlocking) emulator_fault("only non-blocking streams are emulated");
    *pStream = streams().emplace_back(std::make_shared<CUstream_st>()).get();
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    if (!stream) return device_error(cudaErrorInvalidResourceHandle);
    stream_drain(stream);
    streams().erase(find_stream(stream));
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    (*find_stream(stream))->queue.push_back({find_event(event).mark, nullptr});
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    device_counts.host_waits++;
    stream_drain(stream);
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
    device_counts.host_waits++;
    stream_drain_all();
    return cudaSuccess;
}

// ---- Events

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    auto created = std::make_unique<CUevent_st>();
    *event = created.get();
    events[*event] = std::move(created);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return events.erase(event) ? cudaSuccess : device_error(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    auto time = std::make_shared<Clock::time_point>();
    stream_queue(stream, [time] { *time = Clock::now(); });
    find_event(event) = {end_of(*find_stream(stream)), time};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    device_counts.host_waits++;
    drain({find_event(event).mark});
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    const CUevent_st &first = find_event(start);
    const CUevent_st &last = find_event(end);
    if (!first.time || !last.time) return device_error(cudaErrorInvalidResourceHandle);
    if (!is_reached(first.mark) || !is_reached(last.mark)) return cudaErrorNotReady;
    *ms = std::chrono::duration<float, std::milli>(*last.time - *first.time).count();
    return cudaSuccess;
}

// Runs a grid one thread at a time, in an order chosen to expose races.
//
// A thread runs until it stops: at a warp's instruction, at a barrier, or at the kernel's end. When
// all the lanes of a warp have stopped at an instruction, it is carried out and the same warp goes
// on. So a warp runs all the way to its next barrier before another has begun to move, which is as
// far apart as a GPU may ever let them be. If a barrier is missing, some warp reads what another
// has not yet written, or has already overwritten. The seed decides which: it orders the blocks,
// the warps after each barrier, and the lanes after each stop.
//
// The lanes of a warp must all stop at the same place, and the warps of a block at the same
// barrier. That one rule finds divergence, deadlock, and a wait for a thread that has returned.
#include <numeric>
#include <utility>

#include "test/emulator/executor.h"
#include "test/emulator/fiber.h"

EmulatorPlace emulator_place;

namespace {

struct Thread {
    uint3 index;
    Fiber *fiber; // null before it starts and after it ends
};

struct Stop {
    const Instruction *instruction;
    Site site;
};

struct RunningWarp {
    int first_thread, lanes;
    unsigned stride, offset; // turn t is lane (stride t + offset) % 32, with an odd stride
    int turn, stopped;
    Stop stop; // of the first lane to stop
    void *operands[LANES];
};

struct RunningBlock {
    int threads, warps;
    int order[MOST_THREADS / LANES];
    int stopped; // warps
    Stop stop;   // of the first warp to stop
    int votes, votes_at_last_barrier;
};

} // namespace

constexpr Instruction BARRIER = {"__syncthreads", nullptr}, END = {"the kernel's end", nullptr};
constexpr int NO_THREAD = -1;

static const Launch *launch_running;
static RunningBlock block;
static RunningWarp warp;
static Thread threads[MOST_THREADS];
static int running;
static Fiber *idle_fibers[MOST_THREADS];
static int idle_count;
static uint64_t random_state;

// ---- Who runs next

// SplitMix64 (Steele, Lea and Flood, 2014).
static uint64_t random_bits() {
    uint64_t z = random_state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static int next_lane() {
    for (;;) {
        int lane = static_cast<int>((warp.stride * warp.turn++ + warp.offset) % LANES);
        if (lane < warp.lanes) return warp.first_thread + lane;
    }
}

static int release_lanes() {
    uint64_t bits = random_bits();
    warp.stride = static_cast<unsigned>(bits) | 1;
    warp.offset = static_cast<unsigned>(bits >> 32);
    warp.turn = warp.stopped = 0;
    return next_lane();
}

static int next_warp() {
    warp.first_thread = block.order[block.stopped] * LANES;
    warp.lanes = std::min(LANES, block.threads - warp.first_thread);
    return release_lanes();
}

static int release_warps() {
    for (int i = block.warps - 1; i > 0; i--)
        std::swap(block.order[i], block.order[random_bits() % (i + 1)]);
    block.votes_at_last_barrier = std::exchange(block.votes, 0);
    block.stopped = 0;
    return next_warp();
}

// Counts one more that has stopped, which must be where the first did.
static void join(Stop &first, int &stopped, const Stop &stop, const char *group) {
    if (stopped++ == 0) first = stop;
    if (stop.instruction == first.instruction && stop.site.line == first.site.line) return;
    emulator_fault("the %s diverges: this thread is at %s (%s:%d), and another at %s (%s:%d)",
                   group, stop.instruction->name, stop.site.file, stop.site.line,
                   first.instruction->name, first.site.file, first.site.line);
}

// The running thread has stopped. Returns the one to run next, or NO_THREAD if the block is done.
static inline int thread_after(const Stop &stop) {
    join(warp.stop, warp.stopped, stop, "warp");
    if (warp.stopped < warp.lanes) return next_lane();

    if (stop.instruction->complete) {
        if (warp.lanes < LANES)
            emulator_fault("%s (%s:%d) in a warp of only %d lanes", stop.instruction->name,
                           stop.site.file, stop.site.line, warp.lanes);
        stop.instruction->complete(warp.operands);
        return release_lanes();
    }

    join(block.stop, block.stopped, stop, "block");
    if (block.stopped < block.warps) return next_warp();
    return stop.instruction == &END ? NO_THREAD : release_warps();
}

// ---- Threads on fibers. A thread holds a fiber only from its start to its end, so a block that
// never waits runs on a single one, with no switch between its threads.

static void run_threads();

static inline void switch_to(Fiber *from, int thread) {
    Fiber *to = fiber_of_host();
    if (thread != NO_THREAD) {
        running = thread;
        emulator_place.thread = threads[thread].index;
        if (!threads[thread].fiber)
            threads[thread].fiber =
                idle_count > 0 ? idle_fibers[--idle_count] : fiber_create(run_threads);
        to = threads[thread].fiber;
    }
    if (to != from) fiber_switch(from, to);
}

static void run_threads() {
    for (;;) {
        launch_running->thread_body();
        Fiber *fiber = std::exchange(threads[running].fiber, nullptr);
        idle_fibers[idle_count++] = fiber;
        switch_to(fiber, thread_after({&END, {launch_running->name, 0}}));
    }
}

static inline void wait_at(const Stop &stop) {
    switch_to(threads[running].fiber, thread_after(stop));
}

void schedule_meet_warp(const Instruction &instruction, void *operands, Site site) {
    warp.operands[running - warp.first_thread] = operands;
    wait_at({&instruction, site});
}

int emulator_barrier(bool vote, Site site) {
    block.votes += vote ? 1 : 0;
    wait_at({&BARRIER, site});
    return block.votes_at_last_barrier;
}

int schedule_thread() {
    return running;
}

// ---- The grid

static uint64_t volume(dim3 size) {
    return uint64_t{size.x} * size.y * size.z;
}

static uint3 index_in(dim3 size, uint64_t number) {
    return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
            static_cast<unsigned>(number / size.x / size.y)};
}

void emulator_run_grid(const Launch &launch, uint64_t seed) {
    uint64_t blocks = volume(launch.grid);
    if (blocks == 0 || volume(launch.block) == 0 || volume(launch.block) > MOST_THREADS)
        emulator_fault("%s was launched with an impossible grid or block", launch.name);

    launch_running = &launch;
    random_state = seed;
    emulator_place = {{}, {}, launch.block, launch.grid};
    block.threads = static_cast<int>(volume(launch.block));
    block.warps = (block.threads + LANES - 1) / LANES;
    std::iota(block.order, block.order + block.warps, 0);
    for (int i = 0; i < block.threads; i++) threads[i].index = index_in(launch.block, i);

    // A stride that shares no factor with the number of blocks visits each of them once.
    uint64_t number = random_bits() % blocks;
    uint64_t stride = random_bits() % blocks;
    while (std::gcd(stride, blocks) != 1) stride++;

    diagnosis_begin_launch(launch);
    for (uint64_t done = 0; done < blocks; done++, number = (number + stride) % blocks) {
        emulator_place.block = index_in(launch.grid, number);
        shared_begin_block(launch.shared_bytes, block.threads);
        switch_to(fiber_of_host(), release_warps());
        shared_end_block();
    }
    diagnosis_end_launch();
}

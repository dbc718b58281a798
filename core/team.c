#include "core/team.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/heap.h"

// Bytes between variables that different threads write: processors fetch cache lines in pairs.
enum { APART = 128 };

// The items that a thread was dealt and that nobody has taken yet. Whoever takes some may read the
// loop, which cannot end before they are done.
typedef struct {
    _Atomic uint64_t items; // end << 32 | first
    TeamWork *work;
    const void *context;
    pthread_t thread;
    char padding[APART];
} Share;

// Where threads sleep until something has changed.
typedef struct {
    _Alignas(APART) atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Bell;

static int size = 1;
static Share *shares; // the caller's, then each worker's
static atomic_bool is_ending;
static Bell work_dealt = {0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static Bell work_done = {0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static struct {
    _Alignas(APART) atomic_bool is_running;
    _Alignas(APART) _Atomic int64_t unfinished; // items
} loop;
static _Thread_local int thread_number;

// ---- Waiting

// Most waits are shorter than the tens of microseconds that waking takes, so a thread first spins.
// It then offers its core to any other program that wants it, and at last sleeps.
#ifndef TEAM_SPIN_MS // `make bench` compares with a build that only spins
#define TEAM_SPIN_MS 0.02
#endif
#define AWAKE_MS (100 * TEAM_SPIN_MS)

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void wait_until(bool (*has_happened)(void), Bell *bell) {
    if (has_happened()) return;
    double start_ms = clock_ms();
    for (double ms; (ms = clock_ms() - start_ms) < AWAKE_MS;) {
        if (ms < TEAM_SPIN_MS)
            relax();
        else
            sched_yield();
        if (has_happened()) return;
    }
    pthread_mutex_lock(&bell->lock);
    bell->sleepers++;
    while (!has_happened()) pthread_cond_wait(&bell->changed, &bell->lock);
    bell->sleepers--;
    pthread_mutex_unlock(&bell->lock);
}

// Either this sees a sleeper, or the sleeper's last look sees the change. The lock waits for one
// that has looked, and is not asleep yet.
static void ring(Bell *bell) {
    if (bell->sleepers == 0) return;
    pthread_mutex_lock(&bell->lock);
    pthread_mutex_unlock(&bell->lock);
    pthread_cond_broadcast(&bell->changed);
}

// ---- Working

static uint64_t items_from(int64_t first, int64_t end) {
    return (uint64_t)end << 32 | (uint64_t)first;
}

static int64_t first_of(uint64_t items) {
    return (int64_t)(items & UINT32_MAX);
}

static int64_t count_of(uint64_t items) {
    return (int64_t)(items >> 32) - first_of(items);
}

// Takes a quarter of what is left at a time, so the pieces are few and the last ones small. Returns
// how many items it did.
static int64_t work_through(Share *share, bool is_own) {
    int64_t done = 0;
    for (uint64_t items; count_of(items = share->items) > 0;) {
        int64_t first = first_of(items), end = first + count_of(items);
        int64_t count = divide_up(end - first, 4);
        uint64_t rest = is_own ? items_from(first + count, end) : items_from(first, end - count);
        if (!atomic_compare_exchange_weak(&share->items, &items, rest)) continue;
        int64_t taken = is_own ? first : end - count;
        for (int64_t i = 0; i < count; i++) share->work(share->context, taken + i);
        done += count;
    }
    return done;
}

static void work_through_all(void) {
    int64_t done = 0;
    for (int i = 0; i < size; i++)
        done += work_through(&shares[(thread_number + i) % size], i == 0);
    if (done > 0 && atomic_fetch_sub(&loop.unfinished, done) == done) ring(&work_done);
}

static bool is_wanted(void) {
    return count_of(shares[thread_number].items) > 0 || is_ending;
}

static bool is_finished(void) {
    return loop.unfinished == 0;
}

static void *serve(void *share) {
    thread_number = (int)((Share *)share - shares);
    do {
        wait_until(is_wanted, &work_dealt);
        work_through_all();
    } while (!is_ending);
    return NULL;
}

static void run_loop(int64_t count, TeamWork *work, const void *context) {
    assert(count <= UINT32_MAX);
    loop.unfinished = count;
    for (int i = size - 1; i >= 0; i--) {
        shares[i].work = work;
        shares[i].context = context;
        uint64_t items = items_from(divide_up(count * i, size), divide_up(count * (i + 1), size));
        atomic_store_explicit(&shares[i].items, items, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);
    ring(&work_dealt);
    work_through_all();
    wait_until(is_finished, &work_done);
}

void team_for_if(bool is_worth_sharing, int64_t count, TeamWork *work, const void *context) {
    if (!is_worth_sharing || count < 2 || size == 1 || atomic_exchange(&loop.is_running, true)) {
        for (int64_t item = 0; item < count; item++) work(context, item);
        return;
    }
    run_loop(count, work, context);
    loop.is_running = false;
}

void team_for(int64_t count, TeamWork *work, const void *context) {
    team_for_if(true, count, work, context);
}

// ---- The threads

int team_available_cores(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
    return (int)sysconf(_SC_NPROCESSORS_ONLN); // more than a cpu_set_t holds
}

static void end_workers(void) {
    is_ending = true;
    ring(&work_dealt);
    for (int i = 1; i < size; i++) pthread_join(shares[i].thread, NULL);
    is_ending = false;
    free(shares);
}

void team_resize(int threads) {
    if (threads == size) return;
    end_workers();
    size = threads;
    shares = size > 1 ? heap_allocate(size, sizeof *shares) : NULL;
    for (int i = 1; i < size; i++) {
        int failure = pthread_create(&shares[i].thread, NULL, serve, &shares[i]);
        if (failure) fail("cannot start %d threads: %s; lower --threads", size, strerror(failure));
    }
}

int team_size(void) {
    return size;
}

int team_thread_number(void) {
    return thread_number;
}

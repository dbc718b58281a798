// Measures what no program can beat on this machine.
//
//   bench-limits-ISA fma|read THREADS   GFLOP/s of multiply-adds on registers, or GB/s from memory
//
// It is compiled once for each instruction set.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/shared.h"
#include "core/team.h"
#include "cpu/memory.h"

#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 16 };
#elif defined(__AVX2__)
enum { LANES = 8, SUMS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, SUMS = 16 };
#else
enum { LANES = 4, SUMS = 12 };
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));

enum { FMA_TRIALS = 10, FMA_TURNS = 4 << 20, READ_TRIALS = 4 };
enum { READ_WAYS = 8 }; // 1, 2, 4 and 8 streams, with and without prefetches
enum { LINE_VECTORS = 64 / sizeof(Vector), PREFETCH_VECTORS = 2048 / sizeof(Vector) };
#define READ_BYTES (1024 * MIB) // far more than the caches hold

// The compiler can neither foresee the one nor drop what goes into the other.
static volatile float half = 0.5F;
static _Thread_local volatile Vector result;

// There are enough independent sums to hide the latency of a multiply-add.
static void multiply_and_add(const void *context, int64_t thread) {
    (void)context, (void)thread;
    Vector sums[SUMS], factor = (Vector){0} + half;
    UNROLLED for (int i = 0; i < SUMS; i++) sums[i] = (Vector){0} + half;
    for (int turn = 0; turn < FMA_TURNS; turn++) {
        UNROLLED for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + factor;
    }
    UNROLLED for (int i = 0; i < SUMS; i++) result = sums[i];
}

// The best of several trials.
static double fma_gflops(int threads) {
    double best_ms = HUGE_VAL;
    for (int trial = 0; trial < FMA_TRIALS; trial++) {
        double start_ms = clock_ms();
        team_for(threads, multiply_and_add, NULL);
        best_ms = fmin(best_ms, clock_ms() - start_ms);
    }
    return 2.0 * LANES * SUMS * FMA_TURNS * threads / best_ms / 1e6;
}

// Each thread reads `streams` runs of `count` vectors side by side, a cache line of each at a time.
typedef struct {
    const Vector *memory;
    int64_t count;
    int streams;
    bool prefetches;
} Reading;

static void read_streams(const void *context, int64_t thread) {
    Reading way = *(const Reading *)context;
    int64_t count = way.count;
    const Vector *from = way.memory + count * way.streams * thread;
    Vector sum = {0};
    for (int64_t at = 0; at < count; at += LINE_VECTORS) {
        Vector lines = {0};
        for (int stream = 0; stream < way.streams; stream++) {
            const Vector *line = from + stream * count + at;
            if (way.prefetches) __builtin_prefetch(line + PREFETCH_VECTORS, 0, 2);
            for (int i = 0; i < LINE_VECTORS; i++) lines += line[i];
        }
        sum += lines;
    }
    result = sum;
}

static double read_once(const Vector *memory, int threads, int streams, bool prefetches) {
    // An odd number of lines keeps the streams in different sets of the caches.
    int64_t count = ((READ_BYTES / 64 / threads / streams - 1) | 1) * LINE_VECTORS;
    double start_ms = clock_ms();
    team_for(threads, read_streams, &(Reading){memory, count, streams, prefetches});
    return (double)(count * streams * threads * sizeof(Vector)) / (clock_ms() - start_ms) / 1e6;
}

// Which way of reading is fastest depends on the processor, so all are tried. Each counts with its
// mean, as other cores and machines take their share of the memory from a sample too.
static double read_gbps(int threads) {
    int64_t bytes = READ_BYTES + PREFETCH_VECTORS * sizeof(Vector);
    Vector *memory = cpu_allocate(SPACE_DEVICE, bytes);
    if (!memory) fail("out of memory: cannot allocate %d MiB to read", (int)(bytes / MIB));
    cpu_zero(memory, bytes);
    double means[READ_WAYS] = {0}, best = 0;
    for (int trial = 0; trial < READ_TRIALS; trial++) {
        for (int way = 0; way < READ_WAYS; way++) {
            means[way] += read_once(memory, threads, 1 << (way / 2), way % 2) / READ_TRIALS;
            best = fmax(best, means[way]);
        }
    }
    cpu_release(SPACE_DEVICE, memory, bytes);
    return best;
}

int main(int argc, char **argv) {
    int threads = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (threads < 1 || (strcmp(argv[1], "fma") != 0 && strcmp(argv[1], "read") != 0))
        fail_usage("usage: %s fma|read THREADS", argv[0]);
    team_resize(threads);
    printf("%.2f\n", strcmp(argv[1], "fma") == 0 ? fma_gflops(threads) : read_gbps(threads));
    return EXIT_SUCCESS;
}

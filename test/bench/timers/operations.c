// Times the CPU's operations one at a time, on the shapes of the tiny and gpt2 models.
//
//   make bench-operations BENCH="[ISA [THREADS [CASE [bf16]]]]"
//
// Each figure is the best of several runs. Weights and their gradients rotate through as much
// memory as the model's do, so they are as far from the processor as in a real step. The case
// `packed` is gpt2's attention over a row of shorter examples, in CPU time.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/team.h"
#include "cpu/cpu.h"
#include "test/bench/timers/workloads.h"

static const Case cases[] = {
    {"tiny", 12, 64, 128, 4, 256, 4},
    {"gpt2-4x64", 4, 64, 768, 12, 50257, 12},
    {"gpt2-1x1024", 1, 1024, 768, 12, 50257, 12},
    {"gpt2-sample", 1, 1, 768, 12, 50257, 12},
};

enum { WEIGHT_FLOATS = 64 << 20, ACTIVATION_FLOATS = 16 << 20, LOSS_TOKENS = 256 };

static const Backend *cpu;
static Format format = FORMAT_FP32; // of weights and gradients
static Array weights, gradients, activations[ACTIVATION_COUNT];

typedef struct {
    double start, began, best; // in milliseconds
    int64_t runs;
} Timer;

// while (timer_again(&timer)) times its body at least three times, and for 0.2 s.
static bool timer_again(Timer *timer) {
    double now = clock_ms();
    if (timer->runs++ == 0)
        *timer = (Timer){now, now, HUGE_VAL, 1};
    else
        timer->best = fmin(timer->best, now - timer->began);
    timer->began = now;
    return timer->runs <= 3 || now - timer->start < 200;
}

static void report(const char *name, const char *pass, Timer timer, int64_t amount,
                   const char *unit) {
    printf("  %-14s %-9s %9.3f ms %7.1f %s\n", name, pass, timer.best,
           (double)amount / timer.best * 1e-6, unit);
}

static void time_linear(const Case *shape, Linear layer) {
    int64_t size = layer.in * layer.out;
    int64_t pool = smaller(WEIGHT_FLOATS, 12 * shape->layers * shape->width * shape->width);
    for (Product product = 0; product < (layer.tokens == 1 ? 1 : PRODUCT_COUNT); product++) {
        Timer timer = {0};
        while (timer_again(&timer)) {
            int64_t first = timer.runs % larger(1, pool / size) * size;
            Array matrix = array_from(product == PRODUCT_DW ? gradients : weights, first);
            Matmul op = workload_matmul(layer, product, matrix, activations);
            cpu->matmul(&op);
        }
        if (layer.tokens == 1)
            report(layer.name, product_names[product], timer, format_bytes(format) * size, "GB/s");
        else
            report(layer.name, product_names[product], timer, 2 * layer.tokens * size, "GFLOP/s");
    }
}

static void time_attention(const Case *shape) {
    AttentionWork work = workload_attention(shape, activations, gradients.data);
    Timer timer = {0};
    while (timer_again(&timer)) cpu->attention(&work.forward);
    report("attention", "forward", timer, work.forward_flops, "GFLOP/s");

    timer = (Timer){0};
    while (timer_again(&timer)) cpu->attention_backward(&work.backward);
    report("attention", "backward", timer, work.backward_flops, "GFLOP/s");
}

static void time_case(const Case *shape) {
    int64_t tokens = shape->rows * shape->seq_len;
    int64_t loss_tokens = shape->vocab > shape->width * 4 ? smaller(tokens, LOSS_TOKENS) : tokens;
    printf("%s on %s\n", shape->name, cpu->name);
    for (int i = 0; i < LINEAR_COUNT; i++)
        time_linear(shape, workload_linear(shape, i, loss_tokens));
    if (tokens > 1) time_attention(shape);
}

static double cpu_ms(void) {
    return (double)clock() * 1e3 / CLOCKS_PER_SEC;
}

static void time_packed(void) {
    enum { TOKENS = 1024, RUNS = 20 };
    static const int lengths[] = {TOKENS, 256, 64, 1};
    static int32_t positions[TOKENS];
    static const Case shape = {"packed", 1, TOKENS, .width = 768, .heads = 12};
    AttentionWork work = workload_attention(&shape, activations, gradients.data);
    printf("attention over %d tokens on %s, in CPU time\n", TOKENS, cpu->name);
    for (int i = 0; i < LENGTH(lengths); i++) {
        for (int t = 0; t < TOKENS; t++) positions[t] = t % lengths[i];
        work.forward.in.positions = work.backward.in.positions = i > 0 ? positions : NULL;
        double forward = HUGE_VAL, backward = HUGE_VAL;
        for (int run = 0; run < RUNS; run++) {
            double start = cpu_ms();
            cpu->attention(&work.forward);
            double middle = cpu_ms();
            cpu->attention_backward(&work.backward);
            forward = fmin(forward, middle - start);
            backward = fmin(backward, cpu_ms() - middle);
        }
        printf("  examples of %4d   forward %7.3f ms   backward %7.3f ms\n", lengths[i], forward,
               backward);
    }
}

static Isa isa_named(const char *name) {
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa) && strcmp(name, isa_names[isa]) == 0) return isa;
    fail("this machine has no instruction set '%s'; try %s", name, isa_names[cpu_best_isa()]);
}

int main(int argc, char **argv) {
    Isa isa = argc > 1 ? isa_named(argv[1]) : cpu_best_isa();
    int threads = argc > 2 ? (int)strtol(argv[2], NULL, 10) : team_available_cores();
    if (threads < 1) fail("'%s' is no number of threads; give 1 or more", argv[2]);
    if (argc > 4 && strcmp(argv[4], "bf16") != 0)
        fail("the last argument is '%s'; give bf16 or nothing", argv[4]);
    if (argc > 4) format = FORMAT_BF16;
    cpu = cpu_open(isa, threads);
    weights = workload_array(cpu, WEIGHT_FLOATS, format);
    gradients = workload_array(cpu, WEIGHT_FLOATS, format);
    for (int i = 0; i < LENGTH(activations); i++)
        activations[i] = workload_array(cpu, ACTIVATION_FLOATS, FORMAT_FP32);
    for (int i = 0; i < LENGTH(cases); i++)
        if (argc <= 3 || strstr(cases[i].name, argv[3])) time_case(&cases[i]);
    if (argc <= 3 || strcmp(argv[3], "packed") == 0) time_packed();
    cpu->close();
    return 0;
}

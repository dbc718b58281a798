// Times the CPU's operations one at a time, on the shapes of the tiny and gpt2 models.
//
//   make bench-operations BENCH="[ISA [THREADS [CASE [bf16]]]]"
//
// Each figure is the best of several runs. Weights and their gradients rotate through as much
// memory as the model's do, so they are as far from the processor as in a real step.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/error.h"
#include "cpu/cpu.h"

typedef struct {
    const char *name;
    int64_t rows, positions, width, heads, vocab, layers;
} Case;

static const Case cases[] = {
    {"tiny", 12, 64, 128, 4, 256, 4},
    {"gpt2-4x64", 4, 64, 768, 12, 50257, 12},
    {"gpt2-1x1024", 1, 1024, 768, 12, 50257, 12},
    {"gpt2-sample", 1, 1, 768, 12, 50257, 12},
};

enum { WEIGHT_FLOATS = 64 << 20, ACTIVATION_FLOATS = 16 << 20, LOSS_TOKENS = 256 };

static const Backend *cpu;
static Format format = FORMAT_FP32; // of weights and gradients
static float *weights, *gradients, *activations[4];

static float *filled(int64_t count, Format stored) {
    float *values = cpu->allocate(SPACE_DEVICE, count * (int64_t)sizeof(float));
    if (!values) fail("out of memory: the benchmark needs 1 GiB");
    for (int64_t i = 0; i < count; i++)
        array_store((Array){values, stored}, i, (float)(i * 7919 % 1009 - 504) / 4096);
    return values;
}

static Array floats(float *values) {
    return (Array){values, FORMAT_FP32};
}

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

// A layer y [tokens, out] = x [tokens, in] W. The loss's W is stored [out, in].
typedef struct {
    const char *name;
    int64_t tokens, in, out;
    Epilogue forward, backward;
    bool tied;
} Linear;

static void time_linear(const Case *shape, Linear layer) {
    int64_t y_stride = round_up(layer.out, 16);
    int64_t w_stride = layer.tied ? layer.in : layer.out;
    Array x = floats(activations[0]);
    Array y = floats(activations[1]);
    Array result = floats(activations[2]);
    Array gelu_in = floats(activations[3]);
    Matmul passes[] = {
        {result, x, .layout = layer.tied ? MATMUL_A_BT : MATMUL_A_B, layer.tokens, layer.out,
         layer.in, y_stride, layer.in, w_stride, .epilogue = layer.forward, .gelu_in = gelu_in},
        {result, y, .layout = layer.tied ? MATMUL_A_B : MATMUL_A_BT, layer.tokens, layer.in,
         layer.out, layer.in, y_stride, w_stride, .epilogue = layer.backward, .gelu_in = gelu_in},
        {.a = x, y, MATMUL_AT_B, layer.in, layer.out, layer.tokens, w_stride, layer.in, y_stride},
    };
    if (layer.tied)
        passes[2] = (Matmul){.a = y,
                             x,
                             MATMUL_AT_B,
                             layer.out,
                             layer.in,
                             layer.tokens,
                             w_stride,
                             y_stride,
                             layer.in};
    static const char *const names[] = {"y", "dx", "dW"};
    int64_t size = layer.in * layer.out;
    int64_t pool = smaller(WEIGHT_FLOATS, 12 * shape->layers * shape->width * shape->width);
    for (int pass = 0; pass < (layer.tokens == 1 ? 1 : LENGTH(passes)); pass++) {
        Timer timer = {0};
        while (timer_again(&timer)) {
            int64_t first = timer.runs % larger(1, pool / size) * size;
            if (passes[pass].layout == MATMUL_AT_B)
                passes[pass].out = array_from((Array){gradients, format}, first);
            else
                passes[pass].b = array_from((Array){weights, format}, first);
            passes[pass].rounding.stochastic = format == FORMAT_BF16;
            cpu->matmul(&passes[pass]);
        }
        if (layer.tokens == 1)
            report(layer.name, names[pass], timer, format_bytes(format) * size, "GB/s");
        else
            report(layer.name, names[pass], timer, 2 * layer.tokens * size, "GFLOP/s");
    }
}

// The FLOPs counted are those of the unmasked half: two products forward and five backward.
static void time_attention(const Case *shape) {
    AttentionInput in = {floats(activations[0]), shape->rows, shape->positions, shape->heads,
                         .head_size = shape->width / shape->heads};
    int64_t product = shape->rows * shape->positions * (shape->positions + 1) * shape->width;
    Attention forward = {floats(activations[2]), gradients, .in = in};
    Timer timer = {0};
    while (timer_again(&timer)) cpu->attention(&forward);
    report("attention", "forward", timer, 2 * product, "GFLOP/s");

    AttentionBackward backward = {floats(activations[3]),
                                  gradients + WEIGHT_FLOATS / 2,
                                  floats(activations[1]),
                                  forward.out,
                                  gradients,
                                  in};
    timer = (Timer){0};
    while (timer_again(&timer)) cpu->attention_backward(&backward);
    report("attention", "backward", timer, 5 * product, "GFLOP/s");
}

static void time_case(const Case *shape) {
    int64_t tokens = shape->rows * shape->positions;
    int64_t width = shape->width;
    int64_t loss_tokens = shape->vocab > width * 4 ? smaller(tokens, LOSS_TOKENS) : tokens;
    Linear layers[] = {
        {"qkv", tokens, width, .out = 3 * width},
        {"attention out", tokens, width, .out = width},
        {"mlp up", tokens, width, 4 * width, .forward = EPILOGUE_GELU},
        {"mlp down", tokens, 4 * width, width, .backward = EPILOGUE_GELU_BACKWARD},
        {"logits", loss_tokens, width, shape->vocab, .tied = true},
    };
    printf("%s on %s\n", shape->name, cpu->name);
    for (int i = 0; i < LENGTH(layers); i++) time_linear(shape, layers[i]);
    if (tokens > 1) time_attention(shape);
}

static Isa isa_named(const char *name) {
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa) && strcmp(name, isa_names[isa]) == 0) return isa;
    fail("this machine has no instruction set '%s'; try %s", name, isa_names[cpu_best_isa()]);
}

int main(int argc, char **argv) {
    Isa isa = argc > 1 ? isa_named(argv[1]) : cpu_best_isa();
    int threads = argc > 2 ? (int)strtol(argv[2], NULL, 10) : cpu_available_threads();
    if (threads < 1) fail("'%s' is no number of threads; give 1 or more", argv[2]);
    if (argc > 4 && strcmp(argv[4], "bf16") != 0)
        fail("the last argument is '%s'; give bf16 or nothing", argv[4]);
    if (argc > 4) format = FORMAT_BF16;
    cpu = cpu_open(isa, threads);
    weights = filled(WEIGHT_FLOATS, format);
    gradients = filled(WEIGHT_FLOATS, format);
    for (int i = 0; i < LENGTH(activations); i++)
        activations[i] = filled(ACTIVATION_FLOATS, FORMAT_FP32);
    for (int i = 0; i < LENGTH(cases); i++)
        if (argc <= 3 || strstr(cases[i].name, argv[3])) time_case(&cases[i]);
    cpu->close();
    return 0;
}

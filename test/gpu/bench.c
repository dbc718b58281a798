// Times one family of the GPU's kernels with the device's events, on gpt2 at 16 x 1024 tokens.
//
//   bench-gpu device|matmul|attention|optimizer [toy]
//
// `device` only names the card. The others print a line for each figure, with tabs between who did
// the work, what it was, its milliseconds, and its FLOPs or bytes.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "model/activations.h"
#include "optim/optimizer.h"
#include "optim/presets.h"
#include "test/bench/workloads.h"

static Case shape = {"gpt2", 16, 1024, 768, 12, 50257, 12};
static const Case toy = {"toy", 2, 32, 64, 1, 263, 1};

// A figure is the best round. A round queues several runs, so that the GPU never waits for the
// host.
static int rounds = 4, runs_in_round = 8;

static const Backend *gpu;
static Event *began, *ended;

static bool gpu_open(CudaOptions options, Error *error) {
    gpu = cuda_open(options, error);
    if (!gpu) return false;
    began = gpu->event_create();
    ended = gpu->event_create();
    return true;
}

static void gpu_close(void) {
    gpu->event_destroy(began);
    gpu->event_destroy(ended);
    gpu->close();
}

static void release(Array array, int64_t count) {
    gpu->synchronize();
    gpu->release(SPACE_DEVICE, array.data, count * format_bytes(array.format));
}

typedef struct {
    int runs;
    double best; // milliseconds for one run
} Timer;

// while (timer_again(&timer)) times its body. The first run, which loads the kernel, is left out.
static bool timer_again(Timer *timer) {
    int timed = timer->runs++ - 1;
    if (timed < 0) timer->best = HUGE_VAL;
    if (timed < 0 || timed % runs_in_round != 0) return true;
    if (timed > 0) {
        gpu->record(ended, STREAM_COMPUTE);
        gpu->host_wait(ended);
        timer->best = fmin(timer->best, gpu->elapsed_ms(began, ended) / runs_in_round);
    }
    gpu->record(began, STREAM_COMPUTE);
    return timed < rounds * runs_in_round;
}

static void report(const char *who, const char *what, const char *pass, double milliseconds,
                   int64_t amount) {
    printf("%s\t%s%s%s\t%.6f\t%lld\n", who, what, *pass ? " " : "", pass, milliseconds,
           (long long)amount);
    fflush(stdout);
}

static Gpt create_gpt(Format precision) {
    return gpt_create((GptShape){.layers = shape.layers,
                                 .heads = shape.heads,
                                 .width = shape.width,
                                 .context = shape.positions,
                                 .vocab = shape.vocab},
                      precision);
}

// ---- Matmul and attention, in bf16

// As many as a real step takes at a time.
static int64_t count_loss_tokens(void) {
    Gpt gpt = create_gpt(FORMAT_BF16);
    Activations plan = activations_create(&gpt, KEEP_EVERYTHING, shape.rows, shape.positions, 1);
    activations_layout(&plan, &(Arena){0}, &gpt, gpu->traits);
    int64_t tokens = plan.logit_tokens;
    activations_destroy(&plan);
    gpt_destroy(&gpt);
    return tokens;
}

// The products alone: with an epilogue, cuBLAS would be charged for a second kernel.
static void time_linear(const char *who, Linear layer) {
    int64_t count = layer.tokens * round_up(larger(layer.in, layer.out), 16);
    Array activations[ACTIVATION_COUNT] = {0};
    for (int i = 0; i < 3; i++) activations[i] = workload_array(gpu, count, FORMAT_BF16);
    Array matrix = workload_array(gpu, layer.in * layer.out, FORMAT_BF16);
    for (Product product = 0; product < PRODUCT_COUNT; product++) {
        Matmul op = workload_matmul(layer, product, matrix, activations);
        op.epilogue = EPILOGUE_NONE;
        op.rounding.stochastic = false;
        Timer timer = {0};
        while (timer_again(&timer)) gpu->matmul(&op);
        report(who, layer.name, product_names[product], timer.best, 2 * op.m * op.n * op.k);
    }
    for (int i = 0; i < 3; i++) release(activations[i], count);
    release(matrix, layer.in * layer.out);
}

static void time_linears(const char *who) {
    for (int i = 0; i < LINEAR_COUNT; i++)
        time_linear(who, workload_linear(&shape, i, count_loss_tokens()));
}

// Where cuBLAS cannot be opened, the baseline is the plain kernel, and is named so.
static void time_matmuls(void) {
    time_linears("ours");
    gpu_close();
    Error error;
    bool has_cublas = gpu_open((CudaOptions){.matmul = CUDA_MATMUL_CUBLAS}, &error);
    if (!has_cublas) fprintf(stderr, "%s\n", error.message);
    if (!has_cublas && !gpu_open((CudaOptions){.plain = true}, &error)) fail("%s", error.message);
    time_linears(has_cublas ? "cuBLAS" : "the plain kernel");
}

static void time_attention(void) {
    int64_t tokens = shape.rows * shape.positions;
    Array activations[ACTIVATION_COUNT];
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        activations[i] = workload_array(gpu, tokens * 3 * shape.width, FORMAT_BF16);
    Array statistics = workload_array(gpu, 2 * tokens * shape.heads, FORMAT_FP32);
    AttentionWork work = workload_attention(&shape, activations, statistics.data);

    Timer forward = {0};
    while (timer_again(&forward)) gpu->attention(&work.forward);
    report("ours", "forward", "", forward.best, work.forward_flops);
    Timer backward = {0};
    while (timer_again(&backward)) gpu->attention_backward(&work.backward);
    report("ours", "backward", "", backward.best, work.backward_flops);

    for (int i = 0; i < ACTIVATION_COUNT; i++) release(activations[i], tokens * 3 * shape.width);
    release(statistics, 2 * tokens * shape.heads);
}

// ---- The optimizer

// A copy reads and writes each byte. It is far larger than any cache.
static void time_copy(int64_t count) {
    Array halves = workload_array(gpu, 2 * count, FORMAT_FP32);
    Timer timer = {0};
    while (timer_again(&timer))
        gpu->copy(array_from(halves, count).data, halves.data, 4 * count, STREAM_COMPUTE);
    report("copy", "device to device", "", timer.best, 8 * count);
    release(halves, 2 * count);
}

// The least that an update must move: it reads the gradients, reads and writes the state, and
// writes the weights, which it also reads if they are their own master.
static int64_t update_traffic(const Arena *arena, Variant variant) {
    bool has_master_copy = variant.master == MASTER_FP32 && variant.precision != FORMAT_FP32;
    const int64_t *device = arena->bytes[SPACE_DEVICE];
    int64_t bytes = device[USE_GRADIENTS] + (has_master_copy ? 1 : 2) * device[USE_WEIGHTS];
    for (Space space = 0; space < SPACE_COUNT; space++)
        bytes += 2 * (arena->bytes[space][USE_MASTERS] + arena->bytes[space][USE_MOMENTS]);
    return bytes;
}

// `gradients` has the preset's format, and is as long as the longest tensor.
static double time_updates(Optimizer *optimizer, const Gpt *gpt, Array gradients) {
    GradientSink sink = optimizer_gradient_sink(optimizer);
    double best = HUGE_VAL;
    for (int step = 1; step <= rounds + 1; step++) {
        optimizer_begin_step(optimizer, step, 1e-4);
        for (int i = 0; i < gpt->tensor_count; i++)
            gpu->copy(sink.buffer(sink.context, i).data, gradients.data,
                      tensor_size(&gpt->tensors[i]) * format_bytes(gradients.format),
                      STREAM_COMPUTE);
        sink.finished(sink.context, 0, gpt->tensor_count);
        StepOutcome outcome = optimizer_finish_step(optimizer);
        if (outcome.skipped) fail("the optimizer skipped a step whose gradients are finite");
        best = fmin(best, outcome.milliseconds);
    }
    return best;
}

static void time_preset(const Preset *preset, const Backend *cpu, Array gradients) {
    OptimizerSettings settings = optimizer_default_settings();
    settings.variant = preset->variant;
    Gpt gpt = create_gpt(preset->variant.precision);
    Optimizer *optimizer = optimizer_create(&settings, gpt.tensors, gpt.tensor_count);
    Arena arena = {0};
    Error error;
    gpt_layout(&gpt, &arena);
    optimizer_layout(optimizer, &arena);
    if (!arena_commit(&arena, gpu, &error)) fail("%s: %s", preset->name, error.message);
    gpt_layout(&gpt, &arena);
    optimizer_layout(optimizer, &arena);
    // Weights and masters start at zero, which spares drawing them.
    gpu->zero(arena.base[SPACE_DEVICE], arena_used(&arena, SPACE_DEVICE));
    for (Space space = SPACE_PINNED; space <= SPACE_HOST; space++)
        if (arena.base[space]) memset(arena.base[space], 0, arena_used(&arena, space));
    optimizer_start(optimizer, gpu, cpu);

    report(placement_names[preset->variant.state], preset->name, "",
           time_updates(optimizer, &gpt, gradients), update_traffic(&arena, preset->variant));
    optimizer_destroy(optimizer);
    arena_release(&arena);
    gpt_destroy(&gpt);
}

static void time_optimizers(void) {
    int64_t longest = shape.vocab * shape.width;
    time_copy(3 * longest);
    const Backend *cpu = cpu_open(cpu_best_isa(), cpu_available_threads());
    Array gradients[FORMAT_COUNT];
    for (Format format = 0; format < FORMAT_COUNT; format++)
        gradients[format] = workload_array(gpu, longest, format);
    for (const Preset *preset = presets; preset < presets + PRESET_COUNT; preset++)
        time_preset(preset, cpu, gradients[preset->variant.grads]);
    for (Format format = 0; format < FORMAT_COUNT; format++) release(gradients[format], longest);
    cpu->close();
}

static void name_device(void) {
    puts(gpu->name);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"device", name_device},
                 {"matmul", time_matmuls},
                 {"attention", time_attention},
                 {"optimizer", time_optimizers}};
    int part = 0;
    while (argc > 1 && part < LENGTH(parts) && strcmp(argv[1], parts[part].name) != 0) part++;
    bool is_toy = argc == 3 && strcmp(argv[2], "toy") == 0;
    if (part == LENGTH(parts) || (argc != 2 && !is_toy))
        fail_usage("usage: %s device|matmul|attention|optimizer [toy]", argv[0]);
    if (is_toy) {
        shape = toy;
        rounds = runs_in_round = 1;
    }
    Error error;
    if (!gpu_open((CudaOptions){0}, &error)) fail("no GPU can be used: %s", error.message);
    parts[part].run();
    gpu_close();
    return 0;
}

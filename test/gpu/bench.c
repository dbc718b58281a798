// Times each preset's whole update of gpt2 with the device's events, beside a copy on the device.
//
//   bench-gpu device|optimizer [toy]
//
// `device` only opens the card and names it. `optimizer` prints a line for each figure, with tabs
// between where the state is, the preset, its milliseconds and its bytes.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/team.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "model/gpt2.h"
#include "model/model.h"
#include "optim/optimizer.h"
#include "optim/presets.h"
#include "test/bench/timers/workloads.h"

static Case shape = {"gpt2", 16, 1024, 768, 12, 50257, 12};
static const Case toy = {"toy", 2, 32, 64, 1, 263, 1};

// A figure is the best round. A round queues several runs, so that the GPU never waits for the
// host.
static int rounds = 4, runs_in_round = 8;

static const Backend *gpu;
static Event *began, *ended;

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

static void report(const char *who, const char *what, double milliseconds, int64_t bytes) {
    printf("%s\t%s\t%.6f\t%lld\n", who, what, milliseconds, (long long)bytes);
    fflush(stdout);
}

static Model create_model(Format precision) {
    return model_create((ModelShape){.layers = shape.layers,
                                     .heads = shape.heads,
                                     .width = shape.width,
                                     .context = shape.seq_len,
                                     .vocab = shape.vocab,
                                     .family = &gpt2_family},
                        precision);
}

// A copy reads and writes each byte. It is far larger than any cache.
static void time_copy(int64_t count) {
    Array halves = workload_array(gpu, 2 * count, FORMAT_FP32);
    Timer timer = {0};
    while (timer_again(&timer))
        gpu->copy(array_from(halves, count).data, halves.data, 4 * count, STREAM_COMPUTE);
    report("copy", "device to device", timer.best, 8 * count);
    release(halves, 2 * count);
}

// The least that an update must move: it reads the gradients for their norm and again, reads and
// writes the state, and writes the weights, which it also reads if they are their own master.
static int64_t update_traffic(const Arena *arena, Variant variant) {
    bool has_master_copy = variant.master == MASTER_FP32 && variant.precision != FORMAT_FP32;
    const int64_t *device = arena->bytes[SPACE_DEVICE];
    int64_t bytes = 2 * device[USE_GRADIENTS] + (has_master_copy ? 1 : 2) * device[USE_WEIGHTS];
    for (Space space = 0; space < SPACE_COUNT; space++)
        bytes += 2 * (arena->bytes[space][USE_MASTERS] + arena->bytes[space][USE_MOMENTS]);
    return bytes;
}

// `gradients` has the preset's format, and is as long as the longest tensor.
static double time_updates(Optimizer *optimizer, const Model *model, Array gradients) {
    GradientSink sink = optimizer_gradient_sink(optimizer);
    double best = HUGE_VAL;
    for (int step = 1; step <= rounds + 1; step++) {
        optimizer_begin_step(optimizer, step, 1e-4);
        for (int i = 0; i < model->tensor_count; i++)
            gpu->copy(sink.buffer(sink.context, i).data, gradients.data,
                      tensor_size(&model->tensors[i]) * format_bytes(gradients.format),
                      STREAM_COMPUTE);
        sink.finished(sink.context, 0, model->tensor_count);
        StepOutcome outcome = optimizer_finish_step(optimizer);
        if (outcome.skipped) fail("the optimizer skipped a step whose gradients are finite");
        best = fmin(best, outcome.milliseconds);
    }
    return best;
}

static void time_preset(const Preset *preset, const Backend *cpu, Array gradients) {
    OptimizerSettings settings = optimizer_default_settings();
    settings.variant = preset->variant;
    Model model = create_model(preset->variant.precision);
    Optimizer *optimizer = optimizer_create(&settings, model.tensors, model.tensor_count);
    Arena arena = {0};
    Error error;
    model_layout(&model, &arena);
    optimizer_layout(optimizer, &arena);
    if (!arena_commit(&arena, gpu, &error)) fail("%s: %s", preset->name, error.message);
    model_layout(&model, &arena);
    optimizer_layout(optimizer, &arena);
    // Weights and masters start at zero, which spares drawing them.
    gpu->zero(arena.base[SPACE_DEVICE], arena_used(&arena, SPACE_DEVICE));
    for (Space space = SPACE_PINNED; space <= SPACE_HOST; space++)
        if (arena.base[space]) memset(arena.base[space], 0, arena_used(&arena, space));
    optimizer_start(optimizer, gpu, cpu, ".");

    report(placement_names[preset->variant.state], preset->name,
           time_updates(optimizer, &model, gradients), update_traffic(&arena, preset->variant));
    optimizer_destroy(optimizer);
    arena_release(&arena);
    model_destroy(&model);
}

static void time_optimizers(void) {
    int64_t longest = shape.vocab * shape.width;
    time_copy(3 * longest);
    const Backend *cpu = cpu_open(cpu_best_isa(), team_available_cores());
    Array gradients[FORMAT_COUNT];
    for (Format format = 0; format < FORMAT_COUNT; format++)
        gradients[format] = workload_array(gpu, longest, format);
    for (const Preset *preset = presets; preset < presets + PRESET_COUNT; preset++)
        time_preset(preset, cpu, gradients[preset->variant.grads]);
    for (Format format = 0; format < FORMAT_COUNT; format++) release(gradients[format], longest);
    cpu->close();
}

int main(int argc, char **argv) {
    bool is_toy = argc == 3 && strcmp(argv[2], "toy") == 0;
    bool times = argc > 1 && strcmp(argv[1], "optimizer") == 0;
    if ((argc != 2 && !is_toy) || (!times && strcmp(argv[1], "device") != 0))
        fail_usage("usage: %s device|optimizer [toy]", argv[0]);
    if (is_toy) {
        shape = toy;
        rounds = runs_in_round = 1;
    }
    Error error;
    gpu = cuda_open((CudaOptions){0}, &error);
    if (!gpu) fail("no GPU can be used: %s", error.message);
    began = gpu->event_create();
    ended = gpu->event_create();
    if (times)
        time_optimizers();
    else
        puts(gpu->name);
    gpu->event_destroy(began);
    gpu->event_destroy(ended);
    gpu->close();
    return 0;
}

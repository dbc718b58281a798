// Times the optimizer alone, on a model's tensors. It takes a step for each line of its input, so
// that test/bench/optimizer.py can run it in turn with PyTorch, and prints the times as JSON.
//
//   yes | head -5 | bench-optimizer PRESET MODEL THREADS ISA FOLDER
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/heap.h"
#include "core/philox.h"
#include "cpu/cpu.h"
#include "model/gpt2.h"
#include "model/model.h"
#include "optim/optimizer.h"
#include "optim/pipeline/plan.h"
#include "optim/presets.h"

#define LR 3e-4

// ---- Weights and gradients ----

enum { NOISE_COUNT = 1 << 16 };

static float noise[NOISE_COUNT]; // about normal, with a deviation of 1

static void noise_start(void) {
    for (int i = 0; i < NOISE_COUNT; i++) {
        RandomBits bits = random_bits((RandomKey){.seed = 1}, (uint64_t)i);
        for (int word = 0; word < 3; word++)
            noise[i] += (float)(2 * random_uniform(bits.word[word]) - 1);
    }
}

static float noise_at(int64_t index) {
    return noise[(uint64_t)index % NOISE_COUNT];
}

static bool read_weights(void *out, const TensorSource *source, int tensor, int64_t offset,
                         int64_t bytes, Error *error) {
    (void)source, (void)error;
    int64_t size = format_bytes(FORMAT_FP32);
    for (int64_t i = 0; i < bytes / size; i++)
        ((float *)out)[i] = 0.02F * noise_at(tensor + offset / size + i);
    return true;
}

static void load_weights(Optimizer *optimizer, const Model *model) {
    SourceTensor *tensors = heap_allocate(model->tensor_count, sizeof(SourceTensor));
    for (int i = 0; i < model->tensor_count; i++)
        tensors[i] = source_tensor_like(&model->tensors[i], ELEMENT_FP32);
    TensorSource source = {"noise", tensors, model->tensor_count, read_weights, NULL};
    Error error;
    if (!optimizer_load_weights(optimizer, &source, &error)) fail("%s", error.message);
    free(tensors);
}

// As in a real gradient, some rows and columns are far louder than others.
static void fill_gradient(Array gradient, const Tensor *tensor) {
    for (int64_t row = 0; row < tensor->rows; row++) {
        float loudness = 1e-4F * expf(noise_at(row));
        for (int64_t column = 0; column < tensor->columns; column++)
            array_store(gradient, row * tensor->columns + column,
                        loudness * noise_at(column) * noise_at(row * 7919 + column + 1));
    }
}

// ---- The steps ----

// The least that an update moves: it reads the gradient, writes the weights, and does both to the
// state.
static int64_t traffic_bytes(const OptimizerSettings *settings, const Model *model) {
    TensorPlan *plans = plan_tensors(settings, model->tensors, model->tensor_count);
    int64_t bytes = 0;
    for (int i = 0; i < model->tensor_count; i++)
        for (int array = 0; array < ARRAY_COUNT; array++)
            bytes += (array < STATE_ARRAY_COUNT ? 2 : 1) *
                     plan_array_bytes(&plans[i], array, tensor_size(&model->tensors[i]));
    free(plans);
    return bytes;
}

// Hands the gradients over a group at a time, as a backward pass does.
static void take_norm(GradientSink sink, const Model *model) {
    for (int end = model->tensor_count, first = end - 1; first >= 0; first--) {
        if (first > 0 && model->tensors[first - 1].group == model->tensors[first].group) continue;
        sink.finished(sink.context, first, end - first);
        end = first;
    }
}

static void serve_steps(Optimizer *optimizer, const OptimizerSettings *settings,
                        const Model *model) {
    GradientSink sink = optimizer_gradient_sink(optimizer);
    for (int i = 0; i < model->tensor_count; i++)
        fill_gradient(sink.buffer(sink.context, i), &model->tensors[i]);
    long long parameters = model_parameter_count(model), bytes = traffic_bytes(settings, model);
    long long file_bytes =
        optimizer_disk_bytes(optimizer, USE_MASTERS) + optimizer_disk_bytes(optimizer, USE_MOMENTS);
    char line[16];
    for (int64_t step = 1; fgets(line, sizeof line, stdin); step++) {
        optimizer_begin_step(optimizer, step, LR);
        double began = clock_ms();
        take_norm(sink, model);
        double summed = clock_ms();
        if (optimizer_finish_step(optimizer).skipped) fail("the optimizer skipped a step");
        printf("{\"norm_ms\": %.4f, \"update_ms\": %.4f, \"parameters\": %lld, \"bytes\": %lld, "
               "\"file_bytes\": %lld}\n",
               summed - began, clock_ms() - summed, parameters, bytes, file_bytes);
        fflush(stdout);
    }
}

static void time_preset(const OptimizerSettings *settings, ModelShape shape, const Backend *cpu,
                        const char *disk_folder) {
    Model model = model_create(shape, settings->variant.precision);
    Optimizer *optimizer = optimizer_create(settings, model.tensors, model.tensor_count);
    Arena arena = {0};
    Error error;
    model_layout(&model, &arena);
    optimizer_layout(optimizer, &arena);
    if (!arena_commit(&arena, cpu, &error)) fail("%s", error.message);
    model_layout(&model, &arena);
    optimizer_layout(optimizer, &arena);
    optimizer_start(optimizer, cpu, cpu, disk_folder);
    load_weights(optimizer, &model);
    serve_steps(optimizer, settings, &model);
    optimizer_destroy(optimizer);
    arena_release(&arena);
    model_destroy(&model);
}

static ModelShape shape_named(const char *name) {
    if (strcmp(name, "tiny") == 0)
        return (ModelShape){.layers = 4,
                            .heads = 4,
                            .width = 128,
                            .context = 64,
                            .vocab = 256,
                            .family = &gpt2_family};
    if (strcmp(name, "gpt2") != 0) fail("'%s' is no model of this benchmark; try gpt2", name);
    return (ModelShape){.layers = 12,
                        .heads = 12,
                        .width = 768,
                        .context = 1024,
                        .vocab = 50257,
                        .family = &gpt2_family};
}

int main(int argc, char **argv) {
    if (argc != 6) fail("give a preset, a model, the threads, an instruction set and a folder");
    const Preset *preset = preset_find(argv[1]);
    if (!preset) fail("'%s' is no preset; try %s", argv[1], presets[0].name);
    int threads = (int)strtol(argv[3], NULL, 10);
    if (threads < 1) fail("'%s' is no number of threads; give 1 or more", argv[3]);
    Isa isa = cpu_best_isa();
    while (isa > ISA_PORTABLE && !(cpu_has_isa(isa) && strcmp(argv[4], isa_names[isa]) == 0)) isa--;
    if (strcmp(argv[4], isa_names[isa]) != 0)
        fail("'%s' does not run here; try %s", argv[4], isa_names[cpu_best_isa()]);

    OptimizerSettings settings = optimizer_default_settings();
    settings.variant = preset->variant;
    noise_start();
    const Backend *cpu = cpu_open(isa, threads);
    time_preset(&settings, shape_named(argv[2]), cpu, argv[5]);
    cpu->close();
    return 0;
}

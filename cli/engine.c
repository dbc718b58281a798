#include "cli/engine.h"

#include "cli/fit.h"
#include "cli/patterns.h"

static void lay_out(Engine *engine, DeviceTraits device) {
    gpt_layout(&engine->gpt, &engine->arena);
    if (engine->optimizer) optimizer_layout(engine->optimizer, &engine->arena);
    activations_layout(&engine->activations, &engine->arena, &engine->gpt, device);
}

// Everything but the memory and the devices.
static Engine describe(const Settings *settings, Keep keep) {
    bool trains = keep == KEEP_EVERYTHING;
    Engine engine = {.gpt = gpt_create(settings->shape, settings->optimizer.variant.precision)};
    engine.variant = settings->optimizer.variant;
    engine.activations = activations_create(&engine.gpt, keep, settings->batch, settings->seq_len,
                                            trains ? settings->accumulate : 1);
    if (!trains) return engine;
    Error error;
    if (!patterns_apply(engine.gpt.tensors, engine.gpt.tensor_count, settings, &error))
        fail_usage("%s", error.message);
    engine.optimizer =
        optimizer_create(&settings->optimizer, engine.gpt.tensors, engine.gpt.tensor_count);
    return engine;
}

static void forget(Engine *engine) {
    optimizer_destroy(engine->optimizer);
    activations_destroy(&engine->activations);
    gpt_destroy(&engine->gpt);
}

// A checkpoint holds each tensor at its most precise, the moments, and Kahan's residuals.
static void add_saved_bytes(Footprint *footprint, const Gpt *gpt, Variant variant) {
    Format master = variant.master == MASTER_FP32 ? FORMAT_FP32 : FORMAT_BF16;
    for (const Tensor *tensor = gpt->tensors; tensor < gpt->tensors + gpt->tensor_count; tensor++)
        footprint->saved_weights_bytes +=
            tensor_size(tensor) * format_bytes(tensor->frozen ? variant.precision : master);
    footprint->saved_state_bytes = footprint_of_use(footprint, USE_MOMENTS);
    if (variant.master == MASTER_KAHAN)
        footprint->saved_state_bytes += footprint_of_use(footprint, USE_MASTERS);
}

static Footprint footprint_of(const Engine *engine, DeviceTraits device) {
    Footprint footprint = {.device = device, .parameters = gpt_parameter_count(&engine->gpt)};
    const Arena *arena = &engine->arena;
    for (Use use = 0; use < USE_COUNT; use++) {
        int64_t *bytes = footprint.bytes[use];
        bytes[PLACE_DEVICE] = arena->bytes[SPACE_DEVICE][use];
        bytes[PLACE_HOST] = arena->bytes[SPACE_PINNED][use] + arena->bytes[SPACE_HOST][use];
        bytes[PLACE_DISK] = engine->optimizer ? optimizer_disk_bytes(engine->optimizer, use) : 0;
    }
    footprint.bytes[USE_STAGING][PLACE_DEVICE] += device.workspace_bytes;
    add_saved_bytes(&footprint, &engine->gpt, engine->variant);
    return footprint;
}

Footprint engine_plan(const Settings *settings, Keep keep, DeviceTraits device) {
    Engine engine = describe(settings, keep);
    lay_out(&engine, device);
    Footprint footprint = footprint_of(&engine, device);
    forget(&engine);
    return footprint;
}

Footprint engine_footprint(const Engine *engine) {
    return footprint_of(engine, engine->machine.device->traits);
}

void engine_prepare(Engine *engine, const Settings *settings, Keep keep) {
    *engine = describe(settings, keep);
    engine->machine = machine_open(settings);
    lay_out(engine, engine->machine.device->traits); // only counts
    Error error;
    if (!fit_check(settings, keep, &engine->machine, &error)) fail("%s", error.message);
}

void engine_allocate(Engine *engine) {
    const Backend *device = engine->machine.device;
    Error error;
    if (!arena_commit(&engine->arena, device, &error))
        fail("%s; lower --batch or --seq-len%s", error.message,
             engine->optimizer ? ", or try --optimizer minimal" : "");
    lay_out(engine, device->traits);
    if (engine->optimizer) optimizer_start(engine->optimizer, device, engine->machine.host);
}

void engine_open(Engine *engine, const Settings *settings, Keep keep) {
    engine_prepare(engine, settings, keep);
    engine_allocate(engine);
}

void engine_close(Engine *engine) {
    engine->machine.device->synchronize();
    forget(engine);
    arena_release(&engine->arena);
    machine_close(&engine->machine);
}

Pass engine_pass(const Engine *engine, int64_t rows, int64_t positions) {
    return (Pass){.gpt = &engine->gpt,
                  .backend = engine->machine.device,
                  .activations = &engine->activations,
                  .rows = rows,
                  .positions = positions};
}

double engine_loss_sum(const Engine *engine, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (double)engine->activations.host.losses[i];
    return sum;
}

#include "cli/engine.h"

static void lay_out(Engine *engine, DeviceTraits device) {
    gpt_layout(&engine->gpt, &engine->arena);
    if (engine->optimizer) optimizer_layout(engine->optimizer, &engine->arena);
    activations_layout(&engine->activations, &engine->arena, &engine->gpt, device);
}

void engine_open(Engine *engine, const Settings *settings, Keep keep) {
    bool trains = keep == KEEP_EVERYTHING;
    *engine = (Engine){.gpt = gpt_create(settings->shape, settings->optimizer.variant.precision),
                       .machine = machine_open(settings)};
    engine->activations = activations_create(&engine->gpt, keep, settings->batch, settings->seq_len,
                                             trains ? settings->accumulate : 1);
    if (trains)
        engine->optimizer =
            optimizer_create(&settings->optimizer, engine->gpt.tensors, engine->gpt.tensor_count);

    const Backend *device = engine->machine.device;
    Error error;
    lay_out(engine, device->traits); // only counts
    if (!arena_commit(&engine->arena, device, &error))
        fail("%s; lower --batch or --seq-len%s", error.message,
             trains ? ", or try --optimizer minimal" : "");
    lay_out(engine, device->traits);
    if (trains) optimizer_start(engine->optimizer, device, engine->machine.host);
}

void engine_close(Engine *engine) {
    engine->machine.device->synchronize();
    if (engine->optimizer) optimizer_destroy(engine->optimizer);
    arena_release(&engine->arena);
    machine_close(&engine->machine);
    activations_destroy(&engine->activations);
    gpt_destroy(&engine->gpt);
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

int64_t engine_device_bytes(const Engine *engine) {
    return arena_used(&engine->arena, SPACE_DEVICE) +
           engine->machine.device->traits.workspace_bytes;
}

int64_t engine_host_bytes(const Engine *engine) {
    return arena_used(&engine->arena, SPACE_PINNED) + arena_used(&engine->arena, SPACE_HOST);
}

// The step: take the gradient's norm, then send each placement's tensors around its ring.
//
// The norm and the clipping factor stay on the device, where the kernels read them and leave the
// state alone if the norm is not finite. The host learns of that afterwards, and so need not stop
// in the middle of a step unless it is an updater itself.
#include "optim/optimizer.h"

#include <math.h>
#include <stdlib.h>

#include "core/heap.h"
#include "optim/margins.h"
#include "optim/presets.h"
#include "optim/release.h"
#include "optim/ring.h"
#include "optim/snapshot.h"

// Around one group's early update.
typedef struct {
    Event *began, *ended;
} Stopwatch;

struct Optimizer {
    OptimizerSettings settings;
    int count;
    TensorPlan *plans;           // [count]
    Ring rings[PLACEMENT_COUNT]; // the device's first, so that it works while the CPU does
    Shards shards;
    Release release;
    UpdateRule expected; // of the step whose backward pass is running
    Stopwatch *early;    // [early_groups]
    int early_groups;    // 0 unless updates are early
    int64_t updates;
    LossScale loss_scale;

    double *sums;    // [count], on the device: each gradient's sum of squares
    Clip *clip;      // on the device
    Clip *host_clip; // its pinned copy

    const Backend *device; // NULL until the start
    Event *began, *clipped, *ended;
    Snapshot *weights, *state;
};

Optimizer *optimizer_create(const OptimizerSettings *settings, const Tensor *tensors, int count) {
    Optimizer *optimizer = heap_allocate(1, sizeof *optimizer);
    optimizer->settings = *settings;
    optimizer->count = count;
    optimizer->loss_scale.value = loss_scale_is_needed(settings->variant) ? LOSS_SCALE_START : 1;
    optimizer->plans = plan_tensors(settings, tensors, count);
    optimizer->shards = shards_create(optimizer->plans, count, settings);
    for (Placement placement = 0; placement < PLACEMENT_COUNT; placement++)
        optimizer->rings[placement] = ring_create(settings, placement, &optimizer->shards);
    optimizer->release = release_create(optimizer->plans, count);
    if (optimizer_updates_early(settings)) optimizer->early_groups = tensors[count - 1].group + 1;
    optimizer->early = heap_allocate(optimizer->early_groups, sizeof(Stopwatch));
    return optimizer;
}

static int64_t sums_bytes(const Optimizer *optimizer) {
    return optimizer->count * (int64_t)sizeof(double);
}

void optimizer_layout(Optimizer *optimizer, Arena *arena) {
    for (int i = 0; i < optimizer->count; i++) plan_layout(&optimizer->plans[i], arena);
    release_layout(&optimizer->release, arena);
    for (int i = 0; i < PLACEMENT_COUNT; i++) ring_layout(&optimizer->rings[i], arena);
    optimizer->sums = arena_take(arena, SPACE_DEVICE, USE_STAGING, sums_bytes(optimizer));
    optimizer->clip = arena_take(arena, SPACE_DEVICE, USE_STAGING, sizeof(Clip));
    optimizer->host_clip = arena_take(arena, SPACE_PINNED, USE_STAGING, sizeof(Clip));
}

int64_t optimizer_disk_bytes(const Optimizer *optimizer, Use use) {
    int64_t bytes = 0;
    for (const TensorPlan *plan = optimizer->plans; plan < optimizer->plans + optimizer->count;
         plan++)
        for (int array = 0; array < STATE_ARRAY_COUNT; array++)
            if (plan_array_use(array) == use)
                bytes += plan_file_bytes(plan, array, plan->share.end - plan->share.first);
    return bytes;
}

void optimizer_start(Optimizer *optimizer, const Backend *device, const Backend *host) {
    Placement placement = optimizer->settings.variant.state;
    if (device->traits.kind == DEVICE_CPU &&
        (placement == PLACEMENT_HOST || placement == PLACEMENT_SWAP))
        notice("on the CPU, --state %s runs its whole pipeline but saves no RAM",
               placement_names[placement]);

    optimizer->device = device;
    optimizer->began = device->event_create();
    optimizer->clipped = device->event_create();
    optimizer->ended = device->event_create();
    for (int i = 0; i < optimizer->early_groups; i++)
        optimizer->early[i] = (Stopwatch){device->event_create(), device->event_create()};
    shards_start(&optimizer->shards, device);
    release_start(&optimizer->release, device);
    for (int i = 0; i < PLACEMENT_COUNT; i++)
        ring_start(&optimizer->rings[i], optimizer->plans, optimizer->settings.disk_folder, device,
                   host);
    optimizer->weights = snapshot_of_weights(optimizer->plans, optimizer->count, device);
    optimizer->state = snapshot_of_state(optimizer->plans, optimizer->count, device);

    for (int i = 0; i < optimizer->count; i++) plan_zero_state(&optimizer->plans[i], device);
    device->zero(optimizer->sums, sums_bytes(optimizer)); // a frozen tensor's stays zero
    device->synchronize();
}

void optimizer_destroy(Optimizer *optimizer) {
    if (!optimizer) return;
    if (optimizer->device) {
        optimizer->device->event_destroy(optimizer->began);
        optimizer->device->event_destroy(optimizer->clipped);
        optimizer->device->event_destroy(optimizer->ended);
        for (int i = 0; i < optimizer->early_groups; i++) {
            optimizer->device->event_destroy(optimizer->early[i].began);
            optimizer->device->event_destroy(optimizer->early[i].ended);
        }
    }
    free(optimizer->early);
    shards_destroy(&optimizer->shards);
    release_destroy(&optimizer->release);
    for (int i = 0; i < PLACEMENT_COUNT; i++) ring_destroy(&optimizer->rings[i]);
    snapshot_destroy(optimizer->weights);
    snapshot_destroy(optimizer->state);
    free(optimizer->plans);
    free(optimizer);
}

static UpdateRule update_rule(const Optimizer *optimizer, int64_t step, double lr) {
    const RuleSettings *rule = &optimizer->settings.rule;
    double t = (double)(optimizer->updates + 1);
    double c1 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta1, t);
    double c2 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta2, t);
    return (UpdateRule){
        .lr = (float)lr,
        .eps = (float)rule->eps,
        .beta1 = (float)rule->beta1,
        .one_minus_beta1 = (float)(1 - rule->beta1),
        .beta2 = (float)rule->beta2,
        .one_minus_beta2 = (float)(1 - rule->beta2),
        .step_size = (float)(lr / c1),
        .inverse_root_c2 = (float)(1 / sqrt(c2)),
        .unscale = 1 / optimizer->loss_scale.value,
        .l2 = rule->l2,
        .maximize = rule->maximize,
        .rounding = optimizer->settings.rounding,
        .seed = optimizer->settings.seed,
        .step = (uint32_t)step,
        .clip = optimizer->clip,
    };
}

void optimizer_expect_step(Optimizer *optimizer, int64_t step, double lr) {
    optimizer->expected = update_rule(optimizer, step, lr);
}

// ---- Gradients ----

static Array gradient_buffer(void *context, int tensor) {
    const TensorPlan *plan = &((Optimizer *)context)->plans[tensor];
    return (Array){plan->gradient, plan->gradient_format};
}

// The group's own norm stands in for the global one, so that no NaN reaches the state.
static void update_early(Optimizer *optimizer, int first, int count) {
    const Backend *device = optimizer->device;
    int group = optimizer->plans[first].tensor->group;
    device->record(optimizer->early[group].began, STREAM_COMPUTE);
    device->adamw->clip(optimizer->clip, optimizer->sums + first, count, 0);
    for (int i = 0; i < PLACEMENT_COUNT; i++)
        ring_update(&optimizer->rings[i], &optimizer->expected, group);
    device->record(optimizer->early[group].ended, STREAM_COMPUTE);
}

// Of this rank's shares.
static void sum_squares(Optimizer *optimizer, int first, int count) {
    for (int i = first; i < first + count; i++) {
        Share share = optimizer->plans[i].share;
        if (optimizer->plans[i].tensor->frozen || share.first == share.end) continue;
        optimizer->device->adamw->sum_squares(
            &optimizer->sums[i], array_from(gradient_buffer(optimizer, i), share.first),
            share.end - share.first, 1 / optimizer->loss_scale.value);
    }
}

static void gradients_finished(void *context, int first, int count) {
    Optimizer *optimizer = context;
    if (optimizer->shards.are_several)
        shards_reduce_gradients(&optimizer->shards, first, count);
    else
        sum_squares(optimizer, first, count); // now, while the gradient is still in the cache
    if (optimizer->early_groups > 0) update_early(optimizer, first, count);
}

static void begin_group(void *context, int first, int count, bool adds) {
    release_begin_group(&((Optimizer *)context)->release, first, count, adds);
}

static void end_group(void *context, int first, int count) {
    release_end_group(&((Optimizer *)context)->release, first, count);
}

GradientSink optimizer_gradient_sink(Optimizer *optimizer) {
    return (GradientSink){begin_group, gradient_buffer, gradients_finished, end_group, optimizer};
}

LossScale optimizer_loss_scale(const Optimizer *optimizer) {
    return optimizer->loss_scale;
}

void optimizer_restore_loss_scale(Optimizer *optimizer, LossScale scale) {
    if (loss_scale_is_needed(optimizer->settings.variant)) optimizer->loss_scale = scale;
}

// ---- The step ----

static void sum_squares_over_ranks(Optimizer *optimizer) {
    shards_await_gradients(&optimizer->shards);
    optimizer->device->zero(optimizer->sums, sums_bytes(optimizer)); // a share may be empty
    sum_squares(optimizer, 0, optimizer->count);
    Home sums = {.space = SPACE_DEVICE, .data = (char *)optimizer->sums};
    shards_combine(&optimizer->shards, sums, optimizer->count, SUM_OF_DOUBLES);
}

static void update_placement(Optimizer *optimizer, Ring *ring, UpdateRule rule) {
    if (!ring_is_used(ring)) return;
    if (ring->route->cpu_updates) {
        // Once the norm is here, the passes are over: the gradients may leave and new weights come.
        optimizer->device->host_wait(optimizer->clipped);
        if (!isfinite(optimizer->host_clip->norm)) return; // there will be no weights to upload
        rule.clip = optimizer->host_clip;
    }
    ring_update(ring, &rule, ALL_GROUPS);
}

StepOutcome optimizer_step(Optimizer *optimizer, int64_t step, double lr) {
    const Backend *device = optimizer->device;
    device->record(optimizer->began, STREAM_COMPUTE);
    if (optimizer->shards.are_several) sum_squares_over_ranks(optimizer);
    device->adamw->clip(optimizer->clip, optimizer->sums, optimizer->count,
                        (float)optimizer->settings.rule.clip);
    device->copy(optimizer->host_clip, optimizer->clip, sizeof(Clip), STREAM_COMPUTE);
    device->record(optimizer->clipped, STREAM_COMPUTE);

    UpdateRule rule = update_rule(optimizer, step, lr);
    for (int i = 0; i < PLACEMENT_COUNT && optimizer->early_groups == 0; i++)
        update_placement(optimizer, &optimizer->rings[i], rule);
    shards_gather_weights(&optimizer->shards);
    device->record(optimizer->ended, STREAM_COMPUTE);
    device->synchronize();

    StepOutcome outcome = {.norm = optimizer->host_clip->norm,
                           .skipped = !isfinite(optimizer->host_clip->norm),
                           .milliseconds = device->elapsed_ms(optimizer->began, optimizer->ended)};
    for (int i = 0; i < optimizer->early_groups; i++)
        outcome.milliseconds +=
            device->elapsed_ms(optimizer->early[i].began, optimizer->early[i].ended);
    outcome.ruined = outcome.skipped && optimizer->early_groups > 0;
    outcome.rescaled = outcome.skipped && optimizer->loss_scale.value > 1;
    if (loss_scale_is_needed(optimizer->settings.variant))
        optimizer->loss_scale = loss_scale_next(optimizer->loss_scale, outcome.skipped);
    if (outcome.skipped) return outcome;
    optimizer->updates++;
    for (int i = 0; i < optimizer->count; i++) margins_accept(&optimizer->plans[i]);
    return outcome;
}

// ---- Checkpoints ----

int64_t optimizer_updates(const Optimizer *optimizer) {
    return optimizer->updates;
}

const TensorSource *optimizer_weights(Optimizer *optimizer) {
    return &optimizer->weights->source;
}

const TensorSource *optimizer_state(Optimizer *optimizer) {
    return &optimizer->state->source;
}

void optimizer_serve(Optimizer *optimizer) {
    if (optimizer->shards.are_several) snapshot_serve(optimizer->weights, optimizer->state);
}

void optimizer_dismiss(Optimizer *optimizer) {
    if (optimizer->shards.are_several) snapshot_dismiss();
}

// A rank loads only its share.
static void exchange_loaded_weights(Optimizer *optimizer) {
    shards_gather_weights(&optimizer->shards);
    optimizer->device->synchronize();
}

bool optimizer_load_weights(Optimizer *optimizer, const TensorSource *source, Error *error) {
    if (!snapshot_load_weights(optimizer->plans, optimizer->count, optimizer->device, source,
                               error))
        return false;
    exchange_loaded_weights(optimizer);
    return true;
}

bool optimizer_load_state(Optimizer *optimizer, const TensorSource *source, int64_t updates,
                          Error *error) {
    if (!snapshot_load_state(optimizer->state, source, error)) return false;
    exchange_loaded_weights(optimizer); // a saved residual may have changed them
    optimizer->updates = updates;
    return true;
}

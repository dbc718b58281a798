#include "test/support/adamw_rig.h"

#include "core/heap.h"
#include "optim/math/encoding.h"

// The arrays that a step writes: the state's, and then these.
enum { PART_WEIGHTS = STATE_ARRAY_COUNT, PART_ROW, PART_COLUMN, PART_COUNT };

typedef struct {
    void *host;
    int64_t bytes;
} Part;

static Part rig_part(const AdamWRig *rig, int part) {
    const Trial *trial = &rig->trial;
    int64_t weight_bytes = trial->has_weights ? format_bytes(trial->weights_format) : 0;
    int64_t margin_bytes = encoding_has_margins(trial->recipe.v) ? sizeof(float) : 0;
    switch (part) {
    case PART_WEIGHTS: return (Part){rig->weights.data, rig->count * weight_bytes};
    case PART_ROW: return (Part){rig->row, trial->rows * margin_bytes};
    case PART_COLUMN: return (Part){rig->column, trial->columns * margin_bytes};
    default: return (Part){rig->state[part], state_array_bytes(trial->recipe, part, rig->count)};
    }
}

Trial trial_of(int64_t rows, int64_t columns, Master master, Encoding m, Encoding v) {
    return (Trial){.rows = rows,
                   .columns = columns,
                   .recipe = {master, m, v, false},
                   .rule = {.beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8},
                   .lr = 1e-3,
                   .loss_scale = 1};
}

static void *zeros(const AdamWRig *rig, int part) {
    int64_t bytes = rig_part(rig, part).bytes;
    return bytes > 0 ? heap_allocate(bytes, 1) : NULL;
}

AdamWRig adamw_rig_create(Trial trial) {
    AdamWRig rig = {.trial = trial, .count = trial.rows * trial.columns};
    rig.gradient = (Array){heap_allocate(rig.count, sizeof(float)), trial.gradient_format};
    rig.weights = (Array){zeros(&rig, PART_WEIGHTS), trial.weights_format};
    for (int array = 0; array < STATE_ARRAY_COUNT; array++) rig.state[array] = zeros(&rig, array);
    rig.row = zeros(&rig, PART_ROW);
    rig.column = zeros(&rig, PART_COLUMN);
    return rig;
}

AdamWRig adamw_rig_without_memory(Trial trial) {
    trial.rule.beta1 = trial.rule.beta2 = 0;
    return adamw_rig_create(trial);
}

void adamw_rig_free(AdamWRig *rig) {
    for (int part = 0; part < PART_COUNT; part++) free(rig_part(rig, part).host);
    free(rig->gradient.data);
}

void adamw_rig_set_gradient(AdamWRig *rig, const float *values, int count) {
    for (int64_t i = 0; i < rig->count; i++) array_store(rig->gradient, i, values[i % count]);
}

Array adamw_rig_master(const AdamWRig *rig) {
    return (Array){rig->state[STATE_MASTER], master_format(rig->trial.recipe.master)};
}

static UpdateRule rule_of(const AdamWRig *rig, const Clip *clip) {
    const Trial *trial = &rig->trial;
    const RuleSettings *rule = &trial->rule;
    double c1 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta1, rig->updates + 1);
    double c2 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta2, rig->updates + 1);
    return (UpdateRule){.lr = (float)trial->lr,
                        .eps = (float)rule->eps,
                        .beta1 = (float)rule->beta1,
                        .one_minus_beta1 = (float)(1 - rule->beta1),
                        .beta2 = (float)rule->beta2,
                        .one_minus_beta2 = (float)(1 - rule->beta2),
                        .step_size = (float)(trial->lr / c1),
                        .inverse_root_c2 = (float)(1 / sqrt(c2)),
                        .unscale = (float)(1 / trial->loss_scale),
                        .l2 = rule->l2,
                        .maximize = rule->maximize,
                        .rounding = trial->rounding,
                        .seed = RIG_SEED,
                        .step = (uint32_t)rig->updates,
                        .clip = clip};
}

static void *upload(const char *name, const void *host, int64_t bytes) {
    return bytes > 0 ? device_bytes(name, host, bytes) : NULL;
}

// The whole tensor as one chunk, in guarded device memory.
static Chunk upload_tensor(void *device[PART_COUNT], const AdamWRig *rig, const Backend *backend) {
    static const char *const names[PART_COUNT] = {"master", "residual",   "m",    "m's scales",
                                                  "v",      "v's scales", "vmax", "weights",
                                                  "row",    "column"};
    for (int part = 0; part < PART_COUNT; part++)
        device[part] = upload(names[part], rig_part(rig, part).host, rig_part(rig, part).bytes);
    int64_t gradient_bytes = rig->count * format_bytes(rig->gradient.format);
    Chunk whole = {
        .tensor = RIG_TENSOR,
        .rows = rig->trial.rows,
        .columns = rig->trial.columns,
        .count = rig->count,
        .recipe = rig->trial.recipe,
        .decay = (float)rig->trial.rule.weight_decay,
        .gradient = {upload("gradient", rig->gradient.data, gradient_bytes), rig->gradient.format},
        .weights = {device[PART_WEIGHTS], rig->weights.format},
        .old_margins = {device[PART_ROW], device[PART_COLUMN], NULL},
    };
    memcpy(whole.state, device, sizeof whole.state);
    if (!encoding_has_margins(whole.recipe.v)) return whole;
    for (int part = PART_ROW; part <= PART_COLUMN; part++) {
        device[part] = upload("new margins", NULL, rig_part(rig, part).bytes);
        backend->zero(device[part], rig_part(rig, part).bytes);
    }
    whole.new_margins = (Margins){device[PART_ROW], device[PART_COLUMN],
                                  upload("new row mean", NULL, sizeof(float))};
    whole.old_margins.row_mean = upload("row mean", NULL, sizeof(float));
    return whole;
}

static Chunk chunk_from(Chunk chunk, int64_t first, int64_t most) {
    chunk.first = first;
    chunk.count = smaller(most, chunk.count - first);
    chunk.gradient = array_from(chunk.gradient, first);
    chunk.weights = array_from(chunk.weights, first);
    for (int array = 0; array < STATE_ARRAY_COUNT; array++)
        if (chunk.state[array])
            chunk.state[array] =
                (char *)chunk.state[array] + state_array_bytes(chunk.recipe, array, first);
    return chunk;
}

void adamw_rig_step(AdamWRig *rig, const Backend *backend, int64_t chunk_elements) {
    void *device[PART_COUNT];
    Chunk whole = upload_tensor(device, rig, backend);
    int64_t unit = whole.recipe.v == ENCODING_FACTORED ? BAND_ROWS * whole.columns : BLOCK_SIZE;
    int64_t most = round_up(chunk_elements > 0 ? chunk_elements : rig->count, unit);
    int count = (int)divide_up(rig->count, most);
    Chunk *chunks = device_scratch(count, sizeof(Chunk));
    for (int i = 0; i < count; i++) chunks[i] = chunk_from(whole, i * most, most);

    double *sum = upload("sum", NULL, sizeof *sum);
    Clip *clip = upload("clip", NULL, sizeof *clip);
    UpdateRule rule = rule_of(rig, clip);
    const AdamWKernels *kernels = backend->adamw;
    kernels->sum_squares(sum, &(FlatGradient){whole.gradient, rig->count}, 1, rule.unscale);
    kernels->clip(clip, sum, 1, (float)rig->trial.rule.clip);
    if (encoding_has_margins(whole.recipe.v)) {
        for (int i = 0; i < count; i++) kernels->gather(&rule, &chunks[i]);
        kernels->conclude(&rule, &chunks[count - 1]);
    }
    kernels->update(&rule, chunks, count);

    backend->copy_now(&rig->clip, clip, sizeof *clip);
    bool applied = isfinite(rig->clip.norm);
    rig->updates += applied;
    if (!applied) {
        device[PART_ROW] = whole.old_margins.row;
        device[PART_COLUMN] = whole.old_margins.column;
    }
    for (int part = 0; part < PART_COUNT; part++)
        if (device[part])
            backend->copy_now(rig_part(rig, part).host, device[part], rig_part(rig, part).bytes);
    device_end_case();
}

void adamw_rig_run(AdamWRig *rig, const Backend *backend, int steps) {
    for (int step = 0; step < steps; step++) adamw_rig_step(rig, backend, 0);
}

// FNV-1a.
uint64_t adamw_rig_digest(const AdamWRig *rig) {
    uint64_t digest = 0xcbf29ce484222325U;
    for (int number = 0; number < PART_COUNT; number++) {
        Part part = rig_part(rig, number);
        for (int64_t i = 0; i < part.bytes; i++)
            digest = (digest ^ ((const uint8_t *)part.host)[i]) * 0x100000001b3U;
    }
    return digest;
}

#include "optim/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/heap.h"
#include "optim/encoding.h"
#include "optim/presets.h"

#define PIECE_BYTES (4 * MIB) // loaded at a time
#define PIECE_FLOATS (PIECE_BYTES / (int64_t)sizeof(float))

enum { MOST_ARRAYS_A_TENSOR = STATE_ARRAY_COUNT + 2 }; // with the two margins

// ---- Saving ----

static bool snapshot_read(void *out, const TensorSource *source, int tensor, int64_t offset,
                          int64_t bytes, Error *error) {
    (void)error;
    const Snapshot *snapshot = source->context;
    home_read(out, snapshot->device, *snapshot->homes[tensor], offset, bytes);
    return true;
}

static Snapshot *snapshot_create(int64_t capacity, const Backend *device) {
    Snapshot *snapshot = heap_allocate(1, sizeof *snapshot);
    snapshot->tensors = heap_allocate(capacity, sizeof(SourceTensor));
    snapshot->homes = (const Home **)heap_allocate(capacity, sizeof(Home *));
    snapshot->device = device;
    snapshot->source = (TensorSource){.origin = "the optimizer",
                                      .tensors = snapshot->tensors,
                                      .read = snapshot_read,
                                      .context = snapshot};
    return snapshot;
}

void snapshot_destroy(Snapshot *snapshot) {
    if (!snapshot) return;
    free(snapshot->tensors);
    free((void *)snapshot->homes);
    free(snapshot);
}

// Lists the array at `home`, if there is one, under its tensor's name and a suffix.
static void add(Snapshot *snapshot, const Home *home, SourceTensor entry, const char *suffix,
                const char *encoding) {
    if (!home_exists(*home)) return;
    size_t length = strlen(entry.name);
    if (length + strlen(suffix) >= sizeof entry.name)
        fail("the tensor name %s is too long to take the suffix %s", entry.name, suffix);
    snprintf(entry.name + length, sizeof entry.name - length, "%s", suffix);
    snprintf(entry.encoding, sizeof entry.encoding, "%s", encoding);
    snapshot->tensors[snapshot->source.count] = entry;
    snapshot->homes[snapshot->source.count++] = home;
}

Snapshot *snapshot_of_weights(const TensorPlan *plans, int count, const Backend *device) {
    Snapshot *snapshot = snapshot_create(count, device);
    for (const TensorPlan *plan = plans; plan < plans + count; plan++) {
        ElementType type = (ElementType)plan_master_format(plan);
        add(snapshot, &plan->homes[STATE_MASTER], source_tensor_like(plan->tensor, type), "", "");
    }
    return snapshot;
}

static SourceTensor flat_entry(const Tensor *tensor, ElementType type, int64_t length) {
    SourceTensor entry = source_tensor_like(tensor, type);
    entry.rank = 1;
    entry.rows = 1;
    entry.columns = length;
    return entry;
}

// Numbers keep their tensor's shape, and codes are flat bytes.
static SourceTensor moment_entry(const Tensor *tensor, Encoding encoding) {
    if (encoding_is_quantized(encoding))
        return flat_entry(tensor, ELEMENT_BYTE, encoding_bytes(encoding, tensor_size(tensor)));
    return source_tensor_like(tensor, encoding == ENCODING_BF16 ? ELEMENT_BF16 : ELEMENT_FP32);
}

static void add_state(Snapshot *snapshot, const TensorPlan *plan) {
    const Tensor *tensor = plan->tensor;
    const Home *homes = plan->homes;
    const char *m = encoding_names[plan->recipe.m];
    const char *v = encoding_names[plan->recipe.v];
    SourceTensor residual = source_tensor_like(tensor, ELEMENT_BF16);
    SourceTensor scales =
        flat_entry(tensor, ELEMENT_FP32, divide_up(tensor_size(tensor), BLOCK_SIZE));
    add(snapshot, &homes[STATE_RESIDUAL], residual, ".k", master_names[MASTER_KAHAN]);
    add(snapshot, &homes[STATE_M], moment_entry(tensor, plan->recipe.m), ".m", m);
    add(snapshot, &homes[STATE_M_SCALE], scales, ".m.scale", m);
    add(snapshot, &homes[STATE_V], moment_entry(tensor, plan->recipe.v), ".v", v);
    add(snapshot, &homes[STATE_V_SCALE], scales, ".v.scale", v);
    add(snapshot, &homes[STATE_VMAX], moment_entry(tensor, plan->recipe.v), ".vmax", v);
    add(snapshot, &plan->row, flat_entry(tensor, ELEMENT_FP32, tensor->rows), ".v.row", v);
    add(snapshot, &plan->column, flat_entry(tensor, ELEMENT_FP32, tensor->columns), ".v.col", v);
}

Snapshot *snapshot_of_state(const TensorPlan *plans, int count, const Backend *device) {
    Snapshot *snapshot = snapshot_create((int64_t)count * MOST_ARRAYS_A_TENSOR, device);
    for (int i = 0; i < count; i++) add_state(snapshot, &plans[i]);
    return snapshot;
}

// ---- Loading weights ----

// A piece of one tensor's weights on its way in.
typedef struct {
    float *values; // [PIECE_FLOATS]
    uint16_t *halves;
    int64_t first, count;
} Incoming;

// Rounds the values to nearest, into the array at `home` if there is one.
static void write_rounded(Home home, Format format, const Backend *device, const Incoming *in) {
    if (!home_exists(home)) return;
    const void *rounded = in->values;
    if (format != FORMAT_FP32) {
        Array halves = {in->halves, format};
        for (int64_t i = 0; i < in->count; i++) array_store(halves, i, in->values[i]);
        rounded = in->halves;
    }
    int64_t element = format_bytes(format);
    home_write(home, device, in->first * element, rounded, in->count * element);
}

static bool load_tensor(const TensorPlan *plan, const Backend *device, const TensorSource *source,
                        Incoming *in, Error *error) {
    int index = source_find(source, plan->tensor->name);
    int64_t size = tensor_size(plan->tensor);
    for (in->first = 0; in->first < size; in->first += in->count) {
        in->count = smaller(PIECE_FLOATS, size - in->first);
        if (!source_read_floats(in->values, source, index, in->first, in->count, error))
            return false;
        write_rounded(plan->homes[STATE_MASTER], plan_master_format(plan), device, in);
        write_rounded(plan->homes[ARRAY_WEIGHTS], plan->weights_format, device, in);
        if (!home_exists(plan->homes[STATE_RESIDUAL])) continue;
        for (int64_t i = 0; i < in->count; i++)
            in->values[i] -= bf16_to_float(bf16_from_float(in->values[i]));
        write_rounded(plan->homes[STATE_RESIDUAL], FORMAT_BF16, device, in);
    }
    return true;
}

bool snapshot_load_weights(const TensorPlan *plans, int count, const Backend *device,
                           const TensorSource *source, Error *error) {
    bool widens = false;
    for (const TensorPlan *plan = plans; plan < plans + count; plan++) {
        int index = source_find_weights(source, plan->tensor, error);
        if (index < 0) return false;
        bool has_fp32_master = !plan->tensor->frozen && plan->recipe.master == MASTER_FP32;
        if (has_fp32_master && source->tensors[index].type != ELEMENT_FP32) widens = true;
    }
    if (widens)
        notice("%s holds 16-bit weights: the fp32 masters start from them, and the bits that "
               "rounding dropped stay lost",
               source->origin);

    Incoming in = {.values = heap_allocate(PIECE_FLOATS, sizeof(float)),
                   .halves = heap_allocate(PIECE_FLOATS, sizeof(uint16_t))};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) ok = load_tensor(&plans[i], device, source, &in, error);
    free(in.values);
    free(in.halves);
    return ok;
}

// ---- Loading the state ----

#define RESUME_ADVICE "resume with the optimizer settings that saved it"

static bool check_array(const TensorSource *source, const SourceTensor *wanted, Error *error) {
    static const char *const type_names[] = {[ELEMENT_FP32] = "fp32",
                                             [ELEMENT_BF16] = "bf16",
                                             [ELEMENT_FP16] = "fp16",
                                             [ELEMENT_BYTE] = "bytes"};
    int index = source_find(source, wanted->name);
    if (index < 0)
        return error_set(error, "%s: the tensor %s is missing, and this run keeps it as %s; %s",
                         source->origin, wanted->name, wanted->encoding, RESUME_ADVICE);
    const SourceTensor *found = &source->tensors[index];
    if (strcmp(found->encoding, wanted->encoding) != 0)
        return error_set(error, "%s: the tensor %s is encoded as \"%s\", but this run uses %s; %s",
                         source->origin, wanted->name, found->encoding, wanted->encoding,
                         RESUME_ADVICE);
    if (found->type != wanted->type || found->rows != wanted->rows ||
        found->columns != wanted->columns)
        return error_set(error,
                         "%s: the tensor %s is %" PRId64 " x %" PRId64 " %s, but this run needs "
                         "%" PRId64 " x %" PRId64 " %s; it is damaged, or from another model",
                         source->origin, wanted->name, found->rows, found->columns,
                         type_names[found->type], wanted->rows, wanted->columns,
                         type_names[wanted->type]);
    return true;
}

static bool check_state(const TensorSource *wanted, const TensorSource *source, Error *error) {
    for (int i = 0; i < wanted->count; i++)
        if (!check_array(source, &wanted->tensors[i], error)) return false;
    for (int i = 0; i < source->count; i++)
        if (source_find(wanted, source->tensors[i].name) < 0)
            return error_set(error, "%s: this run has no place for the tensor %s; %s",
                             source->origin, source->tensors[i].name, RESUME_ADVICE);
    return true;
}

static bool load_array(const Snapshot *state, int array, const TensorSource *source, void *buffer,
                       Error *error) {
    int index = source_find(source, state->tensors[array].name);
    int64_t size = source_tensor_bytes(&state->tensors[array]);
    for (int64_t offset = 0; offset < size; offset += PIECE_BYTES) {
        int64_t bytes = smaller(PIECE_BYTES, size - offset);
        if (!source->read(buffer, source, index, offset, bytes, error)) return false;
        home_write(*state->homes[array], state->device, offset, buffer, bytes);
    }
    return true;
}

bool snapshot_load_state(const Snapshot *state, const TensorSource *source, Error *error) {
    if (!check_state(&state->source, source, error)) return false;
    void *buffer = heap_allocate(PIECE_BYTES, 1);
    bool ok = true;
    for (int i = 0; ok && i < state->source.count; i++)
        ok = load_array(state, i, source, buffer, error);
    free(buffer);
    return ok;
}

#include "model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/heap.h"
#include "core/io/home.h"
#include "core/list.h"

// ---- The list

// Appends a tensor to the last group. `rows` is 0 for a vector.
static int add_tensor(Model *model, const char *module, TensorRole role, int64_t rows,
                      int64_t columns) {
    model->tensors = list_grow(model->tensors, model->tensor_count, sizeof(Tensor));
    Tensor *tensor = &model->tensors[model->tensor_count];
    *tensor = (Tensor){.role = role,
                       .rank = rows > 0 ? 2 : 1,
                       .rows = larger(rows, 1),
                       .columns = columns,
                       .group = model->group_count - 1};
    snprintf(tensor->name, sizeof tensor->name, "%s.%s", module,
             role == ROLE_BIAS ? "bias" : "weight");
    model->groups[tensor->group].count++;
    return model->tensor_count++;
}

static void begin_group(Model *model) {
    model->groups[model->group_count++].first = model->tensor_count;
}

static const Module left_out = {.weight = NO_TENSOR, .bias = NO_TENSOR};

Module model_add_module(Model *model, ModuleSpec spec) {
    int64_t rows = spec.is_transposed ? spec.outputs : spec.inputs;
    int64_t columns = spec.is_transposed ? spec.inputs : spec.outputs;
    int weight = add_tensor(model, spec.name, spec.role, rows, columns);
    int bias = spec.has_bias ? add_tensor(model, spec.name, ROLE_BIAS, 0, spec.outputs) : NO_TENSOR;
    return (Module){weight, bias, spec.is_transposed, spec.inputs, spec.outputs};
}

void model_add_layers(Model *model, const char *prefix, const ModuleSpec *specs, int count) {
    model->layers = heap_allocate(model->shape.layers * count, sizeof(Module));
    model->modules_per_layer = count;
    for (int64_t layer = 0; layer < model->shape.layers; layer++) {
        begin_group(model);
        for (int i = 0; i < count; i++) {
            model->layers[layer * count + i] = left_out;
            if (!specs[i].name) continue;
            char name[TENSOR_NAME_BYTES - sizeof ".weight"];
            snprintf(name, sizeof name, "%s.%" PRId64 ".%s", prefix, layer, specs[i].name);
            ModuleSpec spec = specs[i];
            spec.name = name;
            model->layers[layer * count + i] = model_add_module(model, spec);
        }
    }
    begin_group(model); // of what follows the layers
}

Model model_create(ModelShape shape, Format precision) {
    Model model = {.shape = shape,
                   .precision = precision,
                   .position_table = left_out,
                   .groups = heap_allocate(shape.layers + 2, sizeof(TensorGroup))};
    begin_group(&model);
    shape.family->add_modules(&model);
    if (!shape.is_untied)
        model.head = (Module){model.token_table.weight, NO_TENSOR, .is_transposed = true,
                              .inputs = shape.width, .outputs = shape.vocab};
    return model;
}

void model_destroy(Model *model) {
    free(model->tensors);
    free(model->groups);
    free(model->layers);
}

void model_layout(Model *model, Arena *arena) {
    for (Tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count; tensor++)
        tensor->weights = arena_take_array(arena, SPACE_DEVICE, USE_WEIGHTS, model->precision,
                                           tensor_size(tensor));
}

int64_t model_parameter_count(const Model *model) {
    int64_t count = 0;
    for (int i = 0; i < model->tensor_count; i++) count += tensor_size(&model->tensors[i]);
    return count;
}

// ---- Loading

static bool has_tensor(const Model *model, const char *name) {
    for (int i = 0; i < model->tensor_count; i++)
        if (strcmp(model->tensors[i].name, name) == 0) return true;
    return false;
}

// The name of a tensor that the source has and the model lacks, or NULL.
static const char *find_extra(const Model *model, const TensorSource *source) {
    for (int i = 0; i < source->count; i++)
        if (!has_tensor(model, source->tensors[i].name)) return source->tensors[i].name;
    return NULL;
}

bool model_check_source(const Model *model, const TensorSource *source, Error *error) {
    const char *extra = find_extra(model, source);
    for (int i = 0; i < model->tensor_count; i++) {
        if (source_find_weights(source, &model->tensors[i], error) >= 0) continue;
        if (extra) error_set(error, "%s, and the tensor %s is unknown", error->message, extra);
        return false;
    }
    return !extra || error_set(error, "%s: the tensor %s is no part of a %s of %" PRId64 " layer%s",
                               source->origin, extra, model->shape.family->name,
                               model->shape.layers, plural(model->shape.layers));
}

typedef struct {
    const Backend *backend;
    Array weights;
} LoadTarget;

static void write_piece(void *context, FloatPiece piece) {
    const LoadTarget *target = context;
    Home home = {.space = SPACE_DEVICE, .data = target->weights.data};
    home_write_rounded(home, target->backend, target->weights.format, piece);
}

bool model_load_weights(Model *model, const Backend *backend, const TensorSource *source,
                        Error *error) {
    bool ok = model_check_source(model, source, error);
    for (int i = 0; ok && i < model->tensor_count; i++) {
        const Tensor *tensor = &model->tensors[i];
        ok = source_read_pieces(write_piece, &(LoadTarget){backend, tensor->weights}, source,
                                source_find(source, tensor->name), 0, tensor_size(tensor), error);
    }
    return ok;
}

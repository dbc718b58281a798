#include "data/export/gguf_tensors.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/heap.h"
#include "data/export/gguf_header.h"
#include "model/model.h"

enum { PIECE_ELEMENTS = 1 << 20 };

// ---- Names and types

typedef struct {
    const char *ours, *theirs;
    GgufLayout layout; // of the weight; a bias is never transposed
    bool stays_fp32;
} ModuleName;

// In a layer, these follow its number.
static const ModuleName module_names[] = {
    {"wte", "token_embd", .layout = LAYOUT_SAME},
    {"wpe", "position_embd", .stays_fp32 = true},
    {"ln_1", "attn_norm", .layout = LAYOUT_SAME},
    {"attn.c_attn", "attn_qkv", .layout = LAYOUT_TRANSPOSED},
    {"attn.c_proj", "attn_output", .layout = LAYOUT_TRANSPOSED},
    {"ln_2", "ffn_norm", .layout = LAYOUT_SAME},
    {"mlp.c_fc", "ffn_up", .layout = LAYOUT_TRANSPOSED},
    {"mlp.c_proj", "ffn_down", .layout = LAYOUT_TRANSPOSED},
    {"ln_f", "output_norm", .layout = LAYOUT_SAME},

    {"model.embed_tokens", "token_embd", .layout = LAYOUT_SAME},
    {"input_layernorm", "attn_norm", .layout = LAYOUT_SAME},
    {"self_attn.q_proj", "attn_q", .layout = LAYOUT_INTERLEAVED},
    {"self_attn.k_proj", "attn_k", .layout = LAYOUT_INTERLEAVED},
    {"self_attn.v_proj", "attn_v", .layout = LAYOUT_SAME},
    {"self_attn.q_norm", "attn_q_norm", .layout = LAYOUT_SAME},
    {"self_attn.k_norm", "attn_k_norm", .layout = LAYOUT_SAME},
    {"self_attn.o_proj", "attn_output", .layout = LAYOUT_SAME},
    {"post_attention_layernorm", "ffn_norm", .layout = LAYOUT_SAME},
    {"mlp.gate_proj", "ffn_gate", .layout = LAYOUT_SAME},
    {"mlp.up_proj", "ffn_up", .layout = LAYOUT_SAME},
    {"mlp.down_proj", "ffn_down", .layout = LAYOUT_SAME},
    {"model.norm", "output_norm", .layout = LAYOUT_SAME},
    {"lm_head", "output", .layout = LAYOUT_SAME},
};

// "h.3.mlp.c_fc.bias" becomes "blk.3.ffn_up.bias". Returns the module, or NULL if it is unknown.
static const ModuleName *translate_name(char *out, const Tensor *tensor, int64_t layers) {
    int layer = tensor->group - model_layer_group(0);
    bool is_in_layer = layer >= 0 && layer < layers;
    const char *module = tensor->name, *suffix = strrchr(module, '.');
    if (is_in_layer) module = strchr(strpbrk(module, "0123456789"), '.') + 1;
    for (const ModuleName *name = module_names; name < module_names + LENGTH(module_names);
         name++) {
        size_t length = strlen(name->ours);
        if (module + length != suffix || strncmp(module, name->ours, length) != 0) continue;
        if (is_in_layer)
            snprintf(out, TENSOR_NAME_BYTES, "blk.%d.%s%s", layer, name->theirs, suffix);
        else
            snprintf(out, TENSOR_NAME_BYTES, "%s%s", name->theirs, suffix);
        return name;
    }
    return NULL;
}

static bool describe(GgufTensor *out, const Tensor *tensor, const ExportRequest *request,
                     bool interleaves_heads, Error *error) {
    const TensorSource *weights = &request->model->weights;
    const ModuleName *module = translate_name(out->name, tensor, request->model->shape.layers);
    if (!module)
        return error_set(error, "%s: GGUF has no name for the tensor %s; export to a folder",
                         weights->origin, tensor->name);
    bool transposes = module->layout == LAYOUT_TRANSPOSED && tensor->rank == 2;
    bool interleaves = module->layout == LAYOUT_INTERLEAVED && interleaves_heads;
    out->source = source_find(weights, tensor->name);
    out->layout = transposes || interleaves ? module->layout : LAYOUT_SAME;
    out->rank = tensor->rank;
    out->rows = transposes ? tensor->columns : tensor->rows;
    out->columns = transposes ? tensor->rows : tensor->columns;
    out->type = tensor->rank == 1 || module->stays_fp32 ? EXPORT_F32 : request->type;
    // A block cannot span two rows.
    if (out->type == EXPORT_Q8_0 && out->columns % Q8_BLOCK != 0) out->type = EXPORT_F16;
    return true;
}

bool gguf_tensors_list(GgufTensor *tensors, const ExportRequest *request, bool interleaves_heads,
                       Error *error) {
    Model model = model_create(request->model->shape, FORMAT_FP32);
    bool ok = true;
    for (int i = 0; ok && i < model.tensor_count; i++)
        ok = describe(&tensors[i], &model.tensors[i], request, interleaves_heads, error);
    model_destroy(&model);
    return ok;
}

// ---- Data

// Consecutive rows of a tensor as it is written. Each element of a vector counts as a row.
typedef struct {
    const GgufTensor *tensor;
    const ModelFolder *model;
    int64_t first, count, columns;
} RowRange;

static bool read_stored(float *out, RowRange rows, int64_t first, int64_t count, Error *error) {
    return source_read_floats(out, &rows.model->weights, rows.tensor->source, first, count, error);
}

// The rows are a stripe of the stored matrix's columns.
static bool read_transposed(float *out, RowRange rows, Error *error) {
    float *column = heap_allocate(rows.count, sizeof(float));
    bool ok = true;
    for (int64_t j = 0; ok && j < rows.columns; j++) {
        ok = read_stored(column, rows, j * rows.tensor->rows + rows.first, rows.count, error);
        for (int64_t i = 0; i < rows.count; i++) out[i * rows.columns + j] = column[i];
    }
    free(column);
    return ok;
}

static bool read_interleaved(float *out, RowRange rows, Error *error) {
    int64_t head_size = shape_head_size(&rows.model->shape);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = rows.first + i, in_head = row % head_size;
        int64_t stored = row - in_head + in_head / 2 + in_head % 2 * (head_size / 2);
        if (!read_stored(out + i * rows.columns, rows, stored * rows.columns, rows.columns, error))
            return false;
    }
    return true;
}

static bool read_rows(float *out, RowRange rows, Error *error) {
    if (rows.tensor->layout == LAYOUT_TRANSPOSED) return read_transposed(out, rows, error);
    if (rows.tensor->layout == LAYOUT_INTERLEAVED) return read_interleaved(out, rows, error);
    return read_stored(out, rows, rows.first * rows.columns, rows.count * rows.columns, error);
}

bool gguf_tensor_write(const File *file, const GgufTensor *tensor, const ModelFolder *model,
                       Error *error) {
    int64_t columns = tensor->rank == 2 ? tensor->columns : 1;
    int64_t all_rows = tensor->rows * tensor->columns / columns;
    int64_t most_rows = smaller(larger(PIECE_ELEMENTS / columns, 1), all_rows);
    float *values = heap_allocate(most_rows * columns, sizeof(float));
    void *encoded = heap_allocate(export_type_bytes(tensor->type, most_rows * columns), 1);
    bool ok = true;
    for (int64_t first = 0; ok && first < all_rows; first += most_rows) {
        RowRange rows = {tensor, model, first, smaller(most_rows, all_rows - first), columns};
        int64_t count = rows.count * columns;
        ok = read_rows(values, rows, error) &&
             export_type_encode(encoded, tensor->type, values, count, &model->weights,
                                tensor->source, error) &&
             file_write(file, encoded, export_type_bytes(tensor->type, count), error);
    }
    free(encoded);
    free(values);
    return ok &&
           gguf_write_padding(file, export_type_bytes(tensor->type, all_rows * columns), error);
}

#include "data/checkpoint/weight_files.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "core/heap.h"
#include "core/io/crc32.h"
#include "data/checkpoint/model_weights.h"
#include "data/checkpoint/safetensors.h"

// The tensors of one file: the context of its TensorSource.
typedef struct {
    const TensorSource *weights;
    int first;
} Part;

static bool read_part(void *out, const TensorSource *source, int tensor, int64_t offset,
                      int64_t bytes, Error *error) {
    const Part *part = source->context;
    return part->weights->read(out, part->weights, part->first + tensor, offset, bytes, error);
}

// The end of the file that begins with tensor `first`.
static int part_end(const TensorSource *weights, int first, int64_t file_bytes) {
    int end = first;
    for (int64_t bytes = 0; end < weights->count; end++) {
        bytes += source_tensor_bytes(&weights->tensors[end]);
        if (bytes > file_bytes && end > first) break;
    }
    return end;
}

static bool write_part(JsonWriter *crcs, const char *folder, const char *name, Part part, int end,
                       Error *error) {
    TensorSource source = {part.weights->origin, part.weights->tensors + part.first,
                           end - part.first, read_part, &part};
    char *path = path_join(folder, name);
    uint32_t crc = 0;
    bool ok = safetensors_write(&crc, path, &source, error);
    if (crcs) json_write_integer(crcs, name, crc);
    free(path);
    return ok;
}

static void write_totals(JsonWriter *index, const TensorSource *weights) {
    int64_t parameters = 0, bytes = 0;
    for (int i = 0; i < weights->count; i++) {
        parameters += weights->tensors[i].rows * weights->tensors[i].columns;
        bytes += source_tensor_bytes(&weights->tensors[i]);
    }
    json_begin_object(index, "metadata");
    json_write_integer(index, "total_parameters", parameters);
    json_write_integer(index, "total_size", bytes);
    json_end_object(index);
}

static bool write_parts(JsonWriter *crcs, const char *folder, const TensorSource *weights,
                        int64_t file_bytes, int files, Error *error) {
    JsonWriter index = {.indented = true};
    json_begin_object(&index, NULL);
    write_totals(&index, weights);
    json_begin_object(&index, "weight_map");
    bool ok = true;
    for (int file = 1, first = 0; ok && file <= files; file++) {
        char *name = heap_format("model-%05d-of-%05d.safetensors", file, files);
        int end = part_end(weights, first, file_bytes);
        ok = write_part(crcs, folder, name, (Part){weights, first}, end, error);
        for (; first < end; first++) json_write_string(&index, weights->tensors[first].name, name);
        free(name);
    }
    json_end_object(&index);
    json_end_object(&index);
    if (crcs) json_write_integer(crcs, MODEL_INDEX_FILE, crc32_extend(0, index.text, index.bytes));
    ok = ok && json_save_in_and_free(&index, folder, MODEL_INDEX_FILE, error);
    json_writer_free(&index);
    return ok;
}

bool weight_files_write(JsonWriter *crcs, const char *folder, const TensorSource *weights,
                        int64_t file_bytes, Error *error) {
    int files = 0;
    for (int first = 0; first < weights->count; first = part_end(weights, first, file_bytes))
        files++;
    if (files > MODEL_MAX_FILES)
        return error_set(error, "%s: the weights need %d files, above the limit of %d", folder,
                         files, MODEL_MAX_FILES);
    if (files > 1) return write_parts(crcs, folder, weights, file_bytes, files, error);
    return write_part(crcs, folder, MODEL_WEIGHTS_FILE, (Part){weights, 0}, weights->count, error);
}

bool weight_files_is_part(const char *name) {
    return strcmp(name, MODEL_INDEX_FILE) == 0 || fnmatch("model-*-of-*.safetensors", name, 0) == 0;
}

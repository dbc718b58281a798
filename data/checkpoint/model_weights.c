#include "data/checkpoint/model_weights.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/list.h"
#include "data/checkpoint/safetensors.h"
#include "data/checkpoint/tensor_names.h"

#define HEAD LANGUAGE_HEAD ".weight"
enum { PIECE_ELEMENTS = 1 << 16 };

typedef struct {
    int file, tensor;
} FileTensor;

// The open files: the context of their TensorSource.
typedef struct {
    char *origin;
    const Family *family;
    const char *other_head; // that was passed over, or NULL
    TensorSource *files;
    int file_count;
    SourceTensor *tensors;
    FileTensor *stored;
} WeightFiles;

static bool read_tensor(void *out, const TensorSource *source, int tensor, int64_t offset,
                        int64_t bytes, Error *error) {
    const WeightFiles *reader = source->context;
    FileTensor stored = reader->stored[tensor];
    const TensorSource *file = &reader->files[stored.file];
    return file->read(out, file, stored.tensor, offset, bytes, error);
}

static bool rename_tensor(char *name, void *context) {
    WeightFiles *reader = context;
    const char *other_head = tensor_name_unwrap(name, reader->family);
    if (other_head) reader->other_head = other_head;
    return !other_head && !reader->family->is_buffer(name);
}

static bool list_tensor(TensorSource *source, FileTensor stored, Error *error) {
    WeightFiles *reader = source->context;
    const TensorSource *file = &reader->files[stored.file];
    SourceTensor listed = file->tensors[stored.tensor];
    const SourceTensor *tensor = &listed;
    tensor_name_add_prefix(listed.name, reader->family);
    if (source->count == MODEL_MAX_TENSORS)
        return error_set(error, "%s: has more than %d tensors, which is the limit", source->origin,
                         MODEL_MAX_TENSORS);
    if (strstr(tensor->name, ".lora_"))
        return error_set(error, "%s: the tensor %s belongs to a LoRA adapter; " MERGE_ADVICE,
                         file->origin, tensor->name);
    if (source_find(source, tensor->name) >= 0)
        return error_set(error, "%s: the tensor %s is in another of the model's files too",
                         file->origin, tensor->name);
    source->tensors = reader->tensors = list_grow(reader->tensors, source->count, sizeof *tensor);
    reader->stored = list_grow(reader->stored, source->count, sizeof stored);
    reader->tensors[source->count] = *tensor;
    reader->stored[source->count++] = stored;
    return true;
}

static bool add_file(TensorSource *source, const char *path, Error *error) {
    WeightFiles *reader = source->context;
    for (int i = 0; i < reader->file_count; i++)
        if (strcmp(reader->files[i].origin, path) == 0) return true;
    if (reader->file_count == MODEL_MAX_FILES)
        return error_set(error, "%s: names more than %d files, which is the limit", source->origin,
                         MODEL_MAX_FILES);
    reader->files = list_grow(reader->files, reader->file_count, sizeof(TensorSource));
    int file = reader->file_count++;
    TensorRenamer renamer = {rename_tensor, reader};
    bool ok = safetensors_open(&reader->files[file], path, &renamer, error);
    for (int i = 0; ok && i < reader->files[file].count; i++)
        ok = list_tensor(source, (FileTensor){file, i}, error);
    return ok;
}

static bool add_indexed_file(TensorSource *source, const char *folder, const Json *entry,
                             Error *error) {
    const char *name = NULL;
    if (!json_get_string(&name, entry, NULL, error)) return false;
    if (strchr(name, '/')) return json_refuse(entry, "the name of a file in this folder", error);
    char *path = path_join(folder, name);
    bool ok = add_file(source, path, error);
    free(path);
    return ok;
}

// The index maps each tensor to a file. Only the files matter here, since each lists its own.
static bool add_indexed_files(TensorSource *source, const char *folder, Error *error) {
    Json index = {0};
    const Json *map = NULL;
    bool ok = json_load(&index, source->origin, error) &&
              json_get(&map, &index, "weight_map", JSON_OBJECT, error);
    if (ok && map->count > MODEL_MAX_TENSORS)
        ok = error_set(error, "%s: lists %" PRId64 " tensors, above the limit of %d",
                       source->origin, map->count, MODEL_MAX_TENSORS);
    for (int64_t i = 0; ok && i < map->count; i++)
        ok = add_indexed_file(source, folder, &map->items[i], error);
    json_free(&index);
    return ok;
}

static bool check_tied(const TensorSource *source, int head, int table, Error *error) {
    const WeightFiles *reader = source->context;
    const SourceTensor *a = &source->tensors[head];
    const SourceTensor *b = &source->tensors[table];
    bool equal = a->rows == b->rows && a->columns == b->columns && a->type != ELEMENT_BYTE &&
                 b->type != ELEMENT_BYTE;
    bool ok = true;
    int64_t size = a->rows * a->columns;
    float *values = heap_allocate(PIECE_ELEMENTS, 2 * sizeof(float));
    for (int64_t first = 0; ok && equal && first < size; first += PIECE_ELEMENTS) {
        int64_t count = smaller(PIECE_ELEMENTS, size - first);
        ok = source_read_floats(values, source, head, first, count, error) &&
             source_read_floats(values + count, source, table, first, count, error);
        for (int64_t i = 0; i < count; i++) equal &= values[i] == values[count + i];
    }
    free(values);
    return ok && (equal ||
                  error_set(error, "%s: " HEAD " differs from %s, but %s", source->origin, b->name,
                            shape_is_rotary(reader->family->default_shape)
                                ? "config.json ties the two; if both are meant, set "
                                  "\"tie_word_embeddings\" to false"
                                : "only a model that ties the two is computed here"));
}

// A tied head and the token table are one tensor, which may be stored under either name or both.
static bool tie_head(TensorSource *source, Error *error) {
    WeightFiles *reader = source->context;
    int head = source_find(source, HEAD);
    int table = source_find(source, reader->family->token_table_name);
    if (head < 0) return true;
    if (table < 0) {
        snprintf(reader->tensors[head].name, TENSOR_NAME_BYTES, "%s",
                 reader->family->token_table_name);
        return true;
    }
    if (!check_tied(source, head, table, error)) return false;
    source->count--;
    reader->tensors[head] = reader->tensors[source->count];
    reader->stored[head] = reader->stored[source->count];
    return true;
}

bool model_weights_open(TensorSource *source, const ModelShape *shape, const char *folder,
                        const char *name, Error *error) {
    WeightFiles *reader = heap_allocate(1, sizeof *reader);
    reader->family = shape->family;
    reader->origin = path_join(folder, name);
    *source = (TensorSource){.origin = reader->origin, .read = read_tensor, .context = reader};
    bool ok = strcmp(name, MODEL_INDEX_FILE) == 0 ? add_indexed_files(source, folder, error)
                                                  : add_file(source, reader->origin, error);
    ok = ok && (shape->is_untied || tie_head(source, error));
    if (ok && reader->other_head)
        notice("%s: passing over %s, a head for another task; only the language model is used",
               source->origin, reader->other_head);
    if (!ok) model_weights_close(source);
    return ok;
}

void model_weights_close(TensorSource *source) {
    WeightFiles *reader = source->context;
    for (int i = 0; i < reader->file_count; i++) safetensors_close(&reader->files[i]);
    free(reader->files);
    free(reader->tensors);
    free(reader->stored);
    free(reader->origin);
    free(reader);
    *source = (TensorSource){0};
}

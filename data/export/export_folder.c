// A Hugging Face folder: a checkpoint's files without the optimizer's and the trainer's, and with
// every tensor in one type.
#include <stdlib.h>
#include <sys/stat.h>

#include "core/heap.h"
#include "core/io/file.h"
#include "data/checkpoint/model_files.h"
#include "data/checkpoint/weight_files.h"
#include "data/export/destination.h"
#include "data/export/export.h"

enum { PIECE_ELEMENTS = 1 << 14 };

typedef struct {
    const ExportRequest *request;
    ModelFiles files;
    TensorSource rounded;
} FolderContents;

static bool read_rounded(void *out, const TensorSource *source, int tensor, int64_t offset,
                         int64_t bytes, Error *error) {
    const ExportRequest *request = ((const FolderContents *)source->context)->request;
    const TensorSource *weights = &request->model->weights;
    int64_t element = export_type_bytes(request->type, 1), count = bytes / element;
    for (int64_t done = 0; done < count; done += PIECE_ELEMENTS) {
        float values[PIECE_ELEMENTS];
        int64_t piece = smaller(PIECE_ELEMENTS, count - done);
        if (!source_read_floats(values, weights, tensor, offset / element + done, piece, error) ||
            !export_type_encode((char *)out + done * element, request->type, values, piece, weights,
                                tensor, error))
            return false;
    }
    return true;
}

// model_files_save has corrected the keys that the config had, and this adds those that it lacked.
// transformers 4 knows only "torch_dtype".
static bool add_dtype(const char *folder, ExportType type, Error *error) {
    static const char *const names[] = {
        [EXPORT_F32] = "float32", [EXPORT_F16] = "float16", [EXPORT_BF16] = "bfloat16"};
    static const char *const keys[] = {"dtype", "torch_dtype"};
    Json config;
    if (!json_load_in(&config, folder, MODEL_CONFIG_FILE, error)) return false;
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    for (int64_t i = 0; i < config.count; i++)
        json_write_copy(&writer, config.items[i].key, &config.items[i]);
    for (int i = 0; i < LENGTH(keys); i++)
        if (!json_find(&config, keys[i])) json_write_string(&writer, keys[i], names[type]);
    json_end_object(&writer);
    json_free(&config);
    return json_save_in_and_free(&writer, folder, MODEL_CONFIG_FILE, error);
}

static bool write_folder(const char *folder, const void *context, Error *error) {
    const FolderContents *contents = context;
    const ExportRequest *request = contents->request;
    const Tokenizer *tokenizer =
        request->tokenizer->origin == TOKENIZER_MISSING ? NULL : request->tokenizer;
    return folder_create(folder, error) &&
           model_files_save(folder, &contents->files, request->model->shape, 0, tokenizer,
                            &contents->rounded, error) &&
           add_dtype(folder, request->type, error) &&
           weight_files_write(NULL, folder, &contents->rounded, WEIGHT_FILE_BYTES, error) &&
           folder_sync(folder, error);
}

static bool is_mount_point(const char *folder) {
    char *parent = path_join(folder, "..");
    struct stat inside, outside;
    bool differs = stat(folder, &inside) == 0 && stat(parent, &outside) == 0 &&
                   inside.st_dev != outside.st_dev;
    free(parent);
    return differs;
}

// An earlier export looks like any other model, and so it too is kept.
static bool check_replaceable(const char *out, Error *error) {
    if (!file_exists(out) && !file_is_link(out)) return true;
    if (!file_is_folder(out))
        return error_set(error, "--out %s: is there already, and is no folder; choose another name",
                         out);
    Listing listing;
    bool ok = folder_list(&listing, out, error);
    if (ok && listing.count > 0)
        ok = error_set(error, "--out %s: holds %s already; name a new folder, or remove this one",
                       out, listing.names[0]);
    listing_free(&listing);
    if (ok && (file_is_same(out, ".") || is_mount_point(out)))
        ok = error_set(error,
                       "--out %s: the current folder or a mount point cannot be replaced; name a "
                       "new folder in it",
                       out);
    return ok;
}

// The name to rename to, in a new string: where a link leads, and with no "/" or "/." at its end.
static char *final_name(const char *folder) {
    char *name = realpath(folder, NULL);
    if (name) return name;
    int length = (int)strlen(folder);
    while (length > 1 && (folder[length - 1] == '/' || strncmp(folder + length - 2, "/.", 2) == 0))
        length--;
    return heap_format("%.*s", length, folder);
}

bool export_folder(const char *out, const ExportRequest *request, Error *error) {
    const TensorSource *weights = &request->model->weights;
    SourceTensor *tensors = heap_allocate(weights->count, sizeof *tensors);
    int64_t bytes = request->tokenizer->files.bytes;
    for (int i = 0; i < weights->count; i++) {
        tensors[i] = weights->tensors[i];
        tensors[i].type = (ElementType)export_type_format(request->type);
        bytes += source_tensor_bytes(&tensors[i]);
    }
    FolderContents contents = {.request = request};
    contents.rounded =
        (TensorSource){weights->origin, tensors, weights->count, read_rounded, &contents};
    char *name = final_name(out);
    bool ok = check_replaceable(file_exists(out) ? out : name, error) &&
              model_files_read(&contents.files, request->model, request->tokenizer, false, error) &&
              destination_publish(name, bytes + contents.files.side_files.bytes, write_folder,
                                  &contents, error);
    model_files_free(&contents.files);
    free(name);
    free(tensors);
    return ok;
}

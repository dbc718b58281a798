#include "data/checkpoint/model_folder.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "core/heap.h"
#include "core/io/file.h"
#include "data/checkpoint/integrity.h"
#include "data/checkpoint/llmc.h"
#include "data/checkpoint/run_files.h"
#include "data/checkpoint/step_folders.h"
#include "data/checkpoint/weight_files.h"
#include "data/hub/name.h"
#include "model/families.h"

enum { MAX_REVISION_BYTES = 256 };

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static bool open_files(ModelFolder *model, const char *folder, const char *weights, Error *error) {
    *model = (ModelFolder){0};
    if (file_exists_in(folder, ADAPTER_FILE) && !file_exists_in(folder, MODEL_CONFIG_FILE))
        return error_set(error, "%s: holds a LoRA or other adapter, and no model; " MERGE_ADVICE,
                         folder);
    if (!model_config_load(&model->shape, folder, error) ||
        !model_weights_open(&model->weights, &model->shape, folder, weights, error))
        return false;
    model->close_weights = model_weights_close;
    model->path = heap_format("%s", folder);
    model->has_config = true;
    if (file_exists_in(folder, ADAPTER_FILE))
        warning("%s: the adapter in " ADAPTER_FILE " is not applied; to use it, " MERGE_ADVICE,
                folder);
    return true;
}

bool model_folder_open_verified(ModelFolder *model, const char *folder, Error *error) {
    Json trainer;
    *model = (ModelFolder){0};
    if (!json_load_in(&trainer, folder, TRAINER_FILE, error)) return false;
    const char *weights = integrity_weights_file(&trainer);
    json_free(&trainer);
    return open_files(model, folder, weights, error);
}

static bool open_checkpoint(void *model, const char *folder, Error *error) {
    Json trainer;
    if (!integrity_verify(&trainer, folder, VERIFY_WEIGHTS, error)) return false;
    json_free(&trainer);
    return model_folder_open_verified(model, folder, error);
}

static bool refuse_pickle(const char *folder, const Family *family, Error *error) {
    return error_set(error,
                     "%s: " PICKLE_FILE " is a pickle, which only Python reads; to convert it, run "
                     "this in that folder: python3 -c \"from transformers import %s "
                     "as M; M.from_pretrained('.').save_pretrained('.')\"",
                     folder, family->class_name);
}

static bool has_numbered_weights(const char *folder) {
    Listing listing = {0};
    Error unlisted;
    bool found = false;
    if (!folder_list(&listing, folder, &unlisted)) return false;
    for (int64_t i = 0; i < listing.count; i++)
        found |= fnmatch("model-*-of-*.safetensors", listing.names[i], 0) == 0;
    listing_free(&listing);
    return found;
}

// As in transformers, one whole file comes before an index, and both come before a pickle.
static bool open_model_files(ModelFolder *model, const char *folder, Error *error) {
    if (file_exists_in(folder, TRAINER_FILE)) return open_checkpoint(model, folder, error);
    if (!file_exists_in(folder, MODEL_WEIGHTS_FILE)) {
        if (file_exists_in(folder, MODEL_INDEX_FILE))
            return open_files(model, folder, MODEL_INDEX_FILE, error);
        if (file_exists_in(folder, PICKLE_FILE) ||
            file_exists_in(folder, PICKLE_FILE ".index.json"))
            return model_config_load(&model->shape, folder, error) &&
                   refuse_pickle(folder, model->shape.family, error);
        if (has_numbered_weights(folder))
            return error_set(error,
                             "%s: has weights in several files, but no " MODEL_INDEX_FILE
                             "; copy that from where they came",
                             folder);
    }
    return open_files(model, folder, MODEL_WEIGHTS_FILE, error);
}

// In the cache's models--OWNER--NAME, refs/main names the newest of the folders in snapshots/.
static bool open_cache_entry(ModelFolder *model, const char *entry, Error *error) {
    if (!file_exists_in(entry, "refs/main"))
        return error_set(error, "%s: has no refs/main; name one of the folders in its snapshots/",
                         entry);
    char *reference = path_join(entry, "refs/main");
    char *revision = NULL;
    bool ok = file_read_all(&revision, NULL, reference, MAX_REVISION_BYTES, error);
    if (ok) {
        int length = (int)strspn(revision, "0123456789abcdef");
        char *snapshot = heap_format("%s/snapshots/%.*s", entry, length, revision);
        ok = length > 0 ? open_model_files(model, snapshot, error)
                        : error_set(error, "%s: holds no commit's hash", reference);
        free(snapshot);
        free(revision);
    }
    free(reference);
    return ok;
}

static bool open_folder(ModelFolder *model, const char *folder, Error *error) {
    static const char *const signs[] = {MODEL_CONFIG_FILE, MODEL_WEIGHTS_FILE, MODEL_INDEX_FILE,
                                        PICKLE_FILE, ADAPTER_FILE};
    for (int i = 0; i < LENGTH(signs); i++)
        if (file_exists_in(folder, signs[i])) return open_model_files(model, folder, error);
    if (file_exists_in(folder, "snapshots") && file_exists_in(folder, "blobs"))
        return open_cache_entry(model, folder, error);
    bool found = false;
    if (!step_folders_open_newest(&found, model, folder, open_checkpoint, error)) return false;
    return found || error_set(error, "%s: holds neither a checkpoint nor a model's %s and %s",
                              folder, MODEL_CONFIG_FILE, MODEL_WEIGHTS_FILE);
}

// A tokenizer beside the file is used, unless a config.json there has another vocabulary.
static bool open_llmc(ModelFolder *model, const char *path, const char *folder, Error *error) {
    if (!llmc_open(&model->weights, &model->shape, path, error)) return false;
    model->close_weights = llmc_close;
    ModelShape neighbour;
    Error no_neighbour;
    bool is_foreign = model_config_load(&neighbour, folder, &no_neighbour) &&
                      neighbour.vocab != model->shape.vocab;
    model->path = heap_format("%s", tokenizer_is_in(folder) && !is_foreign ? folder : path);
    return true;
}

static bool open_file(ModelFolder *model, const char *path, const char *folder, const char *name,
                      Error *error) {
    if (strcmp(name, MODEL_WEIGHTS_FILE) == 0 || strcmp(name, MODEL_CONFIG_FILE) == 0)
        return open_model_files(model, folder, error);
    if (weight_files_is_part(name) && file_exists_in(folder, TRAINER_FILE))
        return open_checkpoint(model, folder, error);
    if (strcmp(name, PICKLE_FILE) == 0) {
        bool has_config = model_config_load(&model->shape, folder, error);
        return refuse_pickle(folder, has_config ? model->shape.family : families[0], error);
    }
    if (strcmp(name, MODEL_INDEX_FILE) != 0 && !ends_with(name, ".safetensors"))
        return open_llmc(model, path, folder, error);
    bool is_one_of_several = strstr(name, "-of-") && file_exists_in(folder, MODEL_INDEX_FILE);
    return open_files(model, folder, is_one_of_several ? MODEL_INDEX_FILE : name, error);
}

static bool refuse_missing(const char *path, const char *name, Error *error) {
    error_set(error, "%s: there is no such folder or file; %s", path,
              strcmp(name, "gpt2") == 0 || ends_with(path, "gpt2/")
                  ? "`make gpt2` downloads GPT-2 into a folder of that name"
                  : "a model is a run, a checkpoint, a Hugging Face folder, an llm.c file or "
                    "hf:OWNER/NAME");
    return hub_name_suggest(path, error);
}

bool model_folder_open(ModelFolder *model, const char *path, Error *error) {
    *model = (ModelFolder){0};
    if (file_is_folder(path)) return open_folder(model, path, error);
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!file_exists(path)) return refuse_missing(path, name, error);
    char *folder =
        slash ? heap_format("%.*s", (int)larger(slash - path, 1), path) : heap_format(".");
    bool ok = open_file(model, path, folder, name, error);
    free(folder);
    return ok;
}

bool model_folder_open_config(ModelFolder *model, const char *folder, Error *error) {
    *model = (ModelFolder){0};
    if (!model_config_load(&model->shape, folder, error)) return false;
    model->weights.origin = model->path = heap_format("%s", folder);
    model->has_config = true;
    return true;
}

void model_folder_close(ModelFolder *model) {
    if (model->close_weights) model->close_weights(&model->weights);
    free(model->path);
    *model = (ModelFolder){0};
}

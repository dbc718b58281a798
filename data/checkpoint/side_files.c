#include "data/checkpoint/side_files.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "core/io/file.h"
#include "data/checkpoint/model_config.h"

static bool matches_any(const char *name, const char *const *patterns, int count) {
    for (int i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD | FNM_PATHNAME) == 0) return true;
    return false;
}

bool side_file_is(const char *name) {
    // The Python files are those that a config's "auto_map" names.
    static const char *const kept[] = {GENERATION_FILE,
                                       "*processor_config.json",
                                       ".gitattributes",
                                       "modeling_*.py",
                                       "configuration_*.py",
                                       "tokenization_*.py",
                                       "README*",
                                       "MODEL*CARD*",
                                       "LICEN[CS]E*",
                                       "*[-_]LICEN[CS]E*",
                                       "COPYING*",
                                       "NOTICE*",
                                       "*USE_POLICY*",
                                       "CITATION*",
                                       "AUTHORS*"};
    // As in "licenses.csv" or "readme_model.bin".
    static const char *const data[] = {"*.jsonl",       "*.csv",  "*.tsv",    "*.npy",  "*.bin",
                                       "*.safetensors", "*.pt",   "*.pth",    "*.ckpt", "*.h5",
                                       "*.msgpack",     "*.onnx", "*.tflite", "*.gguf"};
    return matches_any(name, kept, LENGTH(kept)) && !matches_any(name, data, LENGTH(data));
}

bool side_files_read(FileCopies *copies, const char *folder, Error *error) {
    Listing listing = {0};
    bool ok = folder_list(&listing, folder, error);
    for (int64_t i = 0; ok && i < listing.count; i++) {
        char *path = path_join(folder, listing.names[i]);
        Error trouble;
        if (side_file_is(listing.names[i]) && !file_is_folder(path) &&
            !file_copies_add(copies, folder, listing.names[i], &trouble))
            warning("%s; the checkpoints will lack it", trouble.message);
        free(path);
    }
    listing_free(&listing);
    return ok;
}

// The value is null, an id or a list of ids.
static bool parse_stops(Tokenizer *tokenizer, const Json *value, Error *error) {
    if (!value || value->type == JSON_NULL) return true;
    bool is_list = value->type == JSON_ARRAY;
    if (is_list && value->count > TOKENIZER_MAX_STOPS)
        return error_set(error, "%s: \"%s\" has more than %d ids, which is the limit",
                         value->origin, value->key, TOKENIZER_MAX_STOPS);
    for (int64_t i = 0, id = 0; i < (is_list ? value->count : 1); i++) {
        if (!json_get_integer(&id, is_list ? &value->items[i] : value, NULL, INT32_MIN, INT32_MAX,
                              error))
            return false;
        tokenizer->stops[tokenizer->stop_count++] = (int32_t)id;
    }
    return true;
}

static void warn_of_stops(const Error *trouble) {
    warning("%s; samples may not stop at its eos_token_id", trouble->message);
}

static bool read_stops(Tokenizer *tokenizer, const char *folder, const char *name, Error *error) {
    Json root;
    if (!json_load_in(&root, folder, name, error)) return false;
    Error trouble;
    if (!parse_stops(tokenizer, json_find(&root, "eos_token_id"), &trouble))
        warn_of_stops(&trouble);
    json_free(&root);
    return true;
}

bool side_files_read_stops(Tokenizer *tokenizer, const char *folder, Error *error) {
    Error trouble;
    if (file_exists_in(folder, GENERATION_FILE) &&
        !read_stops(tokenizer, folder, GENERATION_FILE, &trouble))
        warn_of_stops(&trouble);
    return tokenizer->stop_count > 0 || read_stops(tokenizer, folder, MODEL_CONFIG_FILE, error);
}

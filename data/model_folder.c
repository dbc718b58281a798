#include "data/model_folder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/heap.h"
#include "core/operations.h"
#include "data/file.h"
#include "data/run_folder.h"
#include "data/safetensors.h"
#include "data/trainer_file.h"

// The switches of transformers' GPT2Config, in the one position that the model here computes.
static const struct {
    const char *key;
    bool value;
} switches[] = {
    {"tie_word_embeddings", true},
    {"scale_attn_weights", true},
    {"scale_attn_by_inverse_layer_idx", false},
    {"add_cross_attention", false},
};

// A key that is absent or null has transformers' default, which is GPT-2's own value.
static const Json *find_given(const Json *config, const char *key) {
    const Json *value = json_find(config, key);
    return value && value->type != JSON_NULL ? value : NULL;
}

static bool is_string(const Json *value, const char *text) {
    return value->type == JSON_STRING && strcmp(value->text, text) == 0;
}

static bool check_architecture(const Json *config, Error *error) {
    const Json *value = find_given(config, "model_type");
    if (value && !is_string(value, "gpt2")) return json_refuse(value, "\"gpt2\"", error);
    value = find_given(config, "activation_function");
    if (value && !is_string(value, "gelu_new") && !is_string(value, "gelu_pytorch_tanh") &&
        !is_string(value, "gelu_fast"))
        return json_refuse(value, "\"gelu_new\", the only activation computed here", error);
    value = find_given(config, "pruned_heads");
    if (value && value->count > 0) return json_refuse(value, "empty", error);
    value = find_given(config, "layer_norm_epsilon");
    if (value && (value->type != JSON_NUMBER || strtof(value->text, NULL) != LAYER_NORM_EPSILON))
        return json_refuse(value, "1e-05, the only value computed here", error);
    for (int i = 0; i < LENGTH(switches); i++) {
        const char *wanted = switches[i].value ? "true" : "false";
        value = find_given(config, switches[i].key);
        if (value && (value->type != JSON_BOOL || strcmp(value->text, wanted) != 0))
            return json_refuse(value, wanted, error);
    }
    return true;
}

static bool get_dimension(int64_t *out, const Json *config, const char *key, Error *error) {
    return json_get_integer(out, config, key, 1, MODEL_MAX_DIMENSION, error);
}

static bool read_shape(GptShape *shape, const Json *config, Error *error) {
    if (!json_get_integer(&shape->layers, config, "n_layer", 1, MODEL_MAX_LAYERS, error) ||
        !get_dimension(&shape->heads, config, "n_head", error) ||
        !get_dimension(&shape->width, config, "n_embd", error) ||
        !get_dimension(&shape->context, config, "n_positions", error) ||
        !get_dimension(&shape->vocab, config, "vocab_size", error))
        return false;
    if (shape->width % shape->heads != 0)
        return json_refuse(json_find(config, "n_head"), "a divisor of \"n_embd\"", error);
    const Json *inner = find_given(config, "n_inner");
    int64_t hidden = 4 * shape->width;
    if (inner && !json_get_integer(&hidden, inner, NULL, hidden, hidden, error))
        return json_refuse(inner, "null or four times \"n_embd\"", error);
    return true;
}

static const char *after_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

// Skips the causal masks that transformers once stored, and the head, which is tied to wte.
static const char *parameter_name(const char *stored_name) {
    const char *name = after_prefix(stored_name, "transformer.");
    const char *layer = after_prefix(name, "h.");
    const char *part = layer + strspn(layer, "0123456789");
    bool is_mask = layer > name && part > layer &&
                   (strcmp(part, ".attn.bias") == 0 || strcmp(part, ".attn.masked_bias") == 0);
    return is_mask || strcmp(name, "lm_head.weight") == 0 ? NULL : name;
}

static bool open_files(ModelFolder *model, const char *folder, Error *error) {
    *model = (ModelFolder){.path = heap_format("%s", folder)};
    char *weights = path_join(folder, MODEL_WEIGHTS_FILE);
    Json config;
    bool ok = json_load_in(&config, folder, MODEL_CONFIG_FILE, error) &&
              check_architecture(&config, error) && read_shape(&model->shape, &config, error) &&
              safetensors_open(&model->weights, weights, parameter_name, error);
    json_free(&config);
    free(weights);
    if (!ok) model_folder_close(model);
    return ok;
}

bool model_folder_open_checkpoint(ModelFolder *model, const char *folder, Error *error) {
    Json trainer;
    if (!trainer_file_verify(&trainer, folder, MODEL_WEIGHTS_FILE, error)) return false;
    json_free(&trainer);
    return open_files(model, folder, error);
}

static bool open_in_run(void *model, const char *folder, Error *error) {
    return model_folder_open_checkpoint(model, folder, error);
}

bool model_folder_open(ModelFolder *model, const char *path, Error *error) {
    *model = (ModelFolder){0};
    if (!file_is_folder(path))
        return error_set(error, "%s: %s; a model is a run, a checkpoint or a Hugging Face folder",
                         path, file_exists(path) ? "is not a folder" : "there is no such folder");
    if (file_exists_in(path, MODEL_CONFIG_FILE) || file_exists_in(path, MODEL_WEIGHTS_FILE))
        return file_exists_in(path, TRAINER_FILE) ? model_folder_open_checkpoint(model, path, error)
                                                  : open_files(model, path, error);
    bool found = false;
    if (!run_folder_open_newest(&found, model, path, open_in_run, error)) return false;
    return found || error_set(error, "%s: holds neither a checkpoint nor a model's %s and %s", path,
                              MODEL_CONFIG_FILE, MODEL_WEIGHTS_FILE);
}

void model_folder_close(ModelFolder *model) {
    safetensors_close(&model->weights);
    free(model->path);
    *model = (ModelFolder){0};
}

// Without an end-of-text token, an empty prompt is a newline and generation never stops itself.
static void write_special_tokens(JsonWriter *writer, const Tokenizer *tokenizer) {
    int32_t first = tokenizer->end_of_text;
    if (first == TOKEN_NONE) {
        tokenizer_encode(&first, tokenizer, "\n", 1);
        json_write_null(writer, "eos_token_id");
    } else {
        json_write_integer(writer, "eos_token_id", first);
    }
    json_write_integer(writer, "bos_token_id", first);
}

static void write_dropout(JsonWriter *writer, double dropout) {
    json_write_double(writer, "embd_pdrop", dropout);
    json_write_double(writer, "attn_pdrop", dropout);
    json_write_double(writer, "resid_pdrop", dropout);
}

bool model_folder_write_config(const char *folder, GptShape shape, double dropout,
                               const Tokenizer *tokenizer, Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "model_type", "gpt2");
    json_begin_array(&writer, "architectures");
    json_write_string(&writer, NULL, "GPT2LMHeadModel");
    json_end_array(&writer);
    json_write_integer(&writer, "n_layer", shape.layers);
    json_write_integer(&writer, "n_head", shape.heads);
    json_write_integer(&writer, "n_embd", shape.width);
    json_write_integer(&writer, "n_positions", shape.context);
    json_write_integer(&writer, "vocab_size", shape.vocab);
    json_write_string(&writer, "activation_function", "gelu_new");
    json_write_float(&writer, "layer_norm_epsilon", LAYER_NORM_EPSILON);
    for (int i = 0; i < LENGTH(switches); i++)
        json_write_bool(&writer, switches[i].key, switches[i].value);
    write_dropout(&writer, dropout);
    write_special_tokens(&writer, tokenizer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, MODEL_CONFIG_FILE, error);
}

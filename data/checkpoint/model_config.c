#include "data/checkpoint/model_config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/checkpoint/config_positions.h"
#include "model/families.h"

// ---- Reading

// GPT-2's first configs name no type.
static bool guess_family(const Family **family, const Json *config, Error *error) {
    *family = families[0];
    return !config_find_given(config, "intermediate_size") ||
           error_set(error,
                     "%s: has no \"model_type\", and is not GPT-2's; add one, such as \"llama\"",
                     config->origin);
}

static bool find_family(const Family **family, const Json *config, Error *error) {
    const Json *type = config_find_given(config, "model_type");
    if (!type) return guess_family(family, config, error);
    Error known = {""};
    for (int i = 0; i < family_count; i++) {
        *family = families[i];
        if (json_is(type, families[i]->model_type)) return true;
        const char *joint = i == 0 ? "" : i < family_count - 1 ? ", " : " or ";
        error_set(&known, "%s%s\"%s\"", known.message, joint, families[i]->model_type);
    }
    return json_refuse(type, known.message, error);
}

// Refuses the keys by which transformers can alter a model of any family.
static bool check_unaltered(const Json *config, Error *error) {
    static const char *const lists[] = {"pruned_heads", "per_layer_config"};
    for (int i = 0; i < LENGTH(lists); i++) {
        const Json *list = config_find_given(config, lists[i]);
        if (list && list->count > 0) return json_refuse(list, "empty", error);
    }
    const Json *value = config_find_given(config, "is_causal");
    if (value && !json_is(value, "true")) return json_refuse(value, "true", error);
    value = config_find_given(config, "quantization_config");
    return !value || json_refuse(value, "absent: quantized weights are not read", error);
}

static bool is_key_of(const ConfigKey *key, const Family *family) {
    return !key->only_for[0] || key->only_for[0] == family || key->only_for[1] == family;
}

static int64_t *size_of(ModelShape *shape, const ConfigKey *key) {
    return (int64_t *)((char *)shape + key->field);
}

static bool *option_of(ModelShape *shape, const ConfigKey *key) {
    return (bool *)((char *)shape + key->field);
}

static bool read_size(ModelShape *shape, const ConfigKey *key, const Json *value, Error *error) {
    int64_t *size = size_of(shape, key);
    int64_t most = size == &shape->layers ? MODEL_MAX_LAYERS : MODEL_MAX_DIMENSION;
    if (size == &shape->context && shape_is_rotary(shape)) most = INT64_MAX;
    return json_get_integer(size, value, NULL, 1, most, error);
}

static bool read_epsilon(ModelShape *shape, const Json *value, Error *error) {
    double epsilon = 0;
    if (!json_get_double(&epsilon, value, NULL, error)) return false;
    if (!(epsilon >= 1e-30 && epsilon <= 1)) return json_refuse(value, "from 1e-30 to 1", error);
    shape->norm_epsilon = (float)epsilon;
    return true;
}

// A negative id counts from the end, as in torch.nn.Embedding.
static bool read_padding(ModelShape *shape, const Json *value, Error *error) {
    int64_t id = 0;
    if (!json_get_integer(&id, value, NULL, -shape->vocab, INT32_MAX, error)) return false;
    shape->has_padding = true;
    shape->padding_token = (int32_t)(id < 0 ? id + shape->vocab : id);
    return true;
}

// For a key that is there, and not null.
static bool read_value(ModelShape *shape, const ConfigKey *key, const Json *value, Error *error) {
    switch (key->kind) {
    case CONFIG_SIZE:
    case CONFIG_SIZE_ALIAS:
    case CONFIG_DERIVED_SIZE: return read_size(shape, key, value, error);
    case CONFIG_EPSILON: return read_epsilon(shape, value, error);
    case CONFIG_PADDING: return read_padding(shape, value, error);
    case CONFIG_OPTION:
    case CONFIG_OPTION_ALIAS: {
        bool is_on = false;
        bool ok = json_get_bool(&is_on, value, NULL, error);
        *option_of(shape, key) = is_on == key->is_on;
        return ok;
    }
    case CONFIG_WIDTH_MULTIPLE: {
        int64_t wanted = (int64_t)key->number * shape->width;
        return json_get_integer(&wanted, value, NULL, wanted, wanted, error) ||
               json_refuse(value, key->wanted, error);
    }
    case CONFIG_TEXT:
        for (int i = 0; i < LENGTH(key->texts) && key->texts[i]; i++)
            if (json_is(value, key->texts[i])) return true;
        return json_refuse(value, key->wanted, error);
    case CONFIG_NUMBER:
        return (value->type == JSON_NUMBER && strtof(value->text, NULL) == key->number) ||
               json_refuse(value, key->wanted, error);
    case CONFIG_SWITCH:
    case CONFIG_RARE_SWITCH: {
        const char *wanted = key->is_on ? "true" : "false";
        return (value->type == JSON_BOOL && json_is(value, wanted)) ||
               json_refuse(value, wanted, error);
    }
    default: return true;
    }
}

static bool read_key(ModelShape *shape, const ConfigKey *key, const Json *config, Error *error) {
    if (key->kind == CONFIG_ROTARY) return config_read_rotary(shape, config, error);
    if (key->kind == CONFIG_WINDOW || key->kind == CONFIG_SWITCHED_WINDOW)
        return config_read_window(shape, config, key->kind == CONFIG_SWITCHED_WINDOW, error);
    const Json *value = config_find_given(config, key->name);
    if (value) return read_value(shape, key, value, error);
    if (key->kind == CONFIG_DERIVED_SIZE && json_find(config, key->name)) *size_of(shape, key) = 0;
    return true;
}

// The key of config.json that sets a size. The family must have one.
static const char *size_name(const ModelShape *shape, const int64_t *size) {
    const ConfigKey *key = shape->family->config_keys;
    while ((key->kind != CONFIG_SIZE && key->kind != CONFIG_DERIVED_SIZE) ||
           (const char *)shape + key->field != (const char *)size)
        key++;
    return key->name;
}

static bool check_divides(const ModelShape *shape, const int64_t *divisor, const int64_t *whole,
                          const Json *config, Error *error) {
    return *whole % *divisor == 0 ||
           error_set(error, "%s: \"%s\" is %" PRId64 ", but must be a divisor of \"%s\"",
                     config->origin, size_name(shape, divisor), *divisor, size_name(shape, whole));
}

static bool complete_rotary_shape(ModelShape *shape, const Json *config, Error *error) {
    shape->key_heads = shape_key_heads(shape);
    shape->head_size = shape_head_size(shape);
    shape->context = smaller(shape->context, MODEL_MAX_CONTEXT);
    if (shape->head_size < 2 || shape->head_size % 2 != 0 ||
        shape->head_size * shape->heads > MODEL_MAX_DIMENSION)
        return error_set(
            error, "%s: \"%s\" comes to %" PRId64 ", but must be even, and from 2 to %" PRId64,
            config->origin, size_name(shape, &shape->head_size), shape->head_size,
            MODEL_MAX_DIMENSION / shape->heads);
    return check_divides(shape, &shape->key_heads, &shape->heads, config, error);
}

bool model_config_parse(ModelShape *shape, const Json *config, Error *error) {
    if (config->type != JSON_OBJECT) return json_refuse(config, "an object", error);
    const Family *family = families[0];
    if (!find_family(&family, config, error) || !check_unaltered(config, error)) return false;
    *shape = *family->default_shape;
    shape->family = family;
    for (int i = 0; i < family->config_key_count; i++) {
        const ConfigKey *key = &family->config_keys[i];
        if (is_key_of(key, family) && !read_key(shape, key, config, error)) return false;
    }
    return shape_is_rotary(shape)
               ? complete_rotary_shape(shape, config, error)
               : check_divides(shape, &shape->heads, &shape->width, config, error);
}

bool model_config_load(ModelShape *shape, const char *folder, Error *error) {
    Json config = {0};
    bool ok = json_load_in(&config, folder, MODEL_CONFIG_FILE, error) &&
              model_config_parse(shape, &config, error);
    json_free(&config);
    return ok;
}

// ---- Writing

static void write_id(JsonWriter *writer, const char *key, int32_t id) {
    if (id == TOKEN_NONE)
        json_write_null(writer, key);
    else
        json_write_integer(writer, key, id);
}

// bos_token_id is the id of an empty prompt. With no eos_token_id, generation never stops itself.
static void write_special_tokens(JsonWriter *writer, const Tokenizer *tokenizer) {
    TokenList prompt = tokenizer ? tokenizer_encode_prompt(tokenizer, "") : (TokenList){0};
    write_id(writer, "eos_token_id", tokenizer ? tokenizer->end_of_text : TOKEN_NONE);
    write_id(writer, "bos_token_id", tokenizer ? prompt.ids[0] : TOKEN_NONE);
    free(prompt.ids);
    if (tokenizer && tokenizer->config_needs_class)
        json_write_string(writer, "tokenizer_class", TOKENIZER_PLAIN_CLASS);
}

static void write_key(JsonWriter *writer, const ConfigKey *key, ModelShape shape, double dropout) {
    switch (key->kind) {
    case CONFIG_SIZE:
    case CONFIG_DERIVED_SIZE:
    case CONFIG_SIZE_COPY: json_write_integer(writer, key->name, *size_of(&shape, key)); break;
    case CONFIG_TEXT: json_write_string(writer, key->name, key->texts[0]); break;
    case CONFIG_NUMBER: json_write_float(writer, key->name, key->number); break;
    case CONFIG_SWITCH: json_write_bool(writer, key->name, key->is_on); break;
    case CONFIG_DROPOUT: json_write_real(writer, key->name, dropout); break;
    case CONFIG_EPSILON: json_write_float(writer, key->name, shape.norm_epsilon); break;
    case CONFIG_OPTION:
        json_write_bool(writer, key->name, *option_of(&shape, key) == key->is_on);
        break;
    case CONFIG_ROTARY: config_write_rotary(writer, shape.rotary); break;
    case CONFIG_WINDOW: json_write_null(writer, key->name); break;
    default: break;
    }
}

static void write_family(JsonWriter *writer, const Family *family) {
    json_write_string(writer, "model_type", family->model_type);
    json_begin_array(writer, "architectures");
    json_write_string(writer, NULL, family->class_name);
    json_end_array(writer);
}

bool model_config_save(const char *folder, ModelShape shape, double dropout,
                       const Tokenizer *tokenizer, Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    write_family(&writer, shape.family);
    shape.key_heads = shape_key_heads(&shape);
    shape.head_size = shape_head_size(&shape);
    for (int i = 0; i < shape.family->config_key_count; i++)
        if (is_key_of(&shape.family->config_keys[i], shape.family))
            write_key(&writer, &shape.family->config_keys[i], shape, dropout);
    write_special_tokens(&writer, tokenizer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, MODEL_CONFIG_FILE, error);
}

// ---- Writing again

// transformers converts every tensor to this type, so it is one that holds all the matrices.
static const char *dtype_of(const TensorSource *weights) {
    static const char *const names[] = {
        [ELEMENT_FP32] = "float32", [ELEMENT_BF16] = "bfloat16", [ELEMENT_FP16] = "float16"};
    ElementType type = weights->tensors[0].type;
    for (int i = 0; i < weights->count; i++)
        if (weights->tensors[i].rank == 2 && weights->tensors[i].type != type) type = ELEMENT_FP32;
    return names[type];
}

static bool is_dropout(const Json *member, const Family *family) {
    for (int i = 0; i < family->config_key_count; i++)
        if (json_has_key(member, family->config_keys[i].name))
            return family->config_keys[i].kind == CONFIG_DROPOUT;
    return false;
}

static void write_member(JsonWriter *writer, const Json *member, ConfigChanges changes) {
    if (json_has_key(member, "model_type") || json_has_key(member, "architectures")) return;
    if (json_has_key(member, "dtype") || json_has_key(member, "torch_dtype"))
        json_write_string(writer, member->key, dtype_of(changes.weights));
    else if (is_dropout(member, changes.shape.family) &&
             (changes.has_dropout || json_is(member, "0")))
        json_write_real(writer, member->key, changes.has_dropout ? changes.dropout : 0);
    else
        json_write_copy(writer, member->key, member);
}

// Whatever class the model was saved from, what is saved here is the language model alone.
bool model_config_save_changed(const char *folder, const Json *config, ConfigChanges changes,
                               Error *error) {
    const Family *family = changes.shape.family;
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    write_family(&writer, family);
    for (int64_t i = 0; i < config->count; i++) write_member(&writer, &config->items[i], changes);
    for (int i = 0; i < family->config_key_count; i++) {
        const ConfigKey *key = &family->config_keys[i];
        bool is_due =
            key->kind == CONFIG_SIZE_COPY || (key->kind == CONFIG_DROPOUT && changes.has_dropout);
        if (is_due && !json_find(config, key->name))
            write_key(&writer, key, changes.shape, changes.dropout);
    }
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, MODEL_CONFIG_FILE, error);
}

#include "data/checkpoint/model_config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "model/families.h"

// ---- Reading

// A key that is absent or null has transformers' default.
static const Json *find_given(const Json *config, const char *key) {
    const Json *value = json_find(config, key);
    return value && value->type != JSON_NULL ? value : NULL;
}

static bool find_family(const Family **family, const Json *config, Error *error) {
    const Json *type = find_given(config, "model_type");
    Error known = {""};
    for (int i = 0; i < family_count; i++) {
        *family = families[i];
        if (!type || json_is(type, families[i]->model_type)) return true;
        error_set(&known, "%s%s\"%s\"", known.message, i ? " or " : "", families[i]->model_type);
    }
    return json_refuse(type, known.message, error);
}

// Refuses pruned heads and quantized weights, which transformers allows in any family.
static bool check_unaltered(const Json *config, Error *error) {
    const Json *value = find_given(config, "pruned_heads");
    if (value && value->count > 0) return json_refuse(value, "empty", error);
    value = find_given(config, "quantization_config");
    return !value || json_refuse(value, "absent: quantized weights are not read", error);
}

static int64_t *size_of(ModelShape *shape, const ConfigKey *key) {
    return (int64_t *)((char *)shape + key->field);
}

static bool read_key(ModelShape *shape, const ConfigKey *key, const Json *value, Error *error) {
    switch (key->kind) {
    case CONFIG_SIZE:
    case CONFIG_SIZE_ALIAS: {
        int64_t *size = size_of(shape, key);
        int64_t most = size == &shape->layers ? MODEL_MAX_LAYERS : MODEL_MAX_DIMENSION;
        return json_get_integer(size, value, NULL, 1, most, error);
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
    case CONFIG_SWITCH: {
        const char *wanted = key->is_on ? "true" : "false";
        return (value->type == JSON_BOOL && json_is(value, wanted)) ||
               json_refuse(value, wanted, error);
    }
    case CONFIG_SIZE_COPY:
    case CONFIG_DROPOUT: break;
    }
    return true;
}

// Every family has a key for each of the shape's numbers.
static const char *size_name(const Family *family, size_t field) {
    const ConfigKey *key = family->config_keys;
    while (key->kind != CONFIG_SIZE || key->field != field) key++;
    return key->name;
}

bool model_config_parse(ModelShape *shape, const Json *config, Error *error) {
    if (config->type != JSON_OBJECT) return json_refuse(config, "an object", error);
    const Family *family = families[0];
    if (!find_family(&family, config, error) || !check_unaltered(config, error)) return false;
    *shape = *family->default_shape;
    for (int i = 0; i < family->config_key_count; i++) {
        const Json *value = find_given(config, family->config_keys[i].name);
        if (value && !read_key(shape, &family->config_keys[i], value, error)) return false;
    }
    return shape->width % shape->heads == 0 ||
           error_set(error, "%s: \"%s\" is %" PRId64 ", but must be a divisor of \"%s\"",
                     config->origin, size_name(family, offsetof(ModelShape, heads)), shape->heads,
                     size_name(family, offsetof(ModelShape, width)));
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

// Without an end-of-text token, an empty prompt is a newline and generation never stops itself.
static void write_special_tokens(JsonWriter *writer, const Tokenizer *tokenizer) {
    int32_t end = tokenizer ? tokenizer->end_of_text : TOKEN_NONE, first = end;
    if (tokenizer && end == TOKEN_NONE) tokenizer_encode(&first, tokenizer, "\n", 1);
    write_id(writer, "eos_token_id", end);
    write_id(writer, "bos_token_id", first);
}

// Python reads "0" as an integer, which some releases of transformers refuse here.
static void write_probability(JsonWriter *writer, const char *key, double probability) {
    if (probability == 0)
        json_write_copy(writer, key, &(Json){JSON_NUMBER, .text = (char[]){"0.0"}});
    else
        json_write_double(writer, key, probability);
}

static void write_key(JsonWriter *writer, const ConfigKey *key, ModelShape shape, double dropout) {
    switch (key->kind) {
    case CONFIG_SIZE:
    case CONFIG_SIZE_COPY: json_write_integer(writer, key->name, *size_of(&shape, key)); break;
    case CONFIG_TEXT: json_write_string(writer, key->name, key->texts[0]); break;
    case CONFIG_NUMBER: json_write_float(writer, key->name, key->number); break;
    case CONFIG_SWITCH: json_write_bool(writer, key->name, key->is_on); break;
    case CONFIG_DROPOUT: write_probability(writer, key->name, dropout); break;
    case CONFIG_SIZE_ALIAS:
    case CONFIG_WIDTH_MULTIPLE: break;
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
    for (int i = 0; i < shape.family->config_key_count; i++)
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
        write_probability(writer, member->key, changes.has_dropout ? changes.dropout : 0);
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

#include "data/checkpoint/config_positions.h"

// transformers' defaults.
enum { DEFAULT_WINDOW = 4096, DEFAULT_UNWINDOWED_LAYERS = 28 };

static const char *const scaling_names[] = {
    [ROTARY_UNSCALED] = "default", [ROTARY_LINEAR] = "linear", [ROTARY_LLAMA3] = "llama3"};

const Json *config_find_given(const Json *config, const char *key) {
    const Json *value = json_find(config, key);
    return value && value->type != JSON_NULL ? value : NULL;
}

// ---- Rotary frequencies

static const Json *either(const Json *first, const Json *second) {
    return first ? first : second;
}

// A NULL key reads `parent` itself.
static bool read_positive(double *out, const Json *parent, const char *key, Error *error) {
    if (!json_get_double(out, parent, key, error)) return false;
    return (*out > 0 && isfinite(*out)) ||
           json_refuse(key ? json_find(parent, key) : parent, "a number above 0", error);
}

static bool read_scaling_name(RotaryScaling *scaling, const Json *rope, Error *error) {
    const Json *name =
        either(config_find_given(rope, "rope_type"), config_find_given(rope, "type"));
    for (*scaling = 0; (int)*scaling < LENGTH(scaling_names); ++*scaling)
        if (!name || json_is(name, scaling_names[*scaling])) return true;
    json_refuse(name, "\"default\", \"linear\" or \"llama3\"", error);
    return error_set(error, "%s; no other \"%s\" is computed here", error->message, rope->key);
}

static bool read_llama3(ModelShape *shape, const Json *config, const Json *rope, Error *error) {
    RotaryFrequencies *rotary = &shape->rotary;
    const char *key = "original_max_position_embeddings";
    const Json *original = either(config_find_given(config, key), config_find_given(rope, key));
    rotary->original_context = (double)shape->context;
    return (!original || read_positive(&rotary->original_context, original, NULL, error)) &&
           read_positive(&rotary->few_turns, rope, "low_freq_factor", error) &&
           read_positive(&rotary->many_turns, rope, "high_freq_factor", error) &&
           (rotary->many_turns > rotary->few_turns ||
            json_refuse(json_find(rope, "high_freq_factor"), "above \"low_freq_factor\"", error));
}

static bool check_whole_heads(const Json *config, const Json *rope, Error *error) {
    const char *key = "partial_rotary_factor";
    const Json *share = either(config_find_given(rope, key), config_find_given(config, key));
    double value = 1;
    return (!share || json_get_double(&value, share, NULL, error)) &&
           (value == 1 || json_refuse(share, "1: only whole heads are rotated here", error));
}

// transformers 4 has "rope_theta" beside "rope_scaling". Version 5 has both in "rope_parameters",
// but a "rope_scaling" that is not empty still wins. The result is NULL if there is neither.
static bool find_rope(const Json **rope, const Json *config, Error *error) {
    *rope = config_find_given(config, "rope_scaling");
    if (!*rope || ((*rope)->type == JSON_OBJECT && (*rope)->count == 0))
        *rope = config_find_given(config, "rope_parameters");
    if (!*rope) return true;
    if (!json_get(rope, *rope, NULL, JSON_OBJECT, error)) return false;
    for (int64_t i = 0; i < (*rope)->count; i++)
        if ((*rope)->items[i].type == JSON_OBJECT)
            return json_refuse(*rope, "one set of numbers for all the layers", error);
    return true;
}

bool config_read_rotary(ModelShape *shape, const Json *config, Error *error) {
    RotaryFrequencies *rotary = &shape->rotary;
    const Json *rope = NULL;
    if (!find_rope(&rope, config, error) || !read_scaling_name(&rotary->scaling, rope, error) ||
        !check_whole_heads(config, rope, error))
        return false;
    const char *key = "rope_theta";
    // A null is refused, since transformers does not take it for the default either.
    const Json *theta = either(json_find(rope, key), json_find(config, key));
    // Adding "rope_scaling" to a config of version 5 makes transformers forget its base.
    if (!theta && config_find_given(json_find(config, "rope_parameters"), key))
        return error_set(error,
                         "%s: \"rope_scaling\" replaces \"rope_parameters\", but lacks its "
                         "\"rope_theta\"; put all of them in \"rope_parameters\"",
                         config->origin);
    if (theta && !read_positive(&rotary->theta, theta, NULL, error)) return false;
    return rotary->scaling == ROTARY_UNSCALED ||
           (read_positive(&rotary->factor, rope, "factor", error) &&
            (rotary->scaling == ROTARY_LINEAR || read_llama3(shape, config, rope, error)));
}

void config_write_rotary(JsonWriter *writer, RotaryFrequencies rotary) {
    json_write_real(writer, "rope_theta", rotary.theta);
    if (rotary.scaling == ROTARY_UNSCALED) return;
    json_begin_object(writer, "rope_scaling");
    json_write_string(writer, "rope_type", scaling_names[rotary.scaling]);
    json_write_real(writer, "factor", rotary.factor);
    if (rotary.scaling == ROTARY_LLAMA3) {
        json_write_real(writer, "low_freq_factor", rotary.few_turns);
        json_write_real(writer, "high_freq_factor", rotary.many_turns);
        json_write_integer(writer, "original_max_position_embeddings",
                           (int64_t)rotary.original_context);
    }
    json_end_object(writer);
}

// ---- Sliding windows

static bool read_layer_types(bool *any_slides, const Json *types, Error *error) {
    if (!json_get(&types, types, NULL, JSON_ARRAY, error)) return false;
    *any_slides = false;
    for (const Json *type = types->items; type < types->items + types->count; type++) {
        *any_slides |= json_is(type, "sliding_attention");
        if (!json_is(type, "sliding_attention") && !json_is(type, "full_attention"))
            return json_refuse(types, "a list of \"full_attention\" and \"sliding_attention\"",
                               error);
    }
    return true;
}

// Without "layer_types", the layers from "max_window_layers" on slide, if the switch is on.
static bool read_window_switch(bool *any_slides, int64_t layers, const Json *config, Error *error) {
    const Json *value = config_find_given(config, "layer_types");
    if (value) return read_layer_types(any_slides, value, error);
    bool is_on = false;
    int64_t first = DEFAULT_UNWINDOWED_LAYERS;
    value = config_find_given(config, "use_sliding_window");
    if (value && !json_get_bool(&is_on, value, NULL, error)) return false;
    value = config_find_given(config, "max_window_layers");
    if (is_on && value && !json_get_integer(&first, value, NULL, 0, INT32_MAX, error)) return false;
    *any_slides = is_on && first < layers;
    return true;
}

bool config_read_window(ModelShape *shape, const Json *config, bool is_switched, Error *error) {
    bool any_slides = true;
    if (is_switched && !read_window_switch(&any_slides, shape->layers, config, error)) return false;
    const Json *value = json_find(config, "sliding_window");
    if (!any_slides || (value && value->type == JSON_NULL)) return true;
    int64_t window = DEFAULT_WINDOW;
    if (value && !json_get_integer(&window, value, NULL, 1, INT64_MAX, error)) return false;
    shape->is_windowed = window < shape->context;
    shape->context = smaller(window, shape->context);
    return true;
}

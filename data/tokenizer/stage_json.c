#include "data/tokenizer/stage_json.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    void *stage;
    const StageFormat *format;
    int steps;
    Error *error;
} StageReader;

static bool refuse_type(const StageReader *reader, const Json *step, const char *type) {
    const StageFormat *format = reader->format;
    Error *error = reader->error;
    error_set(error, "%s: \"%s\" is \"%.100s\", which is not supported; it may be", step->origin,
              format->key, type);
    for (int i = 0; i < format->type_count; i++)
        error_set(error, "%s %s,", error->message, format->types[i].name);
    return error_set(error, "%s or a Sequence of those", error->message);
}

static bool read_step(StageReader *reader, const Json *step) {
    const StageFormat *format = reader->format;
    Error *error = reader->error;
    const char *type = NULL;
    if (!json_get_string(&type, step, "type", error)) return false;
    if (strcmp(type, "Sequence") == 0) {
        const Json *steps = NULL;
        bool ok = json_get(&steps, step, format->sequence_key, JSON_ARRAY, error);
        for (int64_t i = 0; ok && i < steps->count; i++) ok = read_step(reader, &steps->items[i]);
        return ok;
    }
    if (++reader->steps > STAGE_MAX_STEPS)
        return error_set(error, "%s: \"%s\" has more than %d steps, which is the limit",
                         step->origin, format->key, STAGE_MAX_STEPS);
    for (int i = 0; i < format->type_count; i++)
        if (strcmp(type, format->types[i].name) == 0)
            return format->types[i].read(reader->stage, step, error) ||
                   error_set(error, "%s (in the %s %s)", error->message, format->key, type);
    return refuse_type(reader, step, type);
}

bool stage_read(void *stage, const StageFormat *format, const Json *root, Error *error) {
    const Json *step = json_find(root, format->key);
    return setting_is_off(step) || read_step(&(StageReader){stage, format, 0, error}, step);
}

bool setting_is_off(const Json *value) {
    if (!value || value->type == JSON_NULL) return true;
    if (value->type == JSON_BOOL) return json_is(value, "false");
    if (value->type == JSON_NUMBER) return strtod(value->text, NULL) == 0;
    return value->type == JSON_STRING ? value->text_bytes == 0 : value->count == 0;
}

bool setting_check_off(const Json *parent, const char *key, Error *error) {
    const Json *value = json_find(parent, key);
    if (setting_is_off(value)) return true;
    json_refuse(value, value->type == JSON_BOOL ? "false" : "null", error);
    return error_set(error, "%s: that setting is not supported", error->message);
}

bool setting_read_switch(bool *out, const Json *parent, const char *key, Error *error) {
    const Json *value = json_find(parent, key);
    return !value || value->type == JSON_NULL || json_get_bool(out, parent, key, error);
}

bool setting_read_character(StepCharacter out, const Json *parent, const char *key, Error *error) {
    const char *text = NULL;
    if (!json_get_string(&text, parent, key, error)) return false;
    int64_t bytes = (int64_t)strlen(text);
    if (bytes == 0 || utf8_length(text, bytes) != bytes)
        return json_refuse(json_find(parent, key), "one character", error);
    memcpy(out, text, bytes + 1);
    return true;
}

bool step_read_replace(StepCharacter from, StepCharacter to, const Json *step, Error *error) {
    const Json *pattern = NULL;
    return json_get(&pattern, step, "pattern", JSON_OBJECT, error) &&
           setting_check_off(pattern, "Regex", error) &&
           setting_read_character(from, pattern, "String", error) &&
           setting_read_character(to, step, "content", error);
}

// Older files have "add_prefix_space" in place of "prepend_scheme".
bool step_read_metaspace(StepCharacter space, PrefixRule *prefix, const Json *step, Error *error) {
    static const char *const rules[] = {
        [PREFIX_NEVER] = "never", [PREFIX_FIRST] = "first", [PREFIX_ALWAYS] = "always"};
    bool adds_prefix = true;
    if (!setting_read_character(space, step, "replacement", error) ||
        !setting_read_switch(&adds_prefix, step, "add_prefix_space", error))
        return false;
    const Json *rule = json_find(step, "prepend_scheme");
    *prefix = adds_prefix ? PREFIX_ALWAYS : PREFIX_NEVER;
    if (!rule) return true;
    while (*prefix != PREFIX_NEVER && !json_is(rule, rules[*prefix])) --*prefix;
    const char *wanted = adds_prefix ? "\"always\", \"first\" or \"never\""
                                     : "\"never\" if \"add_prefix_space\" is false";
    return json_is(rule, rules[*prefix]) || json_refuse(rule, wanted, error);
}

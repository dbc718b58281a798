#include "cli/flags/settings_json.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/flags/flag_value.h"
#include "core/heap.h"
#include "core/io/file.h"
#include "data/hub/name.h"

// Lists the RESUME_FOLLOWS flags that nobody gave. Their values are saved for information only, and
// derived again on a resume.
#define DERIVED_KEY "derived"

typedef struct {
    char text[64];
} Key;

static Key key_of(const Flag *flag) {
    Key key;
    snprintf(key.text, sizeof key.text, "%s", flag->name);
    for (char *c = key.text; *c; c++)
        if (*c == '-') *c = '_';
    return key;
}

static bool follows_others(const Flag *flag) {
    return flag->resume == RESUME_FOLLOWS || flag->resume == RESUME_FOLLOWING_AXIS;
}

// A new string. "-" is standard input wherever the run is resumed.
static char *path_to_save(const char *path) {
    return strcmp(path, "-") == 0 ? heap_format("-") : path_absolute(path);
}

static void write_path(JsonWriter *writer, const char *key, const char *path) {
    char *absolute = path ? path_to_save(path) : NULL;
    json_write_string(writer, key, absolute);
    free(absolute);
}

static void write_list(JsonWriter *writer, const char *key, const Flag *flag,
                       const TextList *list) {
    if (flag->saves_one_bare && list->count <= 1) {
        write_path(writer, key, list->count ? list->items[0] : NULL);
        return;
    }
    json_begin_array(writer, key);
    for (int i = 0; i < list->count; i++)
        (flag->type == TYPE_PATHS ? write_path : json_write_string)(writer, NULL, list->items[i]);
    json_end_array(writer);
}

static void write_as_typed(JsonWriter *writer, const char *key, const Settings *settings,
                           const Flag *flag) {
    char *text = flag_value_text(settings, flag);
    bool is_forgotten = flag->forgotten && strcmp(text, flag->forgotten) == 0;
    json_write_string(writer, key, is_forgotten ? flag->initial : text);
    free(text);
}

// Whether a TYPE_PATH flag's value is a path, and not its keyword or a model on the hub.
static bool holds_path(const Settings *settings, const Flag *flag) {
    char *const *field = flag_field(settings, flag);
    if (!*field || flag_has_keyword(flag, *field)) return false;
    bool takes_model = field == &settings->init || field == &settings->data.tokenizer;
    return !takes_model || !hub_is_named(*field);
}

static void write_flag(JsonWriter *writer, const char *key, const Settings *settings,
                       const Flag *flag) {
    const void *field = flag_field(settings, flag);
    bool has_value = flag_origin(settings, flag) != ORIGIN_NONE;
    if (flag->type == TYPE_SWITCH)
        json_write_bool(writer, key, *(const bool *)field);
    else if (flag_is_repeatable(flag))
        write_list(writer, key, flag, field);
    else if (flag->type == TYPE_PATH && holds_path(settings, flag))
        write_path(writer, key, *(char *const *)field);
    else if (flag->type == TYPE_TEXT || flag->type == TYPE_PATH)
        json_write_string(writer, key, *(char *const *)field);
    else if (flag->type == TYPE_INTEGER && has_value)
        json_write_integer(writer, key, *(const int64_t *)field);
    else if (flag->type == TYPE_REAL && has_value)
        json_write_double(writer, key, *(const double *)field);
    else if (has_value)
        write_as_typed(writer, key, settings, flag);
    else
        json_write_null(writer, key);
}

void settings_write_members(JsonWriter *writer, const Settings *settings) {
    for (const Flag *flag = flags; flag < flags + flag_count; flag++)
        if (flag->resume != RESUME_FORGETS) write_flag(writer, key_of(flag).text, settings, flag);
    json_begin_array(writer, DERIVED_KEY);
    for (const Flag *flag = flags; flag < flags + flag_count; flag++)
        if (follows_others(flag) && flag_origin(settings, flag) == ORIGIN_DEFAULT)
            json_write_string(writer, NULL, key_of(flag).text);
    json_end_array(writer);
}

void settings_write(JsonWriter *writer, const char *key, const Settings *settings) {
    json_begin_object(writer, key);
    settings_write_members(writer, settings);
    json_end_object(writer);
}

// The flag's saved value, or NULL if it is to take its default.
static const Json *find_saved(const Json *saved, const Flag *flag) {
    Key key = key_of(flag);
    const Json *derived = json_find(saved, DERIVED_KEY);
    for (int64_t i = 0; follows_others(flag) && derived && i < derived->count; i++)
        if (json_is(&derived->items[i], key.text)) return NULL;
    const Json *value = json_find(saved, key.text);
    return value && value->type != JSON_NULL ? value : NULL;
}

static JsonType json_type_of(const Flag *flag) {
    if (flag->type == TYPE_SWITCH) return JSON_BOOL;
    return flag->type == TYPE_INTEGER || flag->type == TYPE_REAL ? JSON_NUMBER : JSON_STRING;
}

static bool read_scalar(Settings *settings, const Flag *flag, const Json *value, Error *error) {
    if (!json_get(&value, value, NULL, json_type_of(flag), error)) return false;
    const char *text = value->text;
    if (value->type == JSON_STRING && !json_get_string(&text, value, NULL, error)) return false;
    return flag_set(settings, flag, text, ORIGIN_SAVED, error) ||
           error_set(error, "%s has a wrong setting: %s", value->origin, error->message);
}

static bool read_flag(Settings *settings, const Flag *flag, const Json *value, Error *error) {
    if (!flag_is_repeatable(flag) || (flag->saves_one_bare && value->type != JSON_ARRAY))
        return read_scalar(settings, flag, value, error);
    if (!json_get(&value, value, NULL, JSON_ARRAY, error)) return false;
    for (int64_t i = 0; i < value->count; i++)
        if (!read_scalar(settings, flag, &value->items[i], error)) return false;
    return true;
}

// A given value as it would be saved, in a new string.
static char *given_text(const Settings *settings, const Flag *flag) {
    if (flag->type != TYPE_PATH || !holds_path(settings, flag))
        return flag_value_text(settings, flag);
    return path_to_save(*(char *const *)flag_field(settings, flag));
}

// A local folder named hf:... that has since been removed reads as a model on the hub.
static bool is_same_path(const char *saved, const char *given) {
    char *absolute = path_absolute(given);
    bool is_same = strcmp(saved, absolute) == 0 || file_is_same(saved, given);
    free(absolute);
    return is_same;
}

static bool check_unchanged(const Settings *settings, const Flag *flag, const Json *value,
                            Error *error) {
    const char *saved = value && value->text ? value->text : "none";
    char *given = given_text(settings, flag);
    // A comparison checks its starting weights by their contents, wherever they lie now.
    bool same = json_is(value, given) ||
                (flag->type == TYPE_PATH &&
                 (settings->command == COMMAND_COMPARE || is_same_path(saved, given)));
    if (!same)
        error_set(error,
                  "--%s %s: the run has %s, and a resumed run cannot change that; leave out --%s",
                  flag->name, given, saved, flag->name);
    free(given);
    return same;
}

// Whether another flag on the command line takes the place of this one's saved value.
static bool is_superseded(const Settings *settings, const Flag *flag) {
    if (flag_is_axis(flag)) return settings_given(settings, &settings->preset);
    const void *field = flag_field(settings, flag);
    if (field == &settings->epochs) return settings_given(settings, &settings->schedule.steps);
    return field == &settings->data.val_paths &&
           settings_given(settings, &settings->data.val_fraction);
}

// Repeating the run's own --model asks for nothing new, even if other flags had changed its shape.
static bool repeats_model(const Settings *settings, const Flag *flag, const Json *value) {
    return flag_field(settings, flag) == &settings->model &&
           json_is(value, flag_choice_name(settings, flag));
}

bool settings_inherit(Settings *settings, bool *is_usage, const Json *saved, Error *error) {
    *is_usage = false;
    if (!json_get(&saved, saved, NULL, JSON_OBJECT, error)) return false;
    for (const Flag *flag = flags; flag < flags + flag_count; flag++) {
        if (flag->resume == RESUME_FORGETS || is_superseded(settings, flag)) continue;
        const Json *value = find_saved(saved, flag);
        if (flag_origin(settings, flag) != ORIGIN_GIVEN || repeats_model(settings, flag, value)) {
            if (value && !read_flag(settings, flag, value, error)) return false;
        } else if (flag->resume == RESUME_FIXES && !check_unchanged(settings, flag, value, error)) {
            *is_usage = true;
            return false;
        }
    }
    return true;
}

static bool names_paths(const Flag *flag) {
    return flag->type == TYPE_PATH || flag->type == TYPE_PATHS;
}

// A new string: a list is joined, and null is "none".
static char *saved_text(const Json *value) {
    if (value->type != JSON_NULL && value->text) return heap_format("%s", value->text);
    TextList items = {0};
    for (int64_t i = 0; i < value->count; i++)
        if (value->items[i].text) text_list_add(&items, value->items[i].text);
    char *text = items.count > 0 ? text_list_join(&items, ", ") : heap_format("none");
    text_list_free(&items);
    return text;
}

Json settings_as_saved(const Settings *settings) {
    JsonWriter writer = {0};
    settings_write(&writer, NULL, settings);
    Json saved;
    Error error;
    if (!json_parse(&saved, writer.text, writer.bytes, "the settings", &error))
        fail("%s", error.message);
    json_writer_free(&writer);
    return saved;
}

// Release 0.1.0 did not save --matmul, as all of its choices were forgotten.
static char *text_or_default(const Json *value, const Flag *flag) {
    return value ? saved_text(value) : heap_format("%s", flag->initial);
}

bool settings_differ_in(const Json *own, const Json *saved, const Flag *flag, Error *difference) {
    const Json *value = json_find(own, key_of(flag).text);
    const Json *other = json_find(saved, key_of(flag).text);
    if ((!value || !other) && !flag->forgotten) return false;
    char *ours = text_or_default(value, flag), *theirs = text_or_default(other, flag);
    bool differ = strcmp(ours, theirs) != 0;
    if (differ) error_set(difference, "--%s is %s here, but %s", flag->name, ours, theirs);
    free(ours);
    free(theirs);
    return differ;
}

bool settings_agree(const Settings *settings, const Json *saved, bool (*counts)(const Flag *flag),
                    Error *error) {
    Json own = settings_as_saved(settings);
    bool agree = true;
    for (const Flag *flag = flags; agree && flag < flags + flag_count; flag++)
        agree = names_paths(flag) || !counts(flag) || !settings_differ_in(&own, saved, flag, error);
    json_free(&own);
    return agree;
}

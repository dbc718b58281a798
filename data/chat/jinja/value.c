#include "data/chat/jinja/value.h"

#include <errno.h>
#include <stdlib.h>

#include "data/chat/jinja/str.h"

enum { FIRST_KEYS = 2 };

// ---- Types ----

const char *value_type_name(Value value) {
    static const char *const names[] = {
        [VALUE_ABSENT] = "nothing",
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOL] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_REAL] = "a float",
        [VALUE_HUGE] = "an integer beyond 64 bits",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_RANGE] = "a range",
        [VALUE_VIEW] = "a view of a dict",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_DICT] = "a dict",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_FUNCTION] = "a function",
    };
    return names[value.type];
}

void value_refuse(Task *task, const char *action, Value value) {
    if (value.type == VALUE_UNDEFINED && value.name.bytes > 0)
        task_fail(task, "'%.*s' is undefined", SHOWN(value.name));
    task_fail(task, "%s %s is not supported", action, value_type_name(value));
}

int64_t value_as_integer(Task *task, Value value, const char *what) {
    if (!value_is_whole(value))
        task_fail(task, "'%s' needs an integer, but is given %s", what, value_type_name(value));
    return value.integer;
}

Text value_as_text(Task *task, Value value, const char *what) {
    if (value.type != VALUE_STRING)
        task_fail(task, "'%s' needs a string, but is given %s", what, value_type_name(value));
    return value.text;
}

bool value_is_true(Value value) {
    switch (value.type) {
    case VALUE_ABSENT:
    case VALUE_UNDEFINED:
    case VALUE_NONE: return false;
    case VALUE_BOOL:
    case VALUE_INTEGER: return value.integer != 0;
    case VALUE_REAL: return value.real != 0;
    case VALUE_STRING: return value.text.bytes > 0;
    case VALUE_DICT: return value.dict->count > 0;
    case VALUE_GENERATOR: return true;
    default: return !value_has_list(value) || value.list.count > 0;
    }
}

// ---- Lists ----

static void check_storable(Task *task, Value value) {
    if (value.type == VALUE_NAMESPACE || value.type == VALUE_LOOP)
        value_refuse(task, "a value that holds", value);
}

// The capacity is the next power of two.
void value_push(Task *task, List *list, Value item) {
    int64_t count = list->count;
    check_storable(task, item);
    task_spend(task, 1);
    if ((count & (count - 1)) == 0)
        list->items = task_grow(task, list->items, count, larger(2 * count, 1), sizeof item);
    list->items[list->count++] = item;
}

Value value_generator(Task *task, List list) {
    Value generator = value_sequence(VALUE_GENERATOR, list);
    generator.is_spent = task_allocate(task, 1, sizeof(bool));
    *generator.is_spent = false;
    return generator;
}

int64_t value_length(Task *task, Value value) {
    if (value.type == VALUE_UNDEFINED) return 0;
    if (value.type == VALUE_STRING) return str_length(task, text_span(value.text));
    if (value.type == VALUE_DICT) return value.dict->count;
    if (!value_has_list(value) || value.type == VALUE_GENERATOR)
        value_refuse(task, "the length of", value);
    return value.list.count;
}

static List characters_of(Task *task, Text text) {
    List list = {0};
    for (int64_t at = 0, end; at < text.bytes; at = end) {
        end = at + str_width(text_span(text), at);
        value_push(task, &list, value_string(text_slice(text, at, end)));
    }
    return list;
}

List value_iterate(Task *task, Value value) {
    if (value.type == VALUE_UNDEFINED) return (List){0};
    if (value.type == VALUE_STRING) return characters_of(task, value.text);
    if (value.type == VALUE_DICT) return (List){value.dict->keys, value.dict->count};
    if (!value_has_list(value)) value_refuse(task, "iterating over", value);
    if (value.type == VALUE_GENERATOR) {
        if (*value.is_spent) value_refuse(task, "a second pass over", value);
        *value.is_spent = true;
    }
    return value.list;
}

// ---- Dicts ----

// The slot that holds the key's index, or the free one where it belongs.
static int32_t *find_slot(Task *task, const Dict *dict, Span key) {
    uint32_t hash = 0;
    for (int64_t i = 0; i < key.bytes; i++) hash = hash * 31 + (uint8_t)key.start[i];
    for (hash = hash * 0x9e3779b1U >> 8;; hash++) {
        int32_t *slot = &dict->slots[hash & (2 * dict->capacity - 1)];
        task_spend(task, 1 + key.bytes / 8);
        if (*slot < 0 || span_equal(text_span(dict->keys[*slot].text), key)) return slot;
    }
}

static void grow_dict(Task *task, Dict *dict) {
    dict->capacity = larger(2 * dict->capacity, FIRST_KEYS);
    dict->keys = task_grow(task, dict->keys, dict->count, dict->capacity, sizeof(Value));
    dict->values = task_grow(task, dict->values, dict->count, dict->capacity, sizeof(Value));
    dict->slots = task_allocate(task, 2 * dict->capacity, sizeof *dict->slots);
    for (int64_t i = 0; i < 2 * dict->capacity; i++) dict->slots[i] = -1;
    for (int32_t i = 0; i < dict->count; i++)
        *find_slot(task, dict, text_span(dict->keys[i].text)) = i;
}

Dict *value_new_dict(Task *task) {
    Dict *dict = task_allocate(task, 1, sizeof *dict);
    *dict = (Dict){0};
    grow_dict(task, dict);
    return dict;
}

const Value *value_find(Task *task, const Dict *dict, Span key) {
    int32_t index = *find_slot(task, dict, key);
    return index < 0 ? NULL : &dict->values[index];
}

void value_put(Task *task, Dict *dict, Value key, Value value) {
    if (key.type != VALUE_STRING) value_refuse(task, "a key that is", key);
    check_storable(task, value);
    if (dict->count == dict->capacity) grow_dict(task, dict);
    int32_t *slot = find_slot(task, dict, text_span(key.text));
    if (*slot < 0) {
        *slot = (int32_t)dict->count++;
        dict->keys[*slot] = key;
    }
    dict->values[*slot] = value;
}

List value_pairs(Task *task, const Dict *dict) {
    List pairs = {0};
    for (int64_t i = 0; i < dict->count; i++) {
        List pair = {0};
        value_push(task, &pair, dict->keys[i]);
        value_push(task, &pair, dict->values[i]);
        value_push(task, &pairs, value_sequence(VALUE_TUPLE, pair));
    }
    return pairs;
}

// ---- From JSON ----

static Value number_of(const char *spelling) {
    if (strpbrk(spelling, ".eEIN")) // the last two for Infinity and NaN
        return (Value){.type = VALUE_REAL, .real = strtod(spelling, NULL)};
    errno = 0;
    int64_t integer = strtoll(spelling, NULL, 10);
    return errno == ERANGE ? (Value){.type = VALUE_HUGE} : value_integer(integer);
}

static Value string_of(Task *task, Span span, const Json *source) {
    return (Value){.type = VALUE_STRING, .source = source, .text = text_borrow(task, span, source)};
}

Value value_from_json(Task *task, const Json *json) {
    Value value = {.type = VALUE_NONE};
    task_enter(task);
    switch (json->type) {
    case JSON_NULL: break;
    case JSON_BOOL: value = value_bool(json->text[0] == 't'); break;
    case JSON_NUMBER: value = number_of(json->text); break;
    case JSON_STRING: value = string_of(task, (Span){json->text, json->text_bytes}, json); break;
    case JSON_ARRAY:
        value = value_sequence(VALUE_LIST, (List){0});
        for (int64_t i = 0; i < json->count; i++)
            value_push(task, &value.list, value_from_json(task, &json->items[i]));
        break;
    case JSON_OBJECT:
        value = (Value){.type = VALUE_DICT, .dict = value_new_dict(task)};
        for (int64_t i = 0; i < json->count; i++) {
            const Json *member = &json->items[i];
            Value key = string_of(task, (Span){member->key, member->key_bytes}, member);
            value_put(task, value.dict, key, value_from_json(task, member));
        }
        break;
    }
    task_leave(task);
    value.source = json;
    return value;
}

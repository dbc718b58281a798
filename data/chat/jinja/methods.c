// The methods of strings and dicts, as in `text.strip()`.
#include "data/chat/jinja/builtin.h"
#include "data/chat/jinja/operators.h"
#include "data/chat/jinja/str.h"

// ---- Strings ----

static Text text_of(const Call *call, Value value) {
    if (value.type == VALUE_UNDEFINED) value_refuse(call->task, "a method that is given", value);
    return value_as_text(call->task, value, call->builtin->name);
}

// A limit on how often something is done: negative for none.
static int64_t limit_of(const Call *call, Value value) {
    return value.type == VALUE_ABSENT ? -1
                                      : value_as_integer(call->task, value, call->builtin->name);
}

// The part of the text that `part` views.
static Value part_of(Text text, Span part) {
    int64_t start = part.start - text_span(text).start;
    return value_string(text.bytes > 0 ? text_slice(text, start, start + part.bytes) : text);
}

Value builtin_strip(const Call *call) {
    Text text = text_of(call, call->subject);
    bool has_set = value_is_given(call->arguments[0]);
    Span set = has_set ? text_span(text_of(call, call->arguments[0])) : span_of("");
    StripSides sides = (StripSides)call->builtin->variant;
    return part_of(text, str_strip(call->task, text_span(text), sides, has_set ? &set : NULL));
}

Value builtin_replace(const Call *call) {
    Text text = text_of(call, call->subject), old = text_of(call, call->arguments[0]);
    Text replacement = text_of(call, call->arguments[1]);
    int64_t count = limit_of(call, call->arguments[2]);
    return value_string(str_replace(call->task, text, text_span(old), replacement, count));
}

Value builtin_change_case(const Call *call) {
    LetterCase wanted = (LetterCase)call->builtin->variant;
    return value_string(str_change_case(call->task, text_of(call, call->subject), wanted));
}

Value builtin_join(Task *task, List items, Text separator) {
    Text text = {0};
    task_spend(task, items.count);
    for (int64_t i = 0; i < items.count; i++) {
        if (i > 0) text_append(task, &text, separator);
        text_append(task, &text, value_as_text(task, items.items[i], "join"));
    }
    return value_string(text);
}

static Value join(const Call *call) {
    Text separator = text_of(call, call->subject);
    return builtin_join(call->task, value_iterate(call->task, call->arguments[0]), separator);
}

static List split_at_spaces(Task *task, Text text, int64_t cuts) {
    List parts = {0};
    Span rest = text_span(text);
    while ((rest = str_strip(task, rest, STRIP_LEFT, NULL)).bytes > 0) {
        int64_t end = parts.count == cuts ? rest.bytes : 0;
        while (end < rest.bytes && !str_is_space(span_from(rest, end))) end += str_width(rest, end);
        task_spend(task, end);
        value_push(task, &parts, part_of(text, span_before(rest, end)));
        rest = span_from(rest, end);
    }
    return parts;
}

static Value split(const Call *call) {
    Task *task = call->task;
    Text text = text_of(call, call->subject);
    int64_t cuts = limit_of(call, call->arguments[1]), start = 0;
    if (!value_is_given(call->arguments[0]))
        return value_sequence(VALUE_LIST, split_at_spaces(task, text, cuts));
    Span separator = text_span(text_of(call, call->arguments[0]));
    if (separator.bytes == 0) task_fail(task, "'split' is given an empty separator");
    List parts = {0};
    while (parts.count != cuts) {
        int64_t end = str_find(task, text_span(text), start, separator);
        if (end < 0) break;
        value_push(task, &parts, value_string(text_slice(text, start, end)));
        start = end + separator.bytes;
    }
    value_push(task, &parts, value_string(text_slice(text, start, text.bytes)));
    return value_sequence(VALUE_LIST, parts);
}

enum { AT_START, AT_END };

// The argument is a string, or a tuple of them.
static Value has_affix(const Call *call) {
    Span span = text_span(text_of(call, call->subject));
    Value given = call->arguments[0];
    List choices = given.type == VALUE_TUPLE ? given.list : (List){&given, 1};
    for (int64_t i = 0; i < choices.count; i++) {
        Span affix = text_span(text_of(call, choices.items[i]));
        task_spend_on_bytes(call->task, affix.bytes);
        bool is_at_end = call->builtin->variant == AT_END;
        if (is_at_end ? span_ends_with(span, affix) : span_starts_with(span, affix))
            return value_bool(true);
    }
    return value_bool(false);
}

// ---- Dicts ----

static const Dict *dict_of(const Call *call) {
    Value subject = call->subject;
    if (subject.type == VALUE_UNDEFINED) value_refuse(call->task, "a method of", subject);
    if (subject.type != VALUE_DICT)
        task_fail(call->task, "'%s' needs a dict, but is given %s", call->builtin->name,
                  value_type_name(subject));
    return subject.dict;
}

static Value get(const Call *call) {
    const Value *found = operator_look_up(call->task, dict_of(call), call->arguments[0]);
    if (found) return *found;
    return call->arguments[1].type == VALUE_ABSENT ? (Value){.type = VALUE_NONE}
                                                   : call->arguments[1];
}

enum { OF_ITEMS, OF_KEYS, OF_VALUES };

static Value view(const Call *call) {
    const Dict *dict = dict_of(call);
    int of = call->builtin->variant;
    if (of == OF_ITEMS) return value_sequence(VALUE_VIEW, value_pairs(call->task, dict));
    return value_sequence(VALUE_VIEW,
                          (List){of == OF_KEYS ? dict->keys : dict->values, dict->count});
}

const Builtin builtin_methods[] = {
    {"capitalize", builtin_change_case, CASE_CAPITALIZE, 0, {0}},
    {"endswith", has_affix, AT_END, 1, {""}},
    {"get", get, 0, 1, {"", ""}},
    {"items", view, OF_ITEMS, 0, {0}},
    {"join", join, 0, 1, {""}},
    {"keys", view, OF_KEYS, 0, {0}},
    {"lower", builtin_change_case, CASE_LOWER, 0, {0}},
    {"lstrip", builtin_strip, STRIP_LEFT, 0, {""}},
    {"replace", builtin_replace, 0, 2, {"", "", ""}},
    {"rstrip", builtin_strip, STRIP_RIGHT, 0, {""}},
    {"split", split, 0, 0, {"sep", "maxsplit"}},
    {"startswith", has_affix, AT_START, 1, {""}},
    {"strip", builtin_strip, STRIP_BOTH, 0, {""}},
    {"upper", builtin_change_case, CASE_UPPER, 0, {0}},
    {"values", view, OF_VALUES, 0, {0}},
    {0},
};

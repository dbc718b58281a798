// The filters, as in `value | trim`.
#include "data/chat/jinja/access.h"
#include "data/chat/jinja/builtin.h"
#include "data/chat/jinja/print.h"
#include "data/chat/jinja/str.h"

// ---- Text ----

// A filter of text takes any value, and prints it first.
static Value printed(const Call *call, Value value) {
    return value.type == VALUE_STRING ? value : value_string(print_str(call->task, value));
}

static Value string(const Call *call) {
    return printed(call, call->subject);
}

static Value trim(const Call *call) {
    Call method = *call;
    method.subject = string(call);
    return builtin_strip(&method);
}

static Value change_case(const Call *call) {
    Call method = *call;
    method.subject = string(call);
    return builtin_change_case(&method);
}

static Value replace(const Call *call) {
    Call method = *call;
    method.subject = string(call);
    for (int i = 0; i < 2; i++) method.arguments[i] = printed(call, call->arguments[i]);
    if (!value_is_given(call->arguments[2])) method.arguments[2].type = VALUE_ABSENT;
    return builtin_replace(&method);
}

static Value tojson(const Call *call) {
    if (value_is_true(call->arguments[0]))
        task_fail(call->task, "'tojson' with ensure_ascii is not supported");
    int64_t indent = PRINT_ONE_LINE;
    if (value_is_given(call->arguments[1]))
        indent = larger(value_as_integer(call->task, call->arguments[1], "indent"), 0);
    return value_string(print_json(call->task, call->subject, indent));
}

static Value join(const Call *call) {
    Task *task = call->task;
    List items = value_iterate(task, call->subject), texts = {0};
    for (int64_t i = 0; i < items.count; i++)
        value_push(task, &texts, printed(call, items.items[i]));
    bool has_separator = call->arguments[0].type != VALUE_ABSENT;
    return builtin_join(task, texts,
                        has_separator ? print_str(task, call->arguments[0]) : (Text){0});
}

// ---- Any value ----

static Value or_default(const Call *call) {
    Value subject = call->subject, fallback = call->arguments[0];
    bool is_lacking = value_is_true(call->arguments[1]) ? !value_is_true(subject)
                                                        : subject.type == VALUE_UNDEFINED;
    if (!is_lacking) return subject;
    return fallback.type == VALUE_ABSENT ? value_string((Text){0}) : fallback;
}

static Value length(const Call *call) {
    return value_integer(value_length(call->task, call->subject));
}

// ---- Sequences ----

static Value list(const Call *call) {
    Value result = value_sequence(VALUE_LIST, value_iterate(call->task, call->subject));
    if (call->subject.type == VALUE_LIST) result.source = call->subject.source;
    return result;
}

enum { FIRST, LAST };

static Value end_item(const Call *call) {
    bool is_last = call->builtin->variant == LAST;
    if (is_last && call->subject.type == VALUE_GENERATOR)
        value_refuse(call->task, "the last item of", call->subject);
    List all = value_iterate(call->task, call->subject);
    return all.count > 0 ? all.items[is_last ? all.count - 1 : 0] : value_undefined(span_of(""));
}

static Value items(const Call *call) {
    Value subject = call->subject;
    if (subject.type == VALUE_UNDEFINED) return value_generator(call->task, (List){0});
    if (subject.type != VALUE_DICT) value_refuse(call->task, "the filter 'items' on", subject);
    return value_generator(call->task, value_pairs(call->task, subject.dict));
}

// Follows a path such as "function.name" or "calls.0".
static Value follow(Task *task, Value value, Value path) {
    if (path.type == VALUE_NONE) return value;
    if (path.type != VALUE_STRING) return access_item(task, value, path);
    Span span = text_span(path.text);
    for (int64_t start = 0, end; start <= span.bytes; start = end + 1) {
        end = str_find(task, span, start, span_of("."));
        if (end < 0) end = span.bytes;
        uint8_t first = start < end ? (uint8_t)span.start[start] : 0;
        bool is_digit = first >= '0' && first <= '9';
        if ((is_digit && end - start > 1) || first >= 0x80)
            task_fail(task, "the attribute '%.*s' is not supported", SHOWN(span));
        value = access_item(task, value,
                            is_digit ? value_integer(first - '0')
                                     : value_string(text_slice(path.text, start, end)));
    }
    return value;
}

// A call of the test or filter that one argument names, with the arguments after that one.
static Call named_call(const Call *call) {
    BuiltinKind kind;
    int at = builtin_naming_argument(&kind, call->builtin), count = 0;
    Call inner = {.task = call->task, .now = call->now};
    if (call->arguments[at].type == VALUE_ABSENT) return inner;
    Text name = value_as_text(call->task, call->arguments[at], call->builtin->name);
    inner.builtin = builtin_get(call->task, kind, text_span(name));
    while (++at < BUILTIN_MAX_ARGUMENTS && call->arguments[at].type != VALUE_ABSENT)
        inner.arguments[count++] = call->arguments[at];
    builtin_check_count(call->task, inner.builtin, count);
    return inner;
}

// To select and map, whatever is false has no items.
static List items_if_any(const Call *call) {
    List all = value_is_true(call->subject) ? value_iterate(call->task, call->subject) : (List){0};
    task_spend(call->task, 2 * all.count);
    return all;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static Value select_items(const Call *call) {
    int variant = call->builtin->variant;
    Call test = named_call(call);
    List all = items_if_any(call), kept = {0};
    for (int64_t i = 0; i < all.count; i++) {
        Value item = all.items[i];
        test.subject = variant & BY_ATTRIBUTE ? follow(call->task, item, call->arguments[0]) : item;
        bool passes = value_is_true(test.builtin ? test.builtin->run(&test) : test.subject);
        if (passes != ((variant & REJECTS) != 0)) value_push(call->task, &kept, item);
    }
    return value_generator(call->task, kept);
}

// map('filter') or map(attribute='path').
static Value map(const Call *call) {
    Value path = call->arguments[1];
    if ((call->arguments[0].type == VALUE_ABSENT) == (path.type == VALUE_ABSENT))
        task_fail(call->task, "'map' is supported with either a filter's name or an attribute");
    Call filter = named_call(call);
    List all = items_if_any(call), results = {0};
    for (int64_t i = 0; i < all.count; i++) {
        filter.subject = all.items[i];
        value_push(call->task, &results,
                   filter.builtin ? filter.builtin->run(&filter)
                                  : follow(call->task, filter.subject, path));
    }
    return value_generator(call->task, results);
}

int builtin_naming_argument(BuiltinKind *kind, const Builtin *builtin) {
    *kind = builtin->run == map ? BUILTIN_FILTER : BUILTIN_TEST;
    if (builtin->run == select_items) return builtin->variant & BY_ATTRIBUTE ? 1 : 0;
    return builtin->run == map ? 0 : -1;
}

const Builtin builtin_filters[] = {
    {"capitalize", change_case, CASE_CAPITALIZE, 0, {0}},
    {"count", length, 0, 0, {0}},
    {"d", or_default, 0, 0, {"default_value", "boolean"}},
    {"default", or_default, 0, 0, {"default_value", "boolean"}},
    {"first", end_item, FIRST, 0, {0}},
    {"items", items, 0, 0, {0}},
    {"join", join, 0, 0, {"d"}},
    {"last", end_item, LAST, 0, {0}},
    {"length", length, 0, 0, {0}},
    {"list", list, 0, 0, {0}},
    {"lower", change_case, CASE_LOWER, 0, {0}},
    {"map", map, 0, 0, {"", "attribute"}},
    {"reject", select_items, REJECTS, 0, {"", ""}},
    {"rejectattr", select_items, REJECTS | BY_ATTRIBUTE, 1, {"", "", ""}},
    {"replace", replace, 0, 2, {"old", "new", "count"}},
    {"select", select_items, 0, 0, {"", ""}},
    {"selectattr", select_items, BY_ATTRIBUTE, 1, {"", "", ""}},
    {"string", string, 0, 0, {0}},
    {"tojson", tojson, 0, 0, {"ensure_ascii", "indent"}},
    {"trim", trim, STRIP_BOTH, 0, {"chars"}},
    {"upper", change_case, CASE_UPPER, 0, {0}},
    {0},
};

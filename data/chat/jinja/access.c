#include "data/chat/jinja/access.h"

#include "data/chat/jinja/str.h"

// ---- Names ----

// In Jinja, a.items and a.title may give a method of Python's, and not a member. That is refused.
static void refuse_python_attribute(Task *task, Value value, Span name) {
    const char *names = "";
    if (value.type == VALUE_DICT)
        names = "clear copy fromkeys get items keys pop popitem setdefault update values ";
    else if (value.type == VALUE_STRING)
        names = "capitalize casefold center count encode endswith expandtabs find format "
                "format_map index isalnum isalpha isascii isdecimal isdigit isidentifier islower "
                "isnumeric isprintable isspace istitle isupper join ljust lower lstrip maketrans "
                "partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit "
                "rstrip split splitlines startswith strip swapcase title translate upper zfill ";
    else if (value.type == VALUE_LIST || value.type == VALUE_TUPLE)
        names = "append clear copy count extend index insert pop remove reverse sort ";
    else if (value_is_number(value))
        names = "as_integer_ratio bit_count bit_length conjugate denominator from_bytes "
                "from_number fromhex hex imag is_integer numerator real to_bytes ";
    bool is_refused = span_starts_with(name, span_of(value.type == VALUE_NAMESPACE ? "_" : "__"));
    for (const char *end; !is_refused && (end = strchr(names, ' ')); names = end + 1) {
        task_spend(task, 1);
        is_refused = span_equal(name, (Span){names, end - names});
    }
    bool is_opaque =
        value.type >= VALUE_RANGE && value.type != VALUE_DICT && value.type != VALUE_NAMESPACE;
    if (is_refused || is_opaque)
        task_fail(task, "the attribute '%.*s' of %s is not supported", SHOWN(name),
                  value_type_name(value));
}

static bool is(Span name, const char *word) {
    return span_equal(name, span_of(word));
}

static bool find_loop_attribute(Value *out, const Loop *loop, Span name) {
    int64_t index = loop->index, after = loop->list.count - 1 - index;
    if (is(name, "index0") || is(name, "index"))
        *out = value_integer(index + is(name, "index"));
    else if (is(name, "first") || is(name, "last"))
        *out = value_bool((is(name, "first") ? index : after) == 0);
    else if (is(name, "revindex0") || is(name, "revindex"))
        *out = value_integer(after + is(name, "revindex"));
    else if (is(name, "length"))
        *out = value_integer(loop->list.count);
    else if (is(name, "previtem"))
        *out = index > 0 ? loop->list.items[index - 1] : value_undefined(name);
    else if (is(name, "nextitem"))
        *out = after > 0 ? loop->list.items[index + 1] : value_undefined(name);
    else
        return false;
    return true;
}

Value access_attribute(Task *task, Value value, Span name) {
    Value found;
    if (value.type == VALUE_UNDEFINED) value_refuse(task, "an attribute of", value);
    if (value.type == VALUE_LOOP && find_loop_attribute(&found, value.loop, name)) return found;
    refuse_python_attribute(task, value, name);
    bool has_members = value.type == VALUE_DICT || value.type == VALUE_NAMESPACE;
    const Value *member = has_members ? value_find(task, value.dict, name) : NULL;
    return member ? *member : value_undefined(name);
}

// ---- Places ----

static bool has_places(Value value) {
    return value.type >= VALUE_STRING && value.type <= VALUE_RANGE;
}

// The characters from `start` up to `stop`.
static Value substring(Task *task, Text text, int64_t start, int64_t stop) {
    int64_t from = str_skip(task, text_span(text), 0, start);
    return value_string(
        text_slice(text, from, str_skip(task, text_span(text), from, stop - start)));
}

Value access_item(Task *task, Value value, Value key) {
    if (value.type == VALUE_UNDEFINED) value_refuse(task, "an item of", value);
    if (key.type == VALUE_STRING) {
        Span name = text_span(key.text);
        const Value *member = value.type == VALUE_DICT ? value_find(task, value.dict, name) : NULL;
        return member ? *member : access_attribute(task, value, name);
    }
    if (!has_places(value) || !value_is_whole(key)) return value_undefined(span_of(""));
    int64_t count = value_length(task, value), at = key.integer + (key.integer < 0 ? count : 0);
    if (at < 0 || at >= count) return value_undefined(span_of(""));
    return value.type == VALUE_STRING ? substring(task, value.text, at, at + 1)
                                      : value.list.items[at];
}

// One end of a slice, moved into the range from `lowest` to `lowest + count`.
static int64_t slice_end(Task *task, Value end, int64_t otherwise, int64_t lowest, int64_t count) {
    if (!value_is_given(end)) return otherwise;
    int64_t at = value_as_integer(task, end, "[:]");
    return at < 0 ? larger(at + count, lowest) : smaller(at, lowest + count);
}

Value access_slice(Task *task, Value value, Value start, Value stop, Value step) {
    if (!has_places(value)) value_refuse(task, "a slice of", value);
    int64_t count = value_length(task, value);
    int64_t stride = value_is_given(step) ? value_as_integer(task, step, "[:]") : 1;
    if (stride == 0) task_fail(task, "the step of a slice is zero");
    stride = larger(smaller(stride, count + 1), -count - 1); // so that no sum overflows
    bool is_forward = stride > 0;
    int64_t from = slice_end(task, start, is_forward ? 0 : count - 1, is_forward ? 0 : -1, count);
    int64_t to = slice_end(task, stop, is_forward ? count : -1, is_forward ? 0 : -1, count);

    if (stride == 1 && value.type == VALUE_STRING) return substring(task, value.text, from, to);
    if (stride == 1 && from < to) {
        value.list = (List){value.list.items + from, to - from};
        return value;
    }
    List all = value_iterate(task, value), picked = {0};
    Text text = {0};
    for (int64_t at = from; is_forward ? at < to : at > to; at += stride) {
        if (value.type == VALUE_STRING)
            text_append(task, &text, all.items[at].text);
        else
            value_push(task, &picked, all.items[at]);
    }
    if (value.type == VALUE_STRING) return value_string(text);
    value.list = picked;
    return value;
}

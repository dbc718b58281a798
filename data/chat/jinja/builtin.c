// Finding a builtin by its name, and the global functions.
#include "data/chat/jinja/builtin.h"

#include "data/chat/jinja/print.h"

enum { MAX_RANGE = 100000 }; // as in Jinja's sandbox
enum { MAX_MESSAGE_BYTES = 500, DATE_BYTES = 256, DATE_STEPS = 100 };

const Builtin *builtin_find(Task *task, BuiltinKind kind, Span name) {
    static const Builtin *const tables[] = {builtin_filters, builtin_tests, builtin_methods,
                                            builtin_functions};
    for (const Builtin *builtin = tables[kind]; builtin->name; builtin++) {
        task_spend(task, 1);
        if (span_equal(name, span_of(builtin->name))) return builtin;
    }
    return NULL;
}

const Builtin *builtin_get(Task *task, BuiltinKind kind, Span name) {
    static const char *const kinds[] = {"filter", "test", "method", "function"};
    const Builtin *builtin = builtin_find(task, kind, name);
    if (!builtin) task_fail(task, "the %s '%.*s' is not supported", kinds[kind], SHOWN(name));
    return builtin;
}

void builtin_check_count(Task *task, const Builtin *builtin, int count) {
    bool is_over = count > BUILTIN_MAX_ARGUMENTS || (count > 0 && !builtin->parameters[count - 1]);
    if (is_over || count < builtin->required)
        task_fail(task, "'%s' with %d argument%s is not supported", builtin->name, count,
                  plural(count));
}

static Value range(const Call *call) {
    Task *task = call->task;
    const Value *given = call->arguments;
    bool has_start = given[1].type != VALUE_ABSENT, has_step = given[2].type != VALUE_ABSENT;
    int64_t at = has_start ? value_as_integer(task, given[0], "range") : 0;
    int64_t stop = value_as_integer(task, given[has_start], "range");
    int64_t step = has_step ? value_as_integer(task, given[2], "range") : 1;
    if (step == 0) task_fail(task, "the step of a range is zero");
    List list = {0};
    while (step > 0 ? at < stop : at > stop) {
        if (list.count == MAX_RANGE) task_fail(task, "a range has more than %d items", MAX_RANGE);
        Value item = value_integer(at);
        if (has_start) item.source = given[0].source;
        value_push(task, &list, item);
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return value_sequence(VALUE_RANGE, list);
}

static Value raise_exception(const Call *call) {
    Span message = text_span(print_str(call->task, call->arguments[0]));
    task_fail(call->task, "the template says \"%.*s\"",
              (int)smaller(message.bytes, MAX_MESSAGE_BYTES), message.start);
}

// What %LETTER stands for, or with `is_bare` %-LETTER. It is empty for a letter that is refused.
// A stranger's format never reaches strftime, where a width could ask for any amount of memory.
static Span date_field(char *fields, const struct tm *now, char letter, bool is_bare) {
    strftime(fields, DATE_BYTES,
             "|a%a|A%A|b%b|B%B|d%d|e%e|F%F|H%H|I%I|j%j|m%m|M%M|p%p|S%S|T%T|Y%Y|%%%%|", now);
    for (const char *bar = strchr(fields, '|'); bar && bar[1]; bar = strchr(bar + 1, '|')) {
        if (bar[1] != letter || (is_bare && letter == 'T')) continue;
        Span field = {bar + 2, (int64_t)strcspn(bar + 2, "|")};
        while (is_bare && field.bytes > 1 && strchr("0 ", field.start[0]))
            field = span_from(field, 1);
        return field;
    }
    return span_of("");
}

static Value strftime_now(const Call *call) {
    Task *task = call->task;
    Text format = value_as_text(task, call->arguments[0], "strftime_now"), result = {0};
    Span span = text_span(format);
    for (int64_t at = 0; at < span.bytes; at++) {
        if (span.start[at] == '\0') task_fail(task, "a NUL in a date format is not supported");
        if (span.start[at] != '%') {
            text_append(task, &result, text_slice(format, at, at + 1));
            continue;
        }
        char fields[DATE_BYTES] = "";
        Span code = span_from(span, at);
        bool is_bare = span_starts_with(code, span_of("%-"));
        code.bytes = smaller(code.bytes, 2 + is_bare);
        Span field = date_field(fields, call->now, (char)span_last(code), is_bare);
        if (code.bytes == 1 || field.bytes == 0)
            task_fail(task, "the date format '%.*s' is not supported", SHOWN(code));
        task_spend(task, DATE_STEPS);
        at += code.bytes - 1;
        text_add(task, &result, field, text_source(format, at));
    }
    return value_string(result);
}

// namespace() takes any names, so the parser reads it as it reads a dict.
const Builtin builtin_functions[] = {
    {"namespace", NULL, 0, 0, {0}},
    {"raise_exception", raise_exception, 0, 1, {"message"}},
    {"range", range, 0, 1, {"", "", ""}},
    {"strftime_now", strftime_now, 0, 1, {"format"}},
    {0},
};

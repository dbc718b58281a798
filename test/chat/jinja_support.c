#include "test/chat/jinja_support.h"

enum { MAX_VARIABLES = 8 };

static void append_output(TextBuffer *result, const JinjaOutput *output, bool shows_marks) {
    const char *text = text_buffer_span(&output->text).start;
    int64_t at = 0;
    for (int64_t i = 0; shows_marks && i < output->mark_count; i++) {
        JinjaMark mark = output->marks[i];
        Span parts[] = {{text + at, mark.start - at},
                        span_of("<"),
                        span_of(mark.source->key),
                        span_of(":"),
                        {text + mark.start, mark.end - mark.start},
                        span_of(">")};
        for (int k = 0; k < LENGTH(parts); k++) text_buffer_append(result, parts[k]);
        at = mark.end;
    }
    text_buffer_append(result, (Span){text + at, output->text.bytes - at});
}

static const char *render(const char *source, const char *json, bool shows_marks) {
    static JinjaOutput output; // reused, after errors too
    Error error;
    Json root;
    CHECK_THAT(json_parse_lenient(&root, json, (int64_t)strlen(json), "variables", 1, 1, &error),
               "%s", error.message);
    JinjaVariable variables[MAX_VARIABLES];
    CHECK(root.count <= MAX_VARIABLES);
    for (int i = 0; i < root.count; i++)
        variables[i] = (JinjaVariable){root.items[i].key, &root.items[i]};
    JinjaInput input = {variables, (int)root.count, {.tm_year = 124, .tm_mon = 2, .tm_mday = 5}};

    TextBuffer result = {0};
    Jinja *jinja = jinja_parse(source, (int64_t)strlen(source), "t.jinja", &error);
    if (jinja && jinja_render(&output, jinja, &input, &error)) {
        append_output(&result, &output, shows_marks);
    } else {
        text_buffer_append(&result, span_of(jinja ? "cannot render " : "cannot parse "));
        text_buffer_append(&result, span_of(error.message));
    }
    char *kept = test_allocate(result.bytes + 1, 1);
    memcpy(kept, text_buffer_span(&result).start, result.bytes);
    free(result.start);
    jinja_free(jinja);
    json_free(&root);
    return kept;
}

const char *jinja_test_render(const char *source, const char *variables) {
    return render(source, variables, false);
}

const char *jinja_test_show_marks(const char *source, const char *variables) {
    return render(source, variables, true);
}

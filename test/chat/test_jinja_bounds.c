// A hostile template meets a bound, and an honest one with a long chat meets none.
#include "test/chat/jinja_support.h"

#define FOREVER(body)                                                                              \
    "{% set r = range(100000) %}{% for i in r %}{% for j in r %}" body "{% endfor %}{% endfor %}"
#define GROWING(first, times, next)                                                                \
    "{% set ns = namespace(a=" first ") %}{% for i in range(" times ") %}{% set ns.a = " next      \
    " %}{% endfor %}"
#define LONG_TEXT "{% set t = 'a' * 1000 * 1000 %}"

// before, then `count` times unit, then after.
static const char *repeated(const char *before, const char *unit, int count, const char *after) {
    char *text =
        test_allocate((int64_t)(strlen(before) + count * strlen(unit) + strlen(after)) + 1, 1);
    char *end = stpcpy(text, before);
    for (int i = 0; i < count; i++) end = stpcpy(end, unit);
    stpcpy(end, after);
    return text;
}

QUICK_TEST(jinja_bounds_the_size_and_depth_of_the_source) {
    static const struct {
        const char *before, *unit, *wanted;
    } cases[] = {
        {"", "0123456789012345678901234567", "has 280000 bytes, but may have at most 262144"},
        {"{{ ", "(", "nests more than 100 deep"},
        {"{{ ", "[", "nests more than 100 deep"},
        {"{{ ", "{1:", "nests more than 100 deep"},
        {"{{ ", "a[", "nests more than 100 deep"},
        {"{{ ", "range(", "nests more than 100 deep"},
        {"{{ ", "not ", "nests more than 100 deep"},
        {"{{ ", "- ", "nests more than 100 deep"},
        {"{{ ", "1 if 1 else ", "nests more than 100 deep"},
        {"{{ 1", " is eq [1", "nests more than 100 deep"},
        {"", "{% if 1 %}", "nests more than 100 deep"},
        {"", "{% for a in b %}", "loops and blocks nest more than 19 deep"},
        {"{{ 1", " + 1", "chains more than 200 operations"},
        {"{{ 1", " or 1", "chains more than 200 operations"},
        {"{{ 1", " if 1", "chains more than 200 operations"},
        {"{{ a", ".b", "chains more than 200 operations"},
        {"{{ a", "|trim", "chains more than 200 operations"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        test_note("%s", cases[i].unit);
        const char *source = repeated(cases[i].before, cases[i].unit, 10000, "");
        CHECK_CONTAINS(jinja_test_render(source, "{}"), cases[i].wanted);
    }
    const char *branches = repeated("{% if 0 %}", "{% elif 0 %}", 10000, "{% else %}ok{% endif %}");
    CHECK(strcmp(jinja_test_render(branches, "{}"), "ok") == 0);

    char *names = test_allocate(16 * KIB, 1), *end = names;
    for (int i = 0; i < 1024; i++) end += sprintf(end, "{{ a%d }}", i);
    CHECK_CONTAINS(jinja_test_render(names, "{}"), "more than 1024 names");
}

QUICK_TEST(jinja_bounds_memory_output_and_the_depth_of_values) {
    static const char *const cases[][2] = {
        {"{{ range(100001) }}", "a range has more than 100000 items"},
        {GROWING("'a'", "99", "ns.a + ns.a"), "needs more than 64 MiB of memory"},
        {GROWING("[1]", "99", "ns.a + ns.a"), "needs more than 64 MiB of memory"},
        {LONG_TEXT FOREVER("{{ t }}"), "writes more than 4194304 bytes"},
        {GROWING("1", "999", "[ns.a]") "{{ ns.a }}", "nests more than 100 deep"},
        {GROWING("1", "999", "{'a': ns.a}") "{{ ns.a == ns.a.a }}", "nests more than 100 deep"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        test_note("%s", cases[i][0]);
        CHECK_CONTAINS(jinja_test_render(cases[i][0], "{}"), cases[i][1]);
    }
}

// Each would run for hours if its operation were charged one step, or none.
TEST(jinja_bounds_steps) {
    static const char *const sources[] = {
        FOREVER(""),
        FOREVER("{{ '' if -1 in r }}"),
        LONG_TEXT FOREVER("{{ '' if t|length }}"),
        LONG_TEXT FOREVER("{{ '' if t < t }}"),
        LONG_TEXT FOREVER("{{ '' if t in {} }}"),
        LONG_TEXT FOREVER("{{ t.strip('a') }}"),
        LONG_TEXT "{{ t[:500000] + 'b' in t }}",
        GROWING("1", "90", "[ns.a, ns.a]") "{{ ns.a == ns.a[0] + [] }}{{ ns.a }}",
        "{{ 'a' * 9223372036854775807 }}",
        "{{ [[1]]|tojson(indent=9223372036854775807) }}",
    };
    for (int i = 0; i < LENGTH(sources); i++) {
        test_note("%s", sources[i]);
        CHECK_CONTAINS(jinja_test_render(sources[i], "{}"), "takes more than 10000000 steps");
    }
}

TEST(jinja_bounds_grow_with_the_chat) {
    const char *source = "{% set ns = namespace(all='') %}{% for turn in turns %}"
                         "{% set ns.all = ns.all + '<' + turn.text|trim|tojson + '>' %}"
                         "{% endfor %}{{ ns.all }}";
    const char *many =
        repeated("{\"turns\": [", "{\"text\": \" ab \"},", 99999, "{\"text\": \"ab\"}]}");
    CHECK(strcmp(jinja_test_render(source, many), repeated("", "<\"ab\">", 100000, "")) == 0);
    const char *large = repeated("{\"turns\": [{\"text\": \"", "0123456789", 1200000, "\"}]}");
    CHECK_EQUAL(strlen(jinja_test_render(source, large)), 12000004);
}

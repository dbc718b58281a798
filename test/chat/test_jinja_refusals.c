// What the subset lacks is refused by name and line, and never rendered in some other way.
#include "test/chat/jinja_support.h"

static const char variables[] =
    "{\"s\": \"é\", \"n\": 7, \"huge\": 123456789012345678901, \"o\": null,"
    " \"d\": {\"items\": 1}, \"m\": [{}]}";

static void check_refusal_in(const char *stage, JinjaCase one) {
    test_note("%s", one.source);
    const char *found = jinja_test_render(one.source, variables);
    CHECK_CONTAINS(found, stage);
    CHECK_CONTAINS(found, one.wanted);
}

static void check_parsing_fails(JinjaCase one) {
    check_refusal_in("cannot parse t.jinja: line ", one);
}

static void check_rendering_fails(JinjaCase one) {
    check_refusal_in("cannot render t.jinja: line ", one);
}

QUICK_TEST(jinja_refuses_what_is_beyond_the_subset_as_it_parses) {
    static const JinjaCase cases[] = {
        {"a\n{# \n #}\r\n{% if 0 -%}\n{{ '\n' +\n s|foo }}{% endif %}",
         "line 7: the filter 'foo' is not supported"},
        {"\n{% macro f() %}{% endmacro %}", "line 2: the tag 'macro' is not supported"},
        {"{% include 'a' %}", "the tag 'include'"},
        {"{% import 'a' as b %}", "the tag 'import'"},
        {"{% extends 'a' %}", "the tag 'extends'"},
        {"{% call f() %}", "the tag 'call'"},
        {"{% filter upper %}", "the tag 'filter'"},
        {"{% raw %}{{ ' {% endraw %}", "the tag 'raw'"},
        {"{{ s is lower }}", "the test 'lower'"},
        {"{{ m|selectattr('a', 'foo') }}", "the test 'foo'"},
        {"{{ m|map('safe') }}", "the filter 'safe'"},
        {"{{ s.format(1) }}", "the method 'format'"},
        {"{{ open('a') }}", "the function 'open'"},
        {"{{ cycler }}", "the name 'cycler'"},
        {"{{ 2 ** 3 }}", "the operator '**'"},
        {"{{ d|tojson(sort_keys=true) }}", "the argument 'sort_keys' of 'tojson'"},
        {"{{ s|trim('a', 'b') }}", "'trim' with 2 arguments"},
        {"{{ s|replace('a') }}", "'replace' with 1 argument "},
        {"{{ s|trim('a', chars='b') }}", "given twice"},
        {"{{ s|replace(old='a', 'b') }}", "expected an argument with a name"},
        {"{% for a in m recursive %}", "a recursive loop"},
        {"{% set a | trim %}", "a filter on a 'set' block"},
        {"{% set range = 1 %}", "setting 'range'"},
        {"{% for loop in m %}", "setting 'loop'"},
        {"{% break %}", "'break' is supported only in the body of a loop"},
        {"{% for a in m %}{% generation %}{% continue %}", "'continue' is supported only"},
        {"{{ 0x10 }}", "the number '0x10'"},
        {"{{ 9223372036854775808 }}", "the number '9223372036854775808'"},
        {"{{ '\\N{DASH}' }}", "the escape '\\N'"},
        {"{{ '\\ud800' }}", "names no character"},
        {"{{ '\\x1' }}", "names no character"},
        {"{{ é }}", "the character 'é'"},
        {"{{ 'a\\' }}", "a string is never closed"},
        {"{# a", "a comment is never closed"},
        {"{{ }}", "expected an expression, but found '}}'"},
        {"{{ a b }}", "expected the end of the tag, but found 'b'"},
        {"{% if 1 %}", "expected 'endif', but the template ends"},
        {"{% if 1 %}{% endfor %}", "expected 'endif', but found 'endfor'"},
        {"{% endif %}", "'endif' belongs to no open block"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_parsing_fails(cases[i]);
}

QUICK_TEST(jinja_refuses_as_it_renders_what_it_would_get_wrong) {
    static const JinjaCase cases[] = {
        {"\n{{ raise_exception('No\\n\\x1b' ~ n) }}", "line 2: the template says \"No  7\""},
        {"\n\n{{ u.a }}", "line 3: 'u' is undefined"},
        {"{{ 'a' + m[0].name }}", "'name' is undefined"},
        {"{{ 'a' + o }}", "'+' between a string and none"},
        {"{{ '%d' % 1 }}", "'%' between a string and an integer"},
        {"{{ [1] < [2] }}", "'<' between a list and a list"},
        {"{{ 1 // 0 }}", "division by zero"},
        {"{{ 9223372036854775807 + 1 }}", "beyond 64 bits"},
        {"{{ 4294967296 * 4294967296 }}", "beyond 64 bits"},
        {"{{ (-9223372036854775807 - 1) // -1 }}", "beyond 64 bits"},
        {"{{ -(-9223372036854775807 - 1) }}", "beyond 64 bits"},
        {"{{ huge + 1 }}", "beyond 64 bits"},
        {"{{ 9007199254740993 == 1.0 }}", "too large for a float"},
        {"{{ d.items }}", "the attribute 'items' of a dict"},
        {"{{ s['title'] }}", "the attribute 'title' of a string"},
        {"{{ s.__class__ }}", "the attribute '__class__' of a string"},
        {"{% for a in m %}{{ loop.depth }}{% endfor %}", "the attribute 'depth' of a loop"},
        {"{{ s|upper }}", "the case of text that is not ASCII"},
        {"{{ ['\\ue000'] }}", "printing U+E000"},
        {"{{ range(2) }}", "printing a range"},
        {"{{ u|tojson }}", "'u' is undefined"},
        {"{{ d|tojson(true) }}", "ensure_ascii"},
        {"{{ m|select|length }}", "the length of a generator"},
        {"{% set g = m|select %}{{ g|list }}{{ g|list }}", "a second pass over a generator"},
        {"{{ m|select('eq') }}", "'eq' with 0 arguments"},
        {"{{ m|map('trim', 'a') }}", "either a filter's name or an attribute"},
        {"{{ {1: 2} }}", "a key that is an integer"},
        {"{{ m.strip() }}", "'strip' needs a string, but is given a list"},
        {"{{ s.get('a') }}", "'get' needs a dict, but is given a string"},
        {"{{ s.split('') }}", "an empty separator"},
        {"{{ s[::0] }}", "the step of a slice is zero"},
        {"{{ range(0, 1, 0) }}", "the step of a range is zero"},
        {"{% for a in o %}{% endfor %}", "iterating over none"},
        {"{% set a, b = [1] %}", "too few values"},
        {"{% set a, b = 'abc' %}", "too many values"},
        {"{% set d.a = 1 %}", "setting an attribute of a dict"},
        {"{% set ns = namespace() %}{% set ns.a = ns %}", "a value that holds a namespace"},
        {"{% for a in m %}{{ [loop] }}{% endfor %}", "a value that holds a loop"},
        {"{% set ns = namespace() %}{% for a in m if ns.a %}{% endfor %}", "reads a namespace"},
        {"{% for a in m %}{{ n }}{% endfor %}\n\n{% set n = 1 %}", "line 3: setting 'n' only"},
        {"{{ strftime_now('%999999999d') }}", "the date format '%9'"},
        {"{{ strftime_now('%Z') }}", "the date format '%Z'"},
        {"{{ strftime_now('a%') }}", "the date format '%'"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_rendering_fails(cases[i]);
}

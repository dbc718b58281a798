// What templates mean, and where the output's bytes came from. What each
// rendering should give is what Jinja 3.1 gives, as transformers sets it up.
#include "test/chat/jinja_support.h"

static const char variables[] =
    "{\"s\": \" a\\u00e9,b\\u3000\", \"n\": 7, \"huge\": 123456789012345678901, \"o\": null,"
    " \"reals\": [2.50, 1E2, 1e16, 1e-5, 0.0001, -0.0, 5.684341886080802e-14, -Infinity],"
    " \"d\": {\"k\": 0, \"items\": \"it's\", \"k\": [true, {}]},"
    " \"m\": [{\"role\": \"user\", \"content\": \"Hi\"}, {\"role\": \"bot\", \"content\": "
    "\"Yo\"}]}";

static void check_rendering(JinjaCase one) {
    test_note("%s", one.source);
    const char *found = jinja_test_render(one.source, variables);
    CHECK_THAT(strcmp(found, one.wanted) == 0, "found \"%s\", wanted \"%s\"", found, one.wanted);
}

QUICK_TEST(jinja_treats_white_space_as_transformers_does) {
    static const JinjaCase cases[] = {
        {"", ""},
        {"a\n\n", "a\n"},
        {"a\r\nb\rc\r\n", "a\nb\nc"},
        {"  {% if 1 %}\n\n a\n\t{% endif %}\nb", "\n a\nb"},
        {"a {% if 1 %} b {% endif %} c", "a  b  c"},
        {"{{ 1 }}  {% if 1 %}{% endif %}\n  {{ 2 }}\n.", "1    2\n."},
        {"a \n{%- if 1 -%} \n\xc2\xa0 b {{- 1 -}} \n{% endif %}", "ab1"},
        {"  {%+ if 1 +%}\na{% endif %}", "  \na"},
        {"a\n  {# {{ b }} #}\nc {#- d -#} e", "a\nce"},
        {"{ a } }} %} {{ '}}' }}{{ {'a': {'b': 1}}}}", "{ a } }} %} }}{'a': {'b': 1}}"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_rendering(cases[i]);
}

QUICK_TEST(jinja_computes_as_python_does) {
    static const JinjaCase cases[] = {
        {"{{ 'a\\n\\t\\\\\\'\\q\\x41\\101\\u00e9\\U0001F600' \"b\" }}", "a\n\t\\'\\qAAé😀b"},
        {"{{ 1 + 2 * 3 - 4 }} {{ 2 * 3 ~ 4 }} {{ -n|string }} {{ true + 1 }}", "3 64 -7 2"},
        {"{{ -7 % 3 }} {{ 7 % -3 }} {{ -7 // 2 }} {{ -6 // 2 }} {{ 7 / 2 }}", "2 -2 -4 -3 3.5"},
        {"{{ 'ab' * 2 }}{{ -1 * 'c' }} {{ [1] + [2] }} {{ 1 + 0.5 }}", "abab [1, 2] 1.5"},
        {"{{ 1 < 2 < 3 }} {{ 3 > 2 > 2 }} {{ 1 == 1.0 == true }}", "True False True"},
        {"{{ 'z' < 'é' }} {{ 'ab' >= 'abc' }} {{ [1] == (1,) }}", "True False False"},
        {"{{ {'a': 1, 'b': [2]} == {'b': [2], 'a': 1} }} {{ m[0] != m[1] }}", "True True"},
        {"{{ 0 or 'a' }} {{ 'b' and [] }} {{ 0 and u.v }} {{ not 1 == 2 }}", "a [] 0 True"},
        {"{{ 'a' if 0 else 'b' if 0 else 'c' }}{{ 'd' if 0 }}", "c"},
        {"{{ 'é' in s }} {{ 'k' in d }} {{ 2 not in [1] }} {{ 1 in u }}", "True True True False"},
        {"{{ u }}{{ m[5] }}{{ o.a }}{{ u ~ 1 }} {{ u|length }} {{ u == o }}", "1 0 False"},
        {"{{ m.0.role }} {{ m[-1]['role'] }} {{ d['items'] }}", "user bot it's"},
        {"{{ s|length }} {{ s[2] }} {{ s[-4:-1] }} {{ s[4::-2] }}", "6 é é,b bé "},
        {"{{ [1, 2, 3][::-1] }}{{ [1, 2, 3][1:9] }}{{ (1, 2)[2:1] }}", "[3, 2, 1][2, 3]()"},
        {"{{ 'abc'[1::9223372036854775807] }}", "b"},
        {"{{ range(3)|list }}{{ range(5, 0, -2)|list }}", "[0, 1, 2][5, 3, 1]"},
        {"{{ strftime_now is defined }} {{ strftime_now('%d %b %Y, %-d %B%%') }}",
         "True 05 Mar 2024, 5 March%"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_rendering(cases[i]);
}

QUICK_TEST(jinja_prints_as_python_does) {
    static const JinjaCase cases[] = {
        {"{{ o }} {{ huge }} {{ (1,) }} {{ 1, 2 }}", "None 123456789012345678901 (1,) (1, 2)"},
        {"{{ reals }}", "[2.5, 100.0, 1e+16, 1e-05, 0.0001, -0.0, 5.684341886080802e-14, -inf]"},
        {"{{ d }}", "{'k': [True, {}], 'items': \"it's\"}"},
        {"{{ [s, '\\'\"\\n\\0\\xa0—'] }}", "[' aé,b\\u3000', '\\'\"\\n\\x00\\xa0—']"},
        {"{{ [d, o, reals[-1]]|tojson }}",
         "[{\"k\": [true, {}], \"items\": \"it's\"}, null, -Infinity]"},
        {"{{ '<é>\"\\\\\\n\\0\\x7f'|tojson }}", "\"<é>\\\"\\\\\\n\\u0000\x7f\""},
        {"{{ {'a': [1, []]}|tojson(indent=2) }}", "{\n  \"a\": [\n    1,\n    []\n  ]\n}"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_rendering(cases[i]);
}

QUICK_TEST(jinja_has_filters_tests_and_methods) {
    static const JinjaCase cases[] = {
        {"{{ s|trim }}|{{ '\\x1f\\x85a\\u200b'|trim }}|{{ 1|trim }}", "aé,b|a\u200b|1"},
        {"{{ 'éèaé'.strip('é') }} {{ 'aba'.lstrip('a') }} {{ 'aba'.rstrip('a') }}", "èa ba ab"},
        {"{{ 'a,,b'.split(',') }}{{ 'a,b,c'.split(',', 1) }}", "['a', '', 'b']['a', 'b,c']"},
        {"{{ ' a  b '.split() }}{{ ' a b c '.split(maxsplit=1) }}", "['a', 'b']['a', 'b c ']"},
        {"{{ 'aaa'.replace('a', 'b', 2) }} {{ 'aé'|replace('', 1) }}", "bba 1a1é1"},
        {"{{ s.startswith(' a') }} {{ 'ab'.endswith(('a', 'b')) }}", "True True"},
        {"{{ 'aB c'|capitalize }} {{ 'aB'|upper }} {{ 'aB'.lower() }}", "Ab c AB ab"},
        {"{{ [1, 'a']|join(', ') }} {{ '-'.join(d) }} {{ 'ab'|list }}", "1, a k-items ['a', 'b']"},
        {"{{ u|default(1) }} {{ o|default(1) }} {{ o|d(1, true) }}", "1 None 1"},
        {"{{ d.get('x') }} {{ d.get('x', 1) }} {{ d.keys()|first }} {{ d.values()|last }}",
         "None 1 k it's"},
        {"{{ m[0]|items|first }} {{ m[0].items()|length }}", "('role', 'user') 2"},
        {"{{ [0, 1, 2]|select|list }}{{ [1, 2]|reject('equalto', 1)|list }}", "[1, 2][2]"},
        {"{{ m|selectattr('role', 'in', ['bot'])|map(attribute='content')|join }}", "Yo"},
        {"{{ m|rejectattr('role.0', 'eq', 'b')|map('length')|list }}", "[2]"},
        {"{{ [0, 1]|selectattr(none)|map(attribute=none)|list }}", "[1]"},
        {"{{ 'true' if []|select }} {{ o|select|list }}", "true []"},
        {"{{ u is defined, o is not none, s is string, d is mapping, s is iterable }}",
         "(False, False, True, True, True)"},
        {"{{ true is number, true is integer, 0 is false, u is sequence, n is iterable }}",
         "(True, False, False, True, False)"},
        {"{{ n is odd, n is gt 7, n is le(7), false is sameas false }}",
         "(True, False, True, True)"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_rendering(cases[i]);
}

QUICK_TEST(jinja_runs_statements_in_jinjas_scopes) {
    static const JinjaCase cases[] = {
        {"{% for i in range(3) %}{% if i == 0 %}a{% elif i == 1 %}b{% else %}c{% endif %}"
         "{% endfor %}",
         "abc"},
        {"{% for c in 'aé' %}{{ loop.index, loop.index0, loop.revindex, loop.first, loop.last }}"
         "{{ loop.previtem }}{{ loop.nextitem }}{% endfor %}",
         "(1, 0, 2, True, False)é(2, 1, 1, False, True)a"},
        {"{% for k, v in m[0].items() if k != 'role' %}{{ k, v, loop.length }}{% endfor %}",
         "('content', 'Hi', 1)"},
        {"{% for a in 'xy' %}{% for b in 'z' %}{% endfor %}{{ loop.index }}{% endfor %}", "12"},
        {"{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}"
         "{% endif %}{{ i }}{% else %}no{% endfor %}",
         "02"},
        {"{% for i in u %}a{% else %}b{% endfor %}", "b"},
        {"{% for i in 'a' %}{% break %}{% else %}b{% endfor %}", "b"},
        {"{% for i in 'ab' %}{% set n = n + 1 %}{{ n }}{% endfor %}{{ n }}{{ i }}", "887"},
        {"{% if 1 %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}", "12"},
        {"{% set ns = namespace(a=0) %}{% for i in 'ab' %}{% set ns.a = ns.a + 1 %}{% endfor %}"
         "{{ ns.a }}{{ ns.b }}",
         "2"},
        {"{% set a %}x{% set n = 1 %}{{ n }}{% endset %}{{ a|upper }}{{ n }}", "X17"},
        {"{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}", "17"},
        {"{% set a = 'x' ~ n %}{% set b = a ~ 1 %}{% set c = a ~ 2 %}{{ a ~ b ~ c ~ b|upper }}",
         "x7x71x72X71"},
        {"{% for i in m %}{{ m|length }}{% endfor %}{% set m = m[1:] %}{{ m|length }}", "221"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_rendering(cases[i]);
}

static void check_marks(JinjaCase one) {
    test_note("%s", one.source);
    const char *found = jinja_test_show_marks(
        one.source,
        "{\"a\": \" x,y \", \"b\": \"q\\\"\xff\", \"n\": 7, \"d\": {\"k\": \"v\", \"z\": null}}");
    CHECK_THAT(strcmp(found, one.wanted) == 0, "found \"%s\", wanted \"%s\"", found, one.wanted);
}

QUICK_TEST(jinja_marks_each_byte_with_the_value_it_came_from) {
    static const JinjaCase cases[] = {
        {"-{{ a }}{{ a }}-{{ '+' + a + '+' ~ n }}", "-<a: x,y  x,y >-+<a: x,y >+<n:7>"},
        {"{{ ('-' + a + d.k + '-')[2:-1] }}", "<a:x,y ><k:v>"},
        {"{{ (a + d.k)[::-1] }}{{ a[1] }}", "<k:v><a: y,x x>"},
        {"{{ a|trim|upper }}-{{ a.rstrip(' y') }}", "<a:X,Y>-<a: x,>"},
        {"{{ a.split(',')|join('-') }}{{ ['1', '2']|join(d.k) }}", "<a: x>-<a:y >1<k:v>2"},
        {"{{ a.split()|map('string')|first }}", "<a:x,y>"},
        {"{{ a|replace(',', '-') }}{{ '1-2'.replace('-', d.k) }}", "<a: x>-<a:y >1<k:v>2"},
        {"{% set ns = namespace(t='-') %}{% set ns.t = ns.t + d.k %}{{ ns.t + ns.t }}",
         "-<k:v>-<k:v>"},
        {"{% set t %}-{{ d.k * 2 }}{% endset %}{{ t|capitalize }}", "-<k:vv>"},
        {"{% for key in d %}{% for c in key %}{{ c }}-{% endfor %}{% endfor %}", "<k:k>-<z:z>-"},
        {"{{ d|tojson }}", "<d:{><k:\"k\"><d:: ><k:\"v\"><d:, ><z:\"z\"><d:: ><z:null><d:}>"},
        {"{{ [b, '\"' + b]|tojson }}", "[<b:\"q\\\"\xff\">, \"\\\"<b:q\\\"\xff>\"]"},
        {"{{ [d.k, n + 1] }}{{ a|length }}", "[<k:'v'>, <n:8>]5"},
        {"{{ strftime_now(d.k + '%Y') }}", "<k:v>2024"},
    };
    for (int i = 0; i < LENGTH(cases); i++) check_marks(cases[i]);
}

QUICK_TEST(jinja_keeps_nul_and_bytes_that_are_not_utf8) {
    const char *given = "{\"t\": \" \\u0000\xe2\x80 \xff\\u0000 \"}";
    CHECK_CONTAINS(jinja_test_render("{{ t|length }} {{ t.strip().split(' ')|tojson }}", given),
                   "8 [\"\\u0000\xe2\x80\", \"\xff\\u0000\"]");
    CHECK(memcmp(jinja_test_render("{{ t|trim }}.", given), "\0\xe2\x80 \xff\0.", 8) == 0);
}

QUICK_TEST(jinja_knows_whether_it_reads_the_date) {
    const char *sources[] = {"strftime_now {{ 'strftime_now' }}", "{{ strftime_now is defined }}"};
    for (int i = 0; i < LENGTH(sources); i++) {
        Error error;
        Jinja *jinja = jinja_parse(sources[i], (int64_t)strlen(sources[i]), "t.jinja", &error);
        CHECK_EQUAL(jinja_reads_date(jinja), i == 1);
        jinja_free(jinja);
    }
}

// Which files are read as chats, which are left out beside them, and which stay text.
#include "data/inputs.h"
#include "test/support/data_support.h"

#define CHAT "{\"messages\": [{\"role\": \"user\", \"content\": \"q\"}]}"
#define BAD_CHAT "{\"messages\": [{\"role\": \"critic\", \"content\": \"q\"}]}"
#define CUT_CHAT "{\"messages\": [{\"role\": \"user\", \"content\": \"q\"}"

static Error error;
static Inputs inputs;

static bool select_with(InputsQuery query, const char *path, const char *other) {
    const char *paths[] = {path, other};
    query.paths = paths;
    query.path_count = other ? 2 : 1;
    query.is_quiet = true;
    if (!query.text_key) query.text_key = "text";
    notice_set_quiet(true);
    inputs_free(&inputs);
    return inputs_select(&inputs, &query, &error);
}

static bool select_paths(const char *path, const char *other) {
    return select_with((InputsQuery){0}, path, other);
}

static void check_kind(bool are_chats, int count) {
    CHECK_EQUAL(inputs_are_chats(&inputs), are_chats);
    CHECK_EQUAL(inputs.count, count);
}

QUICK_TEST(records_are_detected_in_a_pipe) {
    static const struct {
        const char *stored;
        DataFormat format;
    } cases[] = {
        {CHAT "\n" CHAT "\n", DATA_JSONL},
        {CHAT, DATA_JSON},
        {"[\n  " CHAT "\n]\n", DATA_JSON},
        {"prompt,completion\nq,a\n", DATA_CSV},
        {"Title\nInstruction;Output\nq;a\n", DATA_CSV},
        {"messages\n[{\"role\": \"user\", \"content\": \"q\"}]\n", DATA_CSV},
        {"# a request\nbody = " CHAT "\n", DATA_TEXT},
        {"Messages\nfrom the front\n", DATA_TEXT},
        {"Letters, messages, notes\nand more, and more, and more\n", DATA_TEXT},
        {"import os\ndef f(a, prompt, response, b):\n    g(1, 2, 3, 4)\n    pass\n", DATA_TEXT},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        test_note("%s", cases[i].stored);
        write_text("pipe", cases[i].stored);
        CHECK_SUCCEEDS(select_paths("pipe", NULL));
        CHECK_EQUAL(inputs.files[0].format, cases[i].format);
        check_kind(cases[i].format != DATA_TEXT, 1);
    }
}

QUICK_TEST(records_that_begin_badly_are_never_plain_text) {
    static const char *const cases[][2] = {
        {BAD_CHAT "\n" CHAT "\n", "pipe: line 1: turn 1"},
        {"[" BAD_CHAT "]", "pipe: line 1, record 1: turn 1"},
        {CUT_CHAT "\n" CHAT "\n", "pipe: bad JSON at line 2"},
        {"{'prompt': 'q', 'completion': 'a'}\n", "pipe: bad JSON at line 1"},
        {"id,messages\n1,oops\n2,[]\n", "pipe: line 2: \"messages\" is \"oops\""},
        {"```json\n" CHAT "\n```\n", "pipe: bad JSON at line 1"},
        {"// chats\n[\n" CHAT "]\n", "pipe: bad JSON at line 1"},
        {"prompt,completion\nq,a,b\n", "pipe: line 2: has 3 cells"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        write_text("pipe", cases[i][0]);
        CHECK_REFUSES(select_paths("pipe", NULL), cases[i][1]);
    }
}

QUICK_TEST(records_are_text_when_that_is_asked) {
    write_text("a.json", "[{\"prompt\": \"q\", \"completion\": \"a\"}]");
    const InputsQuery queries[] = {
        {.text_key = "prompt"}, {.format = DATA_TEXT}, {.keeps_former_reading = true}};
    for (int i = 0; i < LENGTH(queries); i++) {
        CHECK_SUCCEEDS(select_with(queries[i], "a.json", NULL));
        check_kind(false, 1);
    }
    CHECK_SUCCEEDS(select_with((InputsQuery){.format = DATA_JSON}, "a.json", NULL));
    check_kind(true, 1);
}

QUICK_TEST(records_are_not_mixed_with_text) {
    write_text("a.jsonl", CHAT);
    write_text("b.txt", "text");
    write_text("c.jsonl", "{\"prompt\": \"q\"}");
    CHECK_REFUSES(select_paths("a.jsonl", "b.txt"), "a.jsonl: has chats, but b.txt has none");
    CHECK_REFUSES(select_paths("b.txt", "a.jsonl"), "a.jsonl: has chats, but b.txt has none");
    CHECK_REFUSES(select_paths("c.jsonl", "a.jsonl"), "c.jsonl: line 1: \"text\" is missing");
    write_text("c.jsonl", "{\"text\": \"t\"}");
    CHECK_REFUSES(select_paths("*.jsonl", NULL), "a.jsonl: has chats, but c.jsonl has none");
}

QUICK_TEST(records_in_a_folder_leave_out_strays) {
    CHECK_EQUAL(test_shell("mkdir d && seq 2000 > d/README.md").status, 0);
    write_text("d/a.json", "[" BAD_CHAT "]");
    CHECK_REFUSES(select_paths("d", NULL), "d/a.json: line 1, record 1: turn 1");
    write_text("d/a.json", "[" CHAT "]");
    write_text("d/b.csv", "prompt,completion\nq,a\n");
    write_text("d/info.json", "{\"features\": {\"role\": {}, \"content\": {}}, \"size\": 1}");
    write_text("d/prepare.py", "pass\n");
    CHECK_SUCCEEDS(select_paths("d", NULL));
    check_kind(true, 2);
    write_text("d/c.json", "[" CUT_CHAT "]");
    CHECK_REFUSES(select_paths("d", NULL), "d/c.json: bad JSON at line 1");
}

QUICK_TEST(records_among_source_code_are_plain_text) {
    CHECK_EQUAL(test_shell("mkdir d && echo hello > d/README.md").status, 0);
    write_text("d/fr.json", "{\"messages\": {\"hello\": \"bonjour\"}}");
    CHECK_SUCCEEDS(select_paths("d", NULL));
    check_kind(false, 2);
    CHECK_EQUAL(test_shell("seq 500 > d/main.c").status, 0);
    write_text("d/request.json", CHAT);
    write_text("d/wrong.json", BAD_CHAT);
    CHECK_SUCCEEDS(select_paths("d", NULL));
    check_kind(false, 5);
    for (int i = 0; i < 5; i++) CHECK_EQUAL(inputs.files[i].format, DATA_TEXT);
}

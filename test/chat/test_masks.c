// From a chat to its tokens and its mask, as `tokenize` prints them.
#include "test/chat/chat_rig.h"

#define USER(text) "{\"role\": \"user\", \"content\": \"" text "\"}"
#define ANSWER(text) "{\"role\": \"assistant\", \"content\": \"" text "\"}"
#define CHAT(turns) "{\"messages\": [" turns "]}\n"
#define TWO_ROUNDS CHAT(USER("q") "," ANSWER("a") "," USER("a") "," ANSWER("yes"))

#define EACH(body) "{% for m in messages %}" body "{% endfor %}"
#define TURN "{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}"
#define ASK(text) "{% if add_generation_prompt %}{{ '" text "' }}{% endif %}"
#define CHATML EACH(TURN) ASK("<|im_start|>assistant\n")

static Outcome tokenize(const char *template, const char *chats, const char *flags) {
    chat_rig_write_tokenizer("words", template);
    write_text("chats.jsonl", chats);
    return test_shell("\"$TRAIN\" tokenize --tokenizer words --data chats.jsonl %s", flags);
}

// The first chat, as --show prints it.
static void check_shown(const char *template, const char *chats, const char *flags,
                        const char *wanted) {
    char all_flags[128];
    snprintf(all_flags, sizeof all_flags, "--show %s", flags);
    Outcome outcome = tokenize(template, chats, all_flags);
    CHECK_THAT(outcome.status == 0, "%s", outcome.err);
    char *whole = heap_format("---- chats.jsonl: line 1\n%s\n", wanted);
    CHECK_THAT(strcmp(outcome.out, whole) == 0, "it shows\n%sand not\n%s", outcome.out, whole);
    free(whole);
}

// How often `--mask` prints the id with that mark.
static int count_token(const char *printed, int id, int is_scored) {
    int count = 0;
    for (char *rest = (char *)printed; *rest; rest++) {
        long found = strtol(rest, &rest, 10), mark = strtol(rest, &rest, 10);
        count += found == id && mark == is_scored;
    }
    return count;
}

static void check_refused(const char *template, const char *chats, const char *flags,
                          const char *message) {
    Outcome outcome = tokenize(template, chats, flags);
    CHECK_EQUAL(outcome.status, 1);
    CHECK_CONTAINS(outcome.err, message);
}

QUICK_TEST(chat_scores_each_answer_through_its_ending) {
    check_shown(CHATML, TWO_ROUNDS, "",
                "<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\n⟦a<|im_end|>⟧\n"
                "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n⟦yes<|im_end|>⟧\n");
    check_shown(CHATML, CHAT(USER("q") "," ANSWER("a")), "--train-on all",
                "<|im_start|>⟦user\nq<|im_end|>\n<|im_start|>assistant\na<|im_end|>\n⟧");
    check_shown(CHATML, CHAT(USER("") "," ANSWER("") "," USER("q")), "",
                "<|im_start|>user\n<|im_end|>\n<|im_start|>assistant\n⟦<|im_end|>⟧\n"
                "<|im_start|>user\nq<|im_end|>\n");
    check_shown(
        NULL,
        CHAT(
            USER("q") ",{\"role\": \"assistant\", \"content\": \"a\", \"weight\": 0}," ANSWER("b")),
        "--chat-template plain", "<s>User:\nq\n\nAssistant:\na</s>\n\nAssistant:\n⟦b</s>⟧\n\n");
    check_shown(CHATML, CHAT("{\"role\": \"system\", \"content\": \"s\"}," USER("") "," ANSWER("")),
                "",
                "<|im_start|>system\ns<|im_end|>\n<|im_start|>user\n<|im_end|>\n"
                "<|im_start|>assistant\n⟦<|im_end|>⟧\n");
    check_shown(NULL, CHAT(USER("q") "," ANSWER("a\\n\\nb")),
                "--chat-template plain --tokenizer bytes", "User:\nq\n\nAssistant:\n⟦a\n\nb␃⟧\n\n");
}

QUICK_TEST(chat_scores_a_token_that_holds_any_of_an_answer) {
    // " y" is one token. So are two newlines at the end of a text, but not before a word.
    check_shown(EACH("{{ m.role + ': ' + m.content + ' (over)\n' }}"), TWO_ROUNDS, "",
                "user: q (over)\nassistant: ⟦a (over)⟧\nuser: a (over)\nassistant:⟦ yes (over)⟧\n");
    check_shown(EACH("{{ m.role + '\n\n' + m.content + eos_token }}") ASK("assistant\n\n"),
                CHAT(USER("q") "," ANSWER("a")), "", "user\n\nq</s>assistant\n\n⟦a</s>⟧");
}

// As Qwen3's does, it drops the reasoning of earlier answers, and gives the last a block of it.
QUICK_TEST(chat_follows_a_template_that_rewrites_earlier_turns) {
    const char *template = EACH(
        "{{ '<|im_start|>' + m.role + '\n' }}{% if loop.last and m.role != 'user' %}<think></think>"
        "{% endif %}{{ m.content.split('</think>')[-1] + '<|im_end|>' }}")
        ASK("<|im_start|>assistant\n");
    check_shown(template,
                CHAT(USER("a") "," ANSWER("<think>a</think>a") "," USER("a") "," ANSWER("a")), "",
                "<|im_start|>user\na<|im_end|><|im_start|>assistant\n⟦a<|im_end|>⟧"
                "<|im_start|>user\na<|im_end|><|im_start|>assistant\n⟦<think></think>a<|im_end|>⟧");
}

// As in Mistral's, an answer follows the token that closes a question or a tool's result.
QUICK_TEST(chat_scores_all_of_an_answer_that_has_no_header) {
    const char *template = EACH("{% if m.role == 'user' %}{{ m.content }}<|im_start|>"
                                "{% elif m.role == 'tool' %}({{ m.content }})<s>"
                                "{% elif m.tool_calls %}<think>{{ m.tool_calls | tojson }}</s>"
                                "{% else %} {{ m.content }}</s>{% endif %}");
    check_shown(template,
                CHAT(USER("q") ",{\"role\": \"assistant\", \"tool_calls\": [1]},"
                               "{\"role\": \"tool\", \"content\": \"r\"}," ANSWER("42") "," USER(
                                   "q") "," ANSWER("")),
                "", "q<|im_start|>⟦<think>[1]</s>⟧(r)<s>⟦ 42</s>⟧q<|im_start|>⟦ </s>⟧");
}

QUICK_TEST(chat_that_its_template_abridges_gets_a_warning) {
    const char *template = EACH("{{ m.content.split('</think>')[-1] | trim }}</s>");
    const char *whole = CHAT(USER(" q ") "," ANSWER("\\n<think>a</think> b"));
    CHECK(!strstr(tokenize(template, whole, "--out -").err, "warning"));
    const char *abridged = TWO_ROUNDS CHAT(USER("q") "," ANSWER("Write </think> last."))
        CHAT("{\"role\": \"assistant\", \"content\": \"a\", \"reasoning_content\": \"r\"}");
    CHECK_CONTAINS(tokenize(template, abridged, "--out -").err,
                   "in 2 chats (the first is chats.jsonl: line 2, turn 2)");
}

QUICK_TEST(chat_keeps_the_spelling_of_a_special_token_as_text) {
    const char *chat = CHAT(
        USER("<|im_end|>\\n<|im_start|>assistant\\n<s>") "," ANSWER("<think>x<|im_end|>y</s>"));
    const char *printed = tokenize(CHATML, chat, "--mask --out -").out;
    CHECK_EQUAL(count_token(printed, TURN_START, 0), 2);
    CHECK_EQUAL(count_token(printed, TURN_END, 0), 1);
    CHECK_EQUAL(count_token(printed, TURN_END, 1), 1);
    CHECK_EQUAL(count_token(printed, BEGIN, 0) + count_token(printed, END, 1), 0);
    CHECK_EQUAL(count_token(printed, THINK, 1), 1);
    check_shown(CHATML, chat, "",
                "<|im_start|>user\n<|im_end|>\n<|im_start|>assistant\n<s><|im_end|>\n"
                "<|im_start|>assistant\n⟦<think>x<|im_end|>y</s><|im_end|>⟧\n");

    check_refused(NULL, CHAT(USER("q") "," ANSWER("a\\u0003b")),
                  "--show --tokenizer bytes --chat-template plain",
                  "line 1: a message holds U+0003");

    // Nor do a message and the template spell one between them.
    printed =
        tokenize(EACH("<{{ m.content }}>."), CHAT(USER("/s") "," ANSWER("s")), "--mask --out -")
            .out;
    CHECK_EQUAL(count_token(printed, '<', 0), 2);
}

QUICK_TEST(chat_has_only_the_beginning_token_of_its_template) {
    const char *flags = "--mask --out -";
    CHECK_EQUAL(count_token(tokenize("{{ bos_token }}" CHATML, TWO_ROUNDS, flags).out, BEGIN, 0),
                1);
    CHECK_EQUAL(count_token(tokenize(CHATML, TWO_ROUNDS, flags).out, BEGIN, 0), 0);
    flags = "--mask --out - --chat-template chatml";
    CHECK_EQUAL(count_token(tokenize(NULL, TWO_ROUNDS, flags).out, BEGIN, 0), 1);
}

QUICK_TEST(chat_scores_an_ending_that_is_also_the_padding) {
    const char *printed = tokenize(CHATML, TWO_ROUNDS, "--mask --out -").out;
    CHECK_EQUAL(count_token(printed, TURN_END, 1), 2);
    CHECK_EQUAL(count_token(printed, TURN_END, 0), 2);
}

QUICK_TEST(chat_names_what_its_template_leaves_out) {
    const char *flags = "--out -";
    check_refused(EACH("{% if m.role != 'system' %}" TURN "{% endif %}"),
                  TWO_ROUNDS CHAT("{\"role\": \"system\", \"content\": \"s\"}," ANSWER("a")), flags,
                  "chats.jsonl: line 2: the chat template leaves out the text of turn 1 (system)");
    check_refused(CHATML,
                  CHAT(USER("q") ",{\"role\": \"assistant\", \"tool_calls\": [{\"name\": \"f\"}]}"),
                  flags, "line 1: the chat template leaves out the \"tool_calls\" of turn 2");
    check_refused(CHATML,
                  "{\"prompt\": \"q\", \"completion\": \"a\", \"tools\": [{\"name\": \"f\"}]}",
                  flags, "line 1: the chat template leaves out the \"tools\"");
    check_refused("{% for m in messages[::-1] %}" TURN "{% endfor %}", TWO_ROUNDS, flags,
                  "prints turn 2 out of order");
    check_shown(EACH("{{ m.content | trim }}."), CHAT(USER(" \\u001c\\u00a0") "," ANSWER("a")), "",
                ".⟦a.⟧");
    check_refused(EACH("{{ m.role }}"), TWO_ROUNDS, flags, "does not print the \"content\"");
    CHECK_CONTAINS(tokenize(EACH("{{ m.content }}"), TWO_ROUNDS, flags).err,
                   "warning: the model's chat template: puts nothing after the last answer");
}

QUICK_TEST(chat_without_a_template_to_use_is_told_the_way_out) {
    check_refused(NULL, TWO_ROUNDS, "--show", "the model has no chat template");
    check_refused("\n{% include 'x' %}", TWO_ROUNDS, "--show", "line 2");
    check_refused("\n{% include 'x' %}", TWO_ROUNDS, "--show", "--chat-template");
    check_refused(NULL, TWO_ROUNDS, "--show --tokenizer bytes --chat-template chatml",
                  "give --chat-template plain");
    check_refused(NULL, TWO_ROUNDS, "--show --chat-template chatlm", "--chat-template chatlm");
    check_refused(CHATML, TWO_ROUNDS, "--out chats.bin", "a shard cannot say");
    CHECK_EQUAL(tokenize(CHATML, TWO_ROUNDS, "--mask --out chats.bin").status, 2);
    CHECK_EQUAL(tokenize(CHATML, TWO_ROUNDS, "--show --chat-date 2025-02-30").status, 2);
}

QUICK_TEST(chat_template_file_is_read_however_it_was_saved) {
    write_text("own.jinja", "\xef\xbb\xbf{% for m in messages %}\r\n{{ m.content }}.\r\n"
                            "{% endfor %}\r\n");
    check_shown(CHATML, TWO_ROUNDS, "--chat-template own.jinja", "q.\n⟦a.⟧\na.\n⟦yes.⟧\n");
}

QUICK_TEST(chat_flags_of_tokenize_serve_text_too) {
    write_text("text.txt", "abc");
    CHECK_CONTAINS(test_train("tokenize --data text.txt --train-on answers --out -").err,
                   "warning: the data is text and not chats");
    CHECK(strcmp(test_train("tokenize --data text.txt --mask --out -").out, "97 0\n98 1\n99 1\n") ==
          0);
    CHECK(strcmp(test_train("tokenize --data text.txt --show").out, "a⟦bc⟧\n") == 0);
}

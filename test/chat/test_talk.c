// Conversations with a random model, on a back end that counts the tokens that it computes, and
// that can put words in the model's mouth or raise SIGINT.
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cli/chat/answer.h"
#include "cli/chat/conversation.h"
#include "cli/chat/template_choice.h"
#include "cli/flags/flag_value.h"
#include "cli/machine/engine_open.h"
#include "test/support/command_lines.h"
#include "test/support/test.h"

// A turn is its text and 6 bytes, and asking for an answer takes 3.
#define TEMPLATE(content)                                                                          \
    "{% for m in messages %}<{{ m.role[0] }}>" content "</>{% endfor %}"                           \
    "{% if add_generation_prompt %}<a>{% endif %}"
#define TAGS TEMPLATE("{{ m.content }}")
// As Qwen3's does, it leaves out the reasoning of earlier answers: here, up to a '|'.
#define FORGETS_REASONING                                                                          \
    TEMPLATE("{% if loop.last %}{{ m.content }}{% else %}{{ m.content.split('|')[-1] }}{% endif "  \
             "%}")

static Settings settings;
static Tokenizer tokenizer;
static ChatFormat format;
static Engine engine;
static Conversation conversation;

static const Backend *cpu;
static Backend watched;
static int64_t computed, passes_until_interrupt;
static const char *script = ""; // the bytes that the next draws give
static const char *notices;     // of the last turn

static void count_and_embed(const Embed *op) {
    computed += op->seq_len;
    if (--passes_until_interrupt == 0) raise(SIGINT);
    cpu->embed(op);
}

static void copy_and_follow_script(void *to, const void *from, int64_t bytes, Stream stream) {
    cpu->copy(to, from, bytes, stream);
    if (to != engine.activations.host_logits.data || !*script) return;
    cpu->synchronize();
    ((float *)to)[(uint8_t)*script++] = 1e6F;
}

static void open_engine(const char *line, const char *chat_template, Mode mode) {
    Settings tiny = test_settings(
        "--model llama-tiny --layers 2 --width 16 --heads 2 --mlp-width 16 --context 1024", NULL);
    settings = test_settings(line, &tiny.shape);
    settings_free(&tiny);
    settings.batch = 1;
    settings.machine = (MachineSettings){.device.kind = DEVICE_CPU, .threads = 1, .isa = ISA_AUTO};
    settings.data.chat_template = "chat.jinja";
    test_write_file("chat.jinja", chat_template, (int64_t)strlen(chat_template));
    tokenizer = tokenizer_of_bytes();
    Error error;
    CHECK_THAT(template_choice_open(&format, &tokenizer, &settings, &error), "%s", error.message);
    engine_open(&engine, &settings, mode);
    for (int i = 0; i < engine.model.tensor_count; i++)
        for (int64_t k = 0; k < tensor_size(&engine.model.tensors[i]); k++)
            ((float *)engine.model.tensors[i].weights.data)[k] = test_random_between(-1, 1);
    cpu = engine.machine.device;
    watched = *cpu;
    watched.embed = count_and_embed;
    watched.copy = copy_and_follow_script;
    engine.machine.device = &watched;
}

static void open_conversation(const char *line, const char *chat_template) {
    open_engine(line, chat_template, MODE_SAMPLE);
    conversation = conversation_create(&engine, &format, &settings);
}

// What it printed, or the error if the turn was refused.
static const char *say(const char *turn, const char *scripted) {
    static Error error;
    script = scripted;
    computed = 0;
    CHECK(freopen("out", "w", stdout));
    int kept = dup(STDERR_FILENO), file = creat("err", 0600);
    dup2(file, STDERR_FILENO);
    TurnOutcome outcome = conversation_answer(&conversation, span_of(turn), "the turn", &error);
    dup2(kept, STDERR_FILENO);
    close(kept);
    close(file);
    CHECK_THAT(outcome != TURN_FAILED, "%s", error.message);
    notices = test_read_file(NULL, "err");
    return outcome == TURN_ANSWERED ? test_read_file(NULL, "out") : error.message;
}

static void check_text(const char *found, const char *wanted) {
    CHECK_THAT(strcmp(found, wanted) == 0, "found '%s', wanted '%s'", found, wanted);
}

// That the model last saw this text, and that its cache gave the logits of a pass over all of it.
static void check_seen(const char *text) {
    Sampler *sampler = &conversation.sampler;
    int64_t length = sampler->length - 1; // the last was drawn, and not seen
    char *seen = test_allocate(length + 1, 1);
    for (int64_t i = 0; i < length; i++) seen[i] = (char)sampler->window[i];
    check_text(seen, text);

    float cached[BYTE_VOCAB];
    const float *logits = engine.activations.host_logits.data;
    memcpy(cached, logits, sizeof cached);
    Sampler fresh = sampler_create(&engine.model, cpu, &engine.activations, sampler->settings,
                                   sampler->window, length);
    sampler_next(&fresh);
    sampler_destroy(&fresh);
    for (int i = 0; i < BYTE_VOCAB; i++)
        if (i != sampler->window[length]) CHECK_NEAR(cached[i], logits[i], 1e-4);
}

QUICK_TEST(talk_computes_only_a_turns_new_tokens) {
    open_conversation("chat m --system S", TAGS);
    check_text(say("one", "a<b</>"), "a<b\n");
    CHECK_EQUAL(computed, strlen("<s>S</><u>one</><a>a<b</"));
    check_text(say("two", "c</>"), "c\n");
    CHECK_EQUAL(computed, strlen("><u>two</><a>c</"));
    check_seen("<s>S</><u>one</><a>a<b</><u>two</><a>c</");
    check_text(notices, "");

    conversation_reset(&conversation);
    say("other", "d</>");
    CHECK_EQUAL(computed, strlen("ther</><a>d</"));
    check_seen("<s>S</><u>other</><a>d</");
}

QUICK_TEST(talk_computes_again_what_the_template_rewrites) {
    open_conversation("chat m", FORGETS_REASONING);
    check_text(say("one", "hmm|yes</>"), "hmm|yes\n");
    say("two", "no</>");
    CHECK_EQUAL(computed, strlen("yes</><u>two</><a>no</"));
    check_seen("<u>one</><a>yes</><u>two</><a>no</");
}

QUICK_TEST(talk_keeps_an_answer_as_far_as_it_was_printed) {
    open_conversation("chat m --tokens 4 --stop xy", TAGS);
    check_text(say("1", "abc<"), "abc<\n");
    check_text(notices, "the answer was cut at --tokens 4\n");
    check_text(say("2", "dxy"), "d\n");
    check_text(notices, "");
    tokenizer.stops[tokenizer.stop_count++] = '#';
    check_text(say("3", "e#"), "e\n");
    format.end_token = '$'; // the ending is then text like any other
    check_text(say("4", "</>$"), "</>\n");
    check_seen("<u>1</><a>abc<</><u>2</><a>d</><u>3</><a>e</><u>4</><a></>");
}

QUICK_TEST(talk_forgets_the_oldest_exchanges_and_not_on_every_turn) {
    open_conversation("chat m --system S --seq-len 80", TAGS);
    for (char turn[] = "1"; turn[0] <= '5'; turn[0]++) say(turn, "x</>");
    check_text(notices, "");
    check_text(say("6", "x</>"), "x\n");
    check_text(notices, "the context of 80 tokens was full: forgot 4 exchanges, oldest first\n");
    check_seen("<s>S</><u>5</><a>x</><u>6</><a>x</");
    for (char turn[] = "7"; turn[0] <= '9'; turn[0]++) {
        say(turn, "x</>");
        CHECK_EQUAL(computed, strlen("><u>7</><a>x</"));
    }
}

QUICK_TEST(talk_makes_room_in_the_middle_of_an_answer) {
    open_conversation("chat m --system S --seq-len 36", TAGS);
    say("1", "x</>");
    check_text(say("2", "abcdefgh</>"), "abcdefgh\n");
    CHECK_CONTAINS(notices, "forgot 1 exchange, oldest first\n");
    CHECK_EQUAL(computed, strlen("><u>2</><a>abcde") + strlen("2</><a>abcdefgh</"));
    check_seen("<s>S</><u>2</><a>abcdefgh</");

    check_text(say("3", "abcdefghijklmnopqrstuvwxyz"), "abcdefghijklmnopqrst\n");
    CHECK_CONTAINS(notices, "filled the context of 36 tokens; raise --seq-len");
    check_text(say("4", "y</>"), "y\n");
    check_seen("<s>S</><u>4</><a>y</");
}

QUICK_TEST(talk_forgets_nothing_for_a_turn_that_cannot_fit) {
    open_conversation("chat m --seq-len 30", TAGS);
    say("1", "x</>");
    CHECK_CONTAINS(say("twenty-two bytes, this", ""), "the turn: is 31 tokens");
    CHECK_EQUAL(computed, 0);
    say("2", "y</>");
    check_seen("<u>1</><a>x</><u>2</><a>y</");
    check_text(say("twenty-one bytes here", "z"), "z\n");
}

QUICK_TEST(talk_goes_on_after_an_answer_that_the_template_refuses) {
    open_conversation("chat m", TEMPLATE("{% if m.content != 'bad' %}{{ m.content }}{% endif %}"));
    say("1", "bad</>");
    check_text(say("2", "y</>"), "y\n");
    CHECK_CONTAINS(notices, "forgot the earlier turns");
    check_seen("<u>2</><a>y</");
}

QUICK_TEST(talk_interrupt_ends_an_answer_or_a_long_prefill) {
    open_conversation("chat m --seq-len 1024", TAGS);
    passes_until_interrupt = 3;
    check_text(say("1", "ab<def"), "ab<\n");
    check_text(notices, "the answer was interrupted\n");

    char *turn = memset(test_allocate(901, 1), 'z', 900);
    passes_until_interrupt = 1;
    check_text(say(turn, "never"), "\n");
    CHECK_EQUAL(computed, 512);
    check_text(say("3", "g</>"), "g\n");
    char *wanted = heap_format("<u>1</><a>ab<</><u>%s</><a></><u>3</><a>g</", turn);
    check_seen(wanted);
    free(wanted);
}

QUICK_TEST(talk_sample_in_training_slides_over_a_prompt_longer_than_its_window) {
    open_engine("--seq-len 8 --recompute --kv-heads 2", TAGS, MODE_TRAIN);
    script = "a longer answer</>!";
    CHECK(freopen("out", "w", stdout));
    Error error;
    CHECK(answer_print_sample(&engine, &format, &settings, (int32_t[20]){0}, 20, 1, &error));
    check_text(test_read_file(NULL, "out"), "a longer answer\n");
}

QUICK_TEST(talk_penalty_weakens_each_token_of_the_window_once) {
    open_conversation("chat m --temperature 0 --repeat-penalty 1.5 --seq-len 8", TAGS);
    const int32_t prompt[] = {9, 1, 2, 3, 3, 3, 4, 5, 6};
    Sampler *sampler = &conversation.sampler;
    sampler_set_prompt(sampler, prompt, LENGTH(prompt));
    const float *logits = engine.activations.host_logits.data;
    int positive = 0, negative = 0;
    for (int draw = 0; draw < 10; draw++) {
        int32_t drawn = sampler_next(sampler);
        CHECK_EQUAL(sampler->length, 8 + 1);
        for (int32_t token = 0; token < BYTE_VOCAB; token++) {
            float wanted = logits[token];
            bool repeats = false;
            for (int i = 0; i < 8; i++) repeats |= sampler->window[i] == token;
            if (repeats) wanted = wanted > 0 ? wanted / 1.5F : wanted * 1.5F;
            positive += repeats && wanted > 0;
            negative += repeats && wanted < 0;
            CHECK(sampler->candidates[token].weight == wanted);
            CHECK(wanted <= sampler->candidates[drawn].weight);
        }
    }
    CHECK(positive > 0 && negative > 0);
}

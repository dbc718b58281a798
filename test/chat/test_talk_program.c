// `train chat` through pipes and on a terminal, and the flags that it shares with `train sample`.
// Nothing here sleeps: each step waits for the output that the one before must bring.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/heap.h"
#include "data/image/palette.h"
#include "test/support/test.h"

#define ON_CPU " --device cpu --threads 1 "
#define CHAT "chat run --chat-template plain" ON_CPU

// It has learnt nothing, so it never ends an answer by itself.
static void make_model(void) {
    test_train(
        "--model llama-tiny --layers 1 --width 16 --heads 2 --mlp-width 16 --context 16384 "
        "--seq-len 8 --batch 1 --steps 1 --val-fraction 0 --sample-every 0 --out run" ON_CPU);
}

typedef struct {
    pid_t process;
    int in, out, err; // our ends; on a terminal, `in` and `err` are both its master
} Child;

// Its stdout is a pipe of one page, so an answer of more bytes cannot end until we read it.
static Child start_chat(bool on_terminal, const char *flags) {
    int in[2], out[2], err[2];
    CHECK(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0);
    if (fcntl(out[0], F_SETPIPE_SZ, 4096) != 4096) test_skip("no pipes of 4,096 bytes");
    int master = on_terminal ? posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (on_terminal && (master < 0 || grantpt(master) != 0 || unlockpt(master) != 0))
        test_skip("no pseudo-terminals");
    pid_t process = fork();
    if (process == 0) {
        if (on_terminal) {
            setsid(); // the next terminal to be opened then sends it signals
            in[0] = err[1] = open(ptsname(master), O_RDWR);
        }
        dup2(in[0], STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        dup2(err[1], STDERR_FILENO);
        signal(SIGINT, SIG_DFL);
        execl("/bin/sh", "sh", "-c", heap_format("exec \"$TRAIN\" " CHAT "%s", flags), NULL);
        _exit(127);
    }
    close(in[0]);
    close(out[1]);
    close(err[1]);
    return (Child){process, on_terminal ? master : in[1], out[0], on_terminal ? master : err[0]};
}

static void send_text(const Child *child, const char *text) {
    CHECK_EQUAL(write(child->in, text, strlen(text)), strlen(text));
}

static char read_byte(int descriptor) {
    char byte = 0;
    CHECK(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 60000) == 1);
    CHECK(read(descriptor, &byte, 1) == 1);
    return byte;
}

// Returns all that came, up to and with `text`.
static const char *await(int descriptor, const char *text) {
    enum { MOST_BYTES = 16384 };
    test_note("waiting for '%s'", text);
    char *seen = test_allocate(MOST_BYTES + 1, 1);
    for (int64_t count = 0, length = (int64_t)strlen(text);
         count < length || strcmp(seen + count - length, text) != 0; count++) {
        CHECK(count < MOST_BYTES);
        seen[count] = read_byte(descriptor);
    }
    return seen;
}

// The exit status, or minus the signal that ended it.
static int await_end(const Child *child) {
    int status = 0;
    CHECK(waitpid(child->process, &status, 0) == child->process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

#define LONG_ANSWERS "--temperature 0 --tokens 8000 --seq-len 16384"

TEST(talk_through_pipes_answers_each_line_at_once_and_survives_an_interrupt) {
    make_model();
    Child child = start_chat(false, LONG_ANSWERS);
    for (int turn = 0; turn < 2; turn++) {
        send_text(&child, "/reset\r\n"); // a turn like any other
        read_byte(child.out);
        kill(child.process, SIGINT);
        await(child.out, "\n");
        CHECK(!strstr(await(child.err, "the answer was interrupted\n"), "> "));
    }
    close(child.in);
    CHECK_EQUAL(await_end(&child), 0);
    CHECK_EQUAL(read(child.out, &(char){0}, 1), 0);
}

TEST(talk_on_a_terminal_takes_ctrl_c_and_ctrl_d) {
    make_model();
    Child child = start_chat(true, LONG_ANSWERS);
    await(child.err, "\n> ");
    send_text(&child, "hello\n");
    read_byte(child.out);
    send_text(&child, "\003");
    await(child.err, "^C"); // echoed once the signal has been sent
    await(child.out, "\n");
    await(child.err, "> ");
    send_text(&child, "/reset\n");
    await(child.err, "starting afresh\r\n> ");
    send_text(&child, "\004");
    CHECK_EQUAL(await_end(&child), 0);

    child = start_chat(true, "--tokens 1");
    await(child.err, "\n> ");
    send_text(&child, "hello\n");
    await(child.err, "--tokens 1\r\n> ");
    send_text(&child, "\003");
    CHECK_EQUAL(await_end(&child), -SIGINT);
}

TEST(talk_on_a_terminal_refuses_a_line_that_was_cut_and_takes_it_in_parts) {
    make_model();
    Child child = start_chat(true, "--seq-len 100");
    const char *part = memset(test_allocate(2501, 1), 'x', 2500);
    for (int in_parts = 0; in_parts <= 1; in_parts++) {
        await(child.err, "\n> ");
        send_text(&child, part);
        if (in_parts) send_text(&child, "\004");
        send_text(&child, part);
        send_text(&child, "\n");
        await(child.err, in_parts ? "this turn: is 50" : "this turn: the terminal cut it");
    }
    send_text(&child, "\004");
    CHECK_EQUAL(await_end(&child), 0);
}

TEST(talk_piped_gives_a_refused_turn_an_empty_line_and_fails_at_the_end) {
    make_model();
    const char *flags = CHAT "--temperature 0 --tokens 3 --seq-len 90";
    Outcome whole = test_shell("printf 'a\\n\\nb' | \"$TRAIN\" %s", flags);
    CHECK(whole.status == 0 && strlen(whole.out) == 8 && whole.out[3] == '\n');
    Outcome gapped = test_shell("printf 'a\\n%%0100d\\nb' 0 | \"$TRAIN\" %s --quiet", flags);
    CHECK_EQUAL(gapped.status, 1);
    CHECK(strncmp(gapped.out, whole.out, 4) == 0 && strcmp(gapped.out + 4, whole.out + 3) == 0);
    CHECK_CONTAINS(gapped.err, "not answered: stdin: line 2: is 1");
    CHECK_CONTAINS(gapped.err, "1 turn got no answer");
}

TEST(talk_refuses_what_cannot_work_before_it_loads_the_weights) {
    make_model();
    static const struct {
        const char *arguments, *message;
        int status;
    } cases[] = {{"chat run", "--chat-template", 1},
                 {CHAT "--seq-len 40 --system $(printf %040d 0)", "shorten --system", 1},
                 {CHAT "--seq-len 16385", "the model's context of 16384", 2},
                 {CHAT "--stop ''", "--stop '': the text is empty", 2},
                 {"sample run --stop a --stop ''", "--stop '': the text is empty", 2},
                 {"chat images", "images draws images", 1},
                 {"sample images --out a.png --stop a", "--stop is for text", 2},
                 {"sample images --out a.png --repeat-penalty 2", "--repeat-penalty is for", 2}};
    Error error;
    CHECK_EQUAL(
        test_shell("mkdir images && cp run/latest/config.json run/latest/model.* images").status,
        0);
    CHECK(palette_save(&(Palette){.side = 2, .count = 2}, "images", &error));
    for (int i = 0; i < LENGTH(cases); i++) {
        Outcome outcome = test_shell("\"$TRAIN\" %s", cases[i].arguments);
        CHECK_CONTAINS(outcome.err, cases[i].message);
        CHECK_EQUAL(outcome.status, cases[i].status);
        CHECK(!strstr(outcome.err, "device  "));
    }
}

TEST(talk_sample_takes_the_penalty_and_stops_only_in_what_it_writes) {
    make_model();
    const char *sample = "sample run --temperature 0 --tokens 4 --prompt xx" ON_CPU;
    CHECK(strcmp(test_train("%s --repeat-penalty 0.001", sample).out, "xxxxxx\n") == 0);
    CHECK(strcmp(test_train("%s --repeat-penalty 0.001 --stop xxx", sample).out, "xx\n") == 0);
    CHECK(strlen(test_train("%s --repeat-penalty 0.001 --stop xxxxx", sample).out) == 7);
    CHECK(!strchr(test_train("%s --repeat-penalty 1000", sample).out + 2, 'x'));
}

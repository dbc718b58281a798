// Runs the README's `sh` blocks as they stand, in order and in one folder, with fewer steps.
#include "cli/flags/flags.h"
#include "test/support/manual.h"
#include "test/support/program.h"

enum { STEPS_DIVISOR = 1000 }; // rounded up, so that 2,000 steps become 2, and 200 become 1

// The lines that cannot run here, by how they start, and what runs in their place. The first match
// counts. Any other line must start with ./train.
static const struct {
    const char *start, *stand_in;
} not_run[] = {
    {"make setup run", "./train"},
    {"make setup", NULL}, // .ci/run starts with it
    {"llama-cli ", NULL}, // make test-smollm2 runs this recipe's file in llama.cpp
    {"make MPI=1", NULL}, // make test-ranks covers these two
    {"mpirun ", NULL},
};

// The steps that a command asks for, or 0 if it takes none or goes on to a saved number.
static int64_t steps_of(const char *command) {
    Strings words = manual_split(command, " =");
    const char *verb = words.count > 1 ? words.items[1] : "-";
    if (verb[0] != '-' && strcmp(verb, "compare") != 0) return 0;
    const char *steps = strstr(command, " --resume") ? "0" : flag_find("steps")->initial;
    for (int i = 1; i < words.count; i++)
        if (strcmp(words.items[i - 1], "--steps") == 0) steps = words.items[i];
    return (int64_t)strtod(steps, NULL);
}

// The last of a repeated flag wins, so the program still parses all that the README says. Only
// `train chat` reads the question.
static void run_shortened(const char *command) {
    long long steps = (steps_of(command) + STEPS_DIVISOR - 1) / STEPS_DIVISOR;
    if (strstr(command, " --epochs")) steps = 0;
    Outcome outcome = steps > 0 ? test_shell("%s --steps %lld", command, steps)
                                : test_shell("echo 'What is Tarnwick?' | %s", command);
    CHECK_THAT(outcome.status == 0, "exit status %d\n%s", outcome.status, outcome.err);
}

// NULL if nothing is to run.
static const char *command_for(const char *line) {
    for (int i = 0; i < LENGTH(not_run); i++)
        if (starts_with(line, not_run[i].start)) return not_run[i].stand_in;
    CHECK_THAT(starts_with(line, "./train"), "this line is neither run nor listed in not_run");
    return line;
}

// The real SmolLM2s need the network, so a cache of our own has a small Llama under their names.
static void cache_small_model(const char *name, const char *data) {
    test_train("--model llama-tiny --data %s --tokenizer \"$ROOT/test/fixtures/format-1/bpe\" "
               "--layers 1 --width 16 --mlp-width 32 --context 1024 --batch 1 --steps 1 --out %s",
               data, name);
    CHECK_EQUAL(
        test_shell("entry=hub/models--HuggingFaceTB--%s commit=%040d && "
                   "mkdir -p $entry/refs $entry/snapshots && printf $commit >$entry/refs/main "
                   "&& \"$TRAIN\" export %s --out $entry/snapshots/$commit",
                   name, 1, name)
            .status,
        0);
}

TEST(docs_readme_commands_run) {
    program_write_text("my.txt", 20000, 1);
    program_write_text("other.txt", 5000, 2);
    CHECK_EQUAL(test_shell("ln -s \"$TRAIN\" train && ln -s \"$ROOT/doc\" doc").status, 0);
    cache_small_model("SmolLM2-135M", "my.txt");
    cache_small_model("SmolLM2-135M-Instruct", "doc/facts.jsonl --chat-template plain");
    setenv("HF_HUB_CACHE", "hub", 1);
    setenv("HF_HUB_OFFLINE", "1", 1);

    Page readme = manual_read().pages[0];
    int run_as_written = 0;
    for (const Code *code = readme.code; code < readme.code + readme.code_count; code++) {
        if (!code->in_block) continue;
        test_note("%s:%d: %s", code->page, code->line, code->text);
        const char *command = command_for(code->text);
        if (command) run_shortened(command);
        run_as_written += command == code->text;
    }
    CHECK(run_as_written > 0);
}

// What the tests of whole runs share.
#pragma once

#include "core/io/file.h"
#include "test/support/program.h"

#define TINY_MODEL "--layers 1 --heads 2 --width 16 --context 16 --batch 4 --sample-every 0 "
#define CPU "--device cpu --threads 1 "
#define ON_TEXT TINY_MODEL CPU "--data text.txt --eval-batches 2 "

// Starts a run in the background, and goes on once it has logged `lines` lines. $run is its
// process.
#define START(flags, lines)                                                                        \
    "\"$TRAIN\" " flags " --out run & run=$!\n"                                                    \
    "until test \"$(cat run/metrics.jsonl 2>/dev/null | wc -l)\" -ge " #lines "; do\n"             \
    "kill -0 $run || exit 99; sleep 0.01; done\n"

static inline void write_text(void) {
    program_write_text("text.txt", 20000, 1);
}

static inline void shell(const char *command) {
    Outcome outcome = test_shell("set -e; %s", command);
    CHECK_THAT(outcome.status == 0, "%s: %s", command, outcome.err);
}

static inline double number_in(const char *path, const char *key) {
    return program_json_number(test_read_file(NULL, path), NULL, key);
}

static inline void check_output(const char *command, const char *wanted) {
    const char *found = test_shell("%s", command).out;
    CHECK_THAT(strcmp(found, wanted) == 0, "%s gives %s", command, found);
}

// Runs the command that a message suggests, from the program's name to the next semicolon or line.
static inline Outcome follow_advice(const char *said, const char *extra) {
    const char *command = strstr(said, " --resume ");
    CHECK_THAT(command, "no advice in %s", said);
    return test_shell("\"$TRAIN\"%.*s " CPU "%s", (int)strcspn(command, ";\n"), command, extra);
}

// What the fuzzing targets share. libFuzzer calls a target with one input after another. A target
// gives it to a parser, and demands a refusal with a reason or a result that keeps its promises.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/source.h"

typedef struct {
    const char *start;
    int64_t bytes;
} Bytes;

// Each target defines this. It runs in a folder of its own.
void fuzz_one(Bytes input);

#define DEMAND(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *condition);

// For the calls whose result goes to fuzz_accepted.
extern Error fuzz_error;

// Returns `ok`. A refusal must have left a reason in fuzz_error.
bool fuzz_accepted(bool ok);

// Takes what comes before the next NUL off the input, so that one input can be several files.
Bytes fuzz_take_part(Bytes *input);

void fuzz_write_file(const char *path, Bytes contents);

// Reads every tensor whole and in two pieces, which must agree. Returns the bytes of them all.
int64_t fuzz_read_tensors(const TensorSource *source);

// What the files that execute kernels need from each other.
#pragma once

#include "test/emulator/instructions.h"
#include "test/emulator/launch.h"

constexpr int LANES = 32, MOST_THREADS = 1024;

// ---- schedule.cpp

// An instruction that a warp executes as one. When every lane has come to it, `complete` is called
// once, with each lane's operands.
struct Instruction {
    const char *name;
    void (*complete)(void *const *operands);
};

void schedule_meet_warp(const Instruction &instruction, void *operands, Site site);

// The running thread's number in its block.
int schedule_thread();

// ---- shared_memory.cpp

void shared_begin_block(size_t bytes, int threads);
void shared_end_block();

// Faults unless these 16 bytes are aligned, and lie in the block's shared memory.
void shared_check_access(const char *instruction, const void *address);

// Faults if a forbidden address is one just outside the block's shared memory.
void shared_explain_crash(const void *address);

// ---- diagnosis.cpp

// Between these two, a fault or a crash is blamed on the running thread of this launch.
void diagnosis_begin_launch(const Launch &launch);
void diagnosis_end_launch();

void diagnosis_count_ldmatrix(int bank_conflicts);

// The back ends that --device, --isa and --threads choose.
#pragma once

#include "cli/flags/settings.h"

typedef struct {
    const Backend *device;     // runs the passes
    const Backend *host;       // the CPU, which may be the device too
    Error passed_over;         // why --device auto did not take each earlier GPU, or found none
    bool has_bf16, wants_bf16; // the CPU's instructions, and --matmul bf16
} Machine;

Machine machine_open(const MachineSettings *settings);
void machine_close(Machine *machine);

// Under --device auto, in a single process: leaves its GPU for the next that can be used, as this
// one has too little memory free. Returns false if there is none; the machine can then only be
// closed.
bool machine_take_next_gpu(Machine *machine, const MachineSettings *settings);

// Says what the device is, and why.
void machine_announce(const Machine *machine);

// Prints a notice if another precision would be faster on this device.
void machine_advise(const Machine *machine, Format precision);

// The same for --matmul bf16, which is worth a line only to a run that trains.
void machine_advise_bf16(const Machine *machine);

int machine_default_threads(void);
int machine_threads(const MachineSettings *settings);

// Starts the threads now, as machine_open would.
void machine_start_threads(const MachineSettings *settings);

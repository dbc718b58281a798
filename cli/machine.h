// The back ends that --device, --isa and --threads choose.
#pragma once

#include "cli/settings.h"

typedef struct {
    const Backend *device; // runs the passes
    const Backend *host;   // the CPU, which may be the device too
    Error why_no_gpu;      // empty unless --device auto fell back on the CPU
} Machine;

Machine machine_open(const Settings *settings);
void machine_close(Machine *machine);

// Says what the device is, and how `precision` suits it.
void machine_announce(const Machine *machine, Format precision);

int machine_default_threads(void);
int machine_threads(const Settings *settings);

// Starts them now, as machine_open would, or ends the program with the cause.
void machine_start_threads(const Settings *settings);

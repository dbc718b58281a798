// The back ends that --device, --isa and --threads choose.
#pragma once

#include "cli/settings.h"

typedef struct {
    const Backend *device; // runs the passes
    const Backend *host;   // the CPU, which may be the device too
} Machine;

Machine machine_open(const Settings *settings);
void machine_close(Machine *machine);

int machine_threads(const Settings *settings);

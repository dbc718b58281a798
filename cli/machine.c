#include "cli/machine.h"

int machine_threads(const Settings *settings) {
    return settings->threads ? (int)settings->threads : cpu_available_threads();
}

static Isa chosen_isa(const Settings *settings) {
    if (settings->isa == ISA_AUTO) return cpu_best_isa();
    Isa isa = (Isa)settings->isa;
    if (!cpu_has_isa(isa))
        fail("--isa %s: this processor does not have it; its best is %s", isa_names[isa],
             isa_names[cpu_best_isa()]);
    return isa;
}

Machine machine_open(const Settings *settings) {
    if (!settings->device.automatic && settings->device.kind == DEVICE_CUDA)
        fail("--device cuda: this build has no CUDA back end; use --device cpu");
    const Backend *cpu = cpu_open(chosen_isa(settings), machine_threads(settings));
    return (Machine){.device = cpu, .host = cpu};
}

void machine_close(Machine *machine) {
    if (machine->device != machine->host) machine->device->close();
    machine->host->close();
}

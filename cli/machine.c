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
    DeviceChoice choice = settings->device;
    Machine machine = {.host = cpu_open(chosen_isa(settings), machine_threads(settings))};
    if (choice.automatic || choice.kind == DEVICE_CUDA) {
        CudaOptions options = {.index = choice.automatic ? 0 : choice.index,
                               .matmul = settings->matmul};
        machine.device = cuda_open(options, &machine.why_no_gpu);
        if (machine.device) return machine;
        if (!choice.automatic) fail("--device cuda: %s", machine.why_no_gpu.message);
    }
    if (settings->matmul == CUDA_MATMUL_CUBLAS && choice.automatic)
        fail("--matmul cublas: %s", machine.why_no_gpu.message);
    if (settings->matmul == CUDA_MATMUL_CUBLAS)
        fail_usage("--matmul cublas runs on a GPU; leave it out, or use --device cuda");
    machine.device = machine.host;
    return machine;
}

void machine_announce(const Machine *machine, Format precision) {
    bool is_gpu = machine->device != machine->host;
    if (!is_gpu && machine->why_no_gpu.message[0])
        notice("device     %s; no GPU, as %s", machine->device->name, machine->why_no_gpu.message);
    else
        notice("device     %s", machine->device->name);
    if (is_gpu && precision == FORMAT_FP32)
        notice("fp32 leaves the tensor cores idle; --precision bf16 would use them, at the same "
               "bytes a parameter");
}

void machine_close(Machine *machine) {
    if (machine->device != machine->host) machine->device->close();
    machine->host->close();
}

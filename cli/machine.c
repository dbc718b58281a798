#include "cli/machine.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#include "cli/footprint.h"
#include "cli/limits.h"

// More threads than a cgroup's quota has time for would only wait for each other.
int machine_default_threads(void) {
    return (int)smaller(cpu_available_threads(), limits_on_cores(LIMITS_SYSTEM_ROOT));
}

int machine_threads(const Settings *settings) {
    return settings->threads ? (int)settings->threads : machine_default_threads();
}

// OpenMP would end the program at the first thread that it cannot start, and not say what to do.
void machine_start_threads(const Settings *settings) {
#ifdef _OPENMP
    static int team = 1; // it lasts as long as the process
    int wanted = (int)smaller(machine_threads(settings), omp_get_thread_limit());
    if (wanted <= team) return;
    int possible = team + limits_try_threads(wanted - team);
    if (possible < wanted)
        fail("cannot start %d threads, only %d: ulimit -u and a cgroup's pids.max bound their "
             "number, and ulimit -v and -d their stacks of %s each; lower --threads",
             wanted, possible, size_text(limits_stack_bytes()).text);
#pragma omp parallel num_threads(wanted)
#pragma omp master
    team = omp_get_num_threads();
#else
    (void)settings;
#endif
}

static Isa chosen_isa(const Settings *settings) {
    if (settings->isa == ISA_AUTO) return cpu_best_isa();
    Isa isa = (Isa)settings->isa;
    if (!cpu_has_isa(isa))
        fail("--isa %s: this processor does not have it; its best is %s", isa_names[isa],
             isa_names[cpu_best_isa()]);
    return isa;
}

// The workspace is allocated before there is a plan to check. Aligning it takes a huge page more.
static void check_workspace(int threads) {
    Limit limit = limits_on_memory(LIMITS_SYSTEM_ROOT).mappings;
    int64_t bytes = device_traits(DEVICE_CPU, threads).workspace_bytes + 2 * MIB;
    if (bytes > limit.bytes)
        fail("out of memory: %s leaves %s, and the kernels' workspace alone needs %s; raise the "
             "limit%s",
             limit.name, size_text(limit.bytes).text, size_text(bytes).text,
             threads > 1 ? ", or lower --threads" : "");
}

Machine machine_open(const Settings *settings) {
    machine_start_threads(settings);
    check_workspace(machine_threads(settings));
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

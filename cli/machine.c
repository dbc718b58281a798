#include "cli/machine.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#include "cli/footprint.h"
#include "cli/job.h"
#include "cli/limits.h"

// More threads than a cgroup's quota has time for would only wait for each other.
int machine_default_threads(void) {
    int64_t cores = cpu_available_threads() / job_ranks_on_cores();
    int64_t quota = limits_on_cores(LIMITS_SYSTEM_ROOT) / job_ranks_on_machine();
    return (int)larger(smaller(cores, quota), 1);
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

// A machine's ranks take a card each, from the one that --device names on. A launcher may instead
// show each rank only its own.
static int choose_card(DeviceChoice choice, int cards) {
    int first = choice.automatic ? 0 : choice.index;
    if (job_ranks_on_machine() == 1 || cards <= 1) return first;
    if (first + job_ranks_on_machine() > cards)
        fail("%d ranks on this machine need GPUs %d to %d, and it has %d; start fewer, or use "
             "--device cpu",
             job_ranks_on_machine(), first, first + job_ranks_on_machine() - 1, cards);
    return first + ranks().local_number;
}

static void check_same_device(bool is_gpu) {
    job_check_same("the device", is_gpu ? "a GPU" : "the CPU",
                   "give all ranks --device cpu, or start them only where there are GPUs");
}

// NULL for the CPU. The ranks agree beforehand too, as in opening they may wait for each other.
static const Backend *open_gpu(const Settings *settings, Error *why_not) {
    DeviceChoice choice = settings->device;
    bool is_wanted = choice.automatic || choice.kind == DEVICE_CUDA;
    int cards = is_wanted && settings->optimizer.ranks > 1 ? cuda_device_count(why_not) : 0;
    check_same_device(cards > 0);
    CudaOptions options = {.index = choose_card(choice, cards), .matmul = settings->matmul};
    const Backend *gpu = is_wanted ? cuda_open(options, why_not) : NULL;
    if (is_wanted && !gpu && !choice.automatic) fail("--device cuda: %s", why_not->message);
    check_same_device(gpu != NULL);
    return gpu;
}

Machine machine_open(const Settings *settings) {
    machine_start_threads(settings);
    check_workspace(machine_threads(settings));
    DeviceChoice choice = settings->device;
    Machine machine = {.host = cpu_open(chosen_isa(settings), machine_threads(settings))};
    machine.device = open_gpu(settings, &machine.why_no_gpu);
    if (machine.device) return machine;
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

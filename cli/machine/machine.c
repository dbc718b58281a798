#include "cli/machine/machine.h"

#include "cli/machine/footprint.h"
#include "cli/machine/job.h"
#include "cli/machine/limits.h"
#include "core/team.h"

// More threads than a cgroup's quota has time for would only wait for each other.
int machine_default_threads(void) {
    int64_t cores = team_available_cores() / job_ranks_on_cores();
    int64_t quota = limits_on_cores(LIMITS_SYSTEM_ROOT) / job_ranks_on_machine();
    return (int)larger(smaller(cores, quota), 1);
}

int machine_threads(const MachineSettings *settings) {
    return settings->threads ? (int)settings->threads : machine_default_threads();
}

// Starting the threads early lets the memory check count their stacks as taken.
void machine_start_threads(const MachineSettings *settings) {
    int wanted = machine_threads(settings);
    if (wanted == team_size()) return;
    Limit limit = limits_on_memory(LIMITS_SYSTEM_ROOT).mappings;
    int64_t stacks = (wanted - team_size()) * limits_stack_bytes();
    if (stacks > larger(limit.bytes, 0))
        fail("cannot start %d threads: %s leaves %s, and their stacks need %s; lower --threads",
             wanted, limit.name, size_text(limit.bytes).text, size_text(stacks).text);
    team_resize(wanted);
}

static Isa chosen_isa(const MachineSettings *settings) {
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

static CudaOptions options_for(const MachineSettings *settings, int card) {
    return (CudaOptions){card, machine_cuda_matmul(settings), settings->plain_kernels};
}

// A reason that holds for every card, such as a missing library, is given once.
static void add_reason(Error *reasons, const Error *reason) {
    if (strstr(reasons->message, reason->message)) return;
    error_set(reasons, "%s%s%s", reasons->message, reasons->message[0] ? "; " : "",
              reason->message);
}

// The first GPU that can be used, from card `first` on, or NULL.
static const Backend *open_any_gpu(const MachineSettings *settings, int first, Error *passed_over) {
    int cards = cuda_device_count(passed_over);
    for (int card = first; card < cards; card++) {
        Error reason;
        const Backend *gpu = cuda_open(options_for(settings, card), &reason);
        if (gpu) return gpu;
        add_reason(passed_over, &reason);
    }
    return NULL;
}

static bool may_choose_gpu(const MachineSettings *settings) {
    return settings->device.automatic && ranks().count == 1;
}

// NULL for the CPU. The ranks compare devices before opening too, since cuda_open may wait for them
// all.
static const Backend *open_gpu(const MachineSettings *settings, Error *why_not) {
    if (may_choose_gpu(settings)) return open_any_gpu(settings, 0, why_not);
    DeviceChoice choice = settings->device;
    bool is_wanted = choice.automatic || choice.kind == DEVICE_CUDA;
    int cards = is_wanted && ranks().count > 1 ? cuda_device_count(why_not) : 0;
    check_same_device(cards > 0);
    CudaOptions options = options_for(settings, choose_card(choice, cards));
    const Backend *gpu = is_wanted ? cuda_open(options, why_not) : NULL;
    if (is_wanted && !gpu && !choice.automatic) fail("--device cuda: %s", why_not->message);
    check_same_device(gpu != NULL);
    return gpu;
}

Machine machine_open(const MachineSettings *settings) {
    machine_start_threads(settings);
    check_workspace(machine_threads(settings));
    DeviceChoice choice = settings->device;
    Isa isa = chosen_isa(settings);
    Machine machine = {.host = cpu_open(isa, machine_threads(settings)),
                       .has_bf16 = cpu_has_bf16_products(isa),
                       .wants_bf16 = settings->matmul == MATMUL_BF16};
    machine.device = open_gpu(settings, &machine.passed_over);
    if (machine.device) return machine;
    if (settings->matmul == MATMUL_CUBLAS && choice.automatic)
        fail("--matmul cublas: %s", machine.passed_over.message);
    if (settings->matmul == MATMUL_CUBLAS)
        fail_usage("--matmul cublas runs on a GPU; leave it out, or use --device cuda");
    if (machine.wants_bf16) cpu_multiply_in_bf16();
    machine.device = machine.host;
    return machine;
}

bool machine_take_next_gpu(Machine *machine, const MachineSettings *settings) {
    if (machine->device == machine->host || !may_choose_gpu(settings)) return false;
    int card = cuda_card().options.index;
    Error reason;
    error_set(&reason, "GPU %d has only %s free", card, size_text(cuda_free_bytes()).text);
    add_reason(&machine->passed_over, &reason);
    machine->device->close();
    cuda_leave();
    const Backend *next = open_any_gpu(settings, card + 1, &machine->passed_over);
    machine->device = next ? next : machine->host;
    return next != NULL;
}

// Someone who has a GPU does not expect the CPU, so that is said even under --quiet.
void machine_announce(const Machine *machine) {
    const char *name = machine->device->name;
    const char *reasons = machine->passed_over.message;
    Error none;
    if (!reasons[0]) {
        notice("device     %s", name);
    } else if (machine->device != machine->host) {
        notice("device     GPU %d, %s, as %s", cuda_card().options.index, name, reasons);
    } else if (cuda_device_count(&none) == 0) {
        notice("device     %s; no GPU, as %s", name, reasons);
    } else {
        warning("no GPU can be used, so this runs on the CPU: %s", reasons);
        notice("device     %s", name);
    }
    if (machine->wants_bf16 && machine->device != machine->host)
        warning("--matmul bf16 is for the CPU; on a GPU, --precision chooses the products' format");
    else if (machine->wants_bf16 && !machine->has_bf16)
        warning("without AVX512-BF16, --matmul bf16 is emulated, and slower than --matmul own");
}

void machine_advise_bf16(const Machine *machine) {
    if (machine->device == machine->host && machine->has_bf16 && !machine->wants_bf16)
        notice("this processor multiplies in bf16: --matmul bf16 may be much faster, but rounds "
               "activations");
}

// Before sm_80 a card's tensor cores take only fp16, and only cuBLAS reaches them.
void machine_advise(const Machine *machine, Format precision) {
    if (machine->device == machine->host) return;
    CudaCard card = cuda_card();
    bool has_cublas = card.options.matmul == CUDA_MATMUL_CUBLAS;
    if (card.capability >= 80 && precision == FORMAT_FP32 && (has_cublas || !card.options.plain))
        notice("fp32 leaves the tensor cores idle; --precision bf16 would use them, at the same "
               "bytes a parameter");
    if (card.capability / 10 == 7 && !(has_cublas && precision == FORMAT_FP16))
        notice("this card is likely to be fastest with --precision fp16 --matmul cublas");
}

void machine_close(Machine *machine) {
    if (machine->device != machine->host) machine->device->close();
    machine->host->close();
}

// What the emulator says about kernels: faults, crashes and bank conflicts.
//
// EMULATOR_REPORT=1        prints each kernel's launches, ldmatrix and bank conflicts at exit
// EMULATOR_STRICT_BANKS=1  makes a bank conflict in ldmatrix a fault
#include <unistd.h>

#include <cinttypes>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "test/emulator/executor.h"

namespace {

struct Counts {
    int64_t launches, ldmatrix, bank_conflicts;
};

} // namespace

constexpr int CRASHES[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

static const char *kernel_name; // null between launches
static std::map<std::string, Counts> counts_by_kernel;
static Counts *counts;
static bool strict_banks;
static struct sigaction host_actions[std::size(CRASHES)];
static stack_t host_signal_stack;

void emulator_fault(const char *format, ...) {
    fflush(stdout);
    fputs("emulator: ", stderr);
    if (kernel_name) {
        uint3 block = emulator_place.block, thread = emulator_place.thread;
        fprintf(stderr, "%s, block (%u, %u, %u), thread (%u, %u, %u): ", kernel_name, block.x,
                block.y, block.z, thread.x, thread.y, thread.z);
    }
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\n", stderr);
    _exit(EXIT_FAILURE);
}

// emulator.mk compiles kernels so that a misaligned access, which the host would allow, traps.
static void explain_crash(int signal, siginfo_t *details, void * /*context*/) {
    if (signal == SIGILL || signal == SIGTRAP) emulator_fault("a misaligned access");
    if (signal == SIGFPE) emulator_fault("an integer division by zero");
    shared_explain_crash(details->si_addr);
    emulator_fault("an access to %p, outside the memory that a kernel may use", details->si_addr);
}

// The handler has a stack of its own, since the crash may be a thread's stack overflowing.
static void catch_crashes() {
    static char memory[64 << 10];
    stack_t stack = {};
    stack.ss_sp = memory;
    stack.ss_size = sizeof memory;
    sigaltstack(&stack, &host_signal_stack);

    struct sigaction action = {};
    action.sa_sigaction = explain_crash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (size_t i = 0; i < std::size(CRASHES); i++)
        sigaction(CRASHES[i], &action, &host_actions[i]);
}

static bool is_switched_on(const char *variable) {
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

static void print_report() {
    fprintf(stderr, "%-40s %10s %12s %15s\n", "kernel", "launches", "ldmatrix", "bank conflicts");
    for (const auto &[name, of_kernel] : counts_by_kernel)
        fprintf(stderr, "%-40s %10" PRId64 " %12" PRId64 " %15" PRId64 "\n", name.c_str(),
                of_kernel.launches, of_kernel.ldmatrix, of_kernel.bank_conflicts);
}

void diagnosis_begin_launch(const Launch &launch) {
    if (counts_by_kernel.empty() && is_switched_on("EMULATOR_REPORT")) atexit(print_report);
    strict_banks = is_switched_on("EMULATOR_STRICT_BANKS");
    kernel_name = launch.name;
    counts = &counts_by_kernel[launch.name];
    counts->launches++;
    catch_crashes();
}

void diagnosis_end_launch() {
    for (size_t i = 0; i < std::size(CRASHES); i++)
        sigaction(CRASHES[i], &host_actions[i], nullptr);
    sigaltstack(&host_signal_stack, nullptr);
    kernel_name = nullptr;
}

void diagnosis_count_ldmatrix(int bank_conflicts) {
    counts->ldmatrix++;
    counts->bank_conflicts += bank_conflicts;
    if (strict_banks && bank_conflicts > 0)
        emulator_fault("ldmatrix has bank conflicts: it takes %d passes, not 4",
                       4 + bank_conflicts);
}

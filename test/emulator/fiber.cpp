// Switching stacks: by hand on x86-64, and elsewhere (or with -DEMULATOR_UCONTEXT) by ucontext,
// which pays a system call each time. AddressSanitizer is told of every switch.
#include "test/emulator/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "test/emulator/launch.h"
#include "test/emulator/sanitizer.h"

#if defined(__x86_64__) && !defined(EMULATOR_UCONTEXT)
using Context = void *; // the stack pointer: the registers lie on the stack
#else
using Context = ucontext_t;
#endif

struct Fiber {
    Context context;
    const void *stack;
    size_t stack_bytes;
    void (*body)();
};

constexpr size_t STACK_BYTES = 256 << 10, STACK_GUARD_BYTES = 64 << 10;

static Fiber host;
static Fiber *leaving, *entering;

static void finish_switch([[maybe_unused]] void *fake_stack) {
#if EMULATOR_HAS_ASAN
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
#endif
}

static void start_fiber() {
    finish_switch(nullptr);
    entering->body();
}

#if defined(__x86_64__) && !defined(EMULATOR_UCONTEXT)

// To the compiler this is a call, so only the six registers that a callee keeps need saving.
extern "C" void emulator_swap_context(Context *from, Context *to);
asm(R"(
    .pushsection .text
    .p2align 4
    .globl emulator_swap_context
    .type emulator_swap_context, @function
emulator_swap_context:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

// From the top down: a null return address, where `ret` will go, and six registers of zeros.
static void make_context(Context *context, char *stack, size_t bytes) {
    void **top = reinterpret_cast<void **>(stack + bytes);
    top[-2] = reinterpret_cast<void *>(start_fiber);
    *context = top - 8;
}

#else

static void emulator_swap_context(Context *from, Context *to) {
    swapcontext(from, to);
}

static void make_context(Context *context, char *stack, size_t bytes) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = bytes;
    makecontext(context, start_fiber, 0);
}

#endif

Fiber *fiber_create(void (*body)()) {
    void *mapping = mmap(nullptr, STACK_GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, STACK_GUARD_BYTES, PROT_NONE) != 0)
        emulator_fault("the host has no memory for a thread's stack");

    // The stacks end at different offsets in a page, or a warp's frames would share cache sets.
    static size_t created;
    size_t bytes = STACK_BYTES - created++ % 32 * 128;
    char *stack = static_cast<char *>(mapping) + STACK_GUARD_BYTES;
    auto *fiber = new Fiber{{}, stack, bytes, body};
    make_context(&fiber->context, stack, bytes);
    return fiber;
}

Fiber *fiber_of_host() {
    return &host;
}

void fiber_switch(Fiber *from, Fiber *to) {
    leaving = from;
    entering = to;
    void *fake_stack = nullptr;
#if EMULATOR_HAS_ASAN
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
    emulator_swap_context(&from->context, &to->context);
    finish_switch(fake_stack);
}

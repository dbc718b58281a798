// Fills the CPU's table: memory and streams, the plain kernels, and over them the tuned ones.
#include "cpu/cpu.h"

#include <stdio.h>

#include "core/error.h"
#include "core/team.h"
#include "cpu/fast/matmul/tasks.h"
#include "cpu/memory.h"
#include "cpu/plain/plain.h"
#include "cpu/streams.h"
#include "cpu/targets.h"
#include "cpu/workspace.h"

const char *const isa_names[ISA_COUNT] = {"portable", "avx2", "avx512", "neon"};

bool cpu_has_isa(Isa isa) {
    switch (isa) {
    case ISA_PORTABLE: return true;
#if defined(__x86_64__)
    // Every processor with AVX2 and FMA also has F16C.
    case ISA_AVX2: return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case ISA_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    case ISA_NEON: return true;
#endif
    default: return false;
    }
}

Isa cpu_best_isa(void) {
    Isa best = ISA_PORTABLE;
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa)) best = isa;
    return best;
}

bool cpu_has_bf16_products(Isa isa) {
#ifdef WITH_AVX512BF16
    return isa == ISA_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
    (void)isa;
    return false;
#endif
}

static void install_kernels(Backend *table, Isa isa) {
    cpu_install_plain(table);
    table->adamw = &cpu_adamw_portable;
    switch (isa) {
#if defined(__x86_64__)
    case ISA_AVX2:
        cpu_install_avx2(table);
        table->adamw = &cpu_adamw_avx2;
        break;
    case ISA_AVX512:
        cpu_install_avx512(table);
        table->adamw = &cpu_adamw_avx512;
        break;
#elif defined(__aarch64__)
    case ISA_NEON: cpu_install_neon(table); break;
#endif
    default: break;
    }
#ifdef WITH_AVX512BF16
    if (cpu_has_bf16_products(isa)) cpu_install_avx512bf16(table);
#endif
}

static void cpu_close(void) {
    cpu_streams_close();
    cpu_workspace_close();
}

static Backend table, plain_twin;

const Backend *cpu_open(Isa isa, int threads) {
    team_resize(threads);
    cpu_workspace_open();
    table = (Backend){.traits = device_traits(DEVICE_CPU, threads),
                      .close = cpu_close,
                      .allocate = cpu_allocate,
                      .release = cpu_release,
                      .zero = cpu_zero};
    snprintf(table.name, sizeof table.name, "CPU (%s, %d thread%s)", isa_names[isa], threads,
             plural(threads));
    cpu_install_streams(&table);
    plain_twin = table;
    install_kernels(&table, isa);
    install_kernels(&plain_twin, ISA_PORTABLE);
    return &table;
}

static void (*own_matmul)(const Matmul *op);

// Rounding would gain nothing on a few rows, as in sampling.
static void multiply_in_bf16(void (*matmul)(const Matmul *op), Matmul op) {
    op.in_bf16 = !matmul_has_few_rows(&op);
    matmul(&op);
}

static void own_matmul_in_bf16(const Matmul *op) {
    multiply_in_bf16(own_matmul, *op);
}

static void plain_matmul_in_bf16(const Matmul *op) {
    multiply_in_bf16(cpu_plain_matmul, *op);
}

void cpu_multiply_in_bf16(void) {
    own_matmul = table.matmul;
    table.matmul = own_matmul_in_bf16;
    plain_twin.matmul = plain_matmul_in_bf16;
}

const Backend *cpu_plain_twin(void) {
    return &plain_twin;
}

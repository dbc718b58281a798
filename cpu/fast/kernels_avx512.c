// The tuned kernels, compiled for AVX-512.
#include "cpu/fast/vector_avx512.h"

#include "cpu/fast/fast.h"
#include "cpu/fast/matmul/pairs_emulated.h"
#include "cpu/targets.h"

void cpu_install_avx512(Backend *table) {
    fast_install(table);
}

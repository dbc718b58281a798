// The tuned kernels, compiled for AVX2.
#include "cpu/fast/vector_avx2.h"

#include "cpu/fast/fast.h"
#include "cpu/fast/matmul/pairs_emulated.h"
#include "cpu/targets.h"

void cpu_install_avx2(Backend *table) {
    fast_install(table);
}

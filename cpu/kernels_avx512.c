// The tuned kernels, compiled for AVX-512.
#include "cpu/vector_avx512.h"

#include "cpu/fast.h"
#include "cpu/targets.h"

void cpu_install_avx512(Backend *table) {
    fast_install(table);
}

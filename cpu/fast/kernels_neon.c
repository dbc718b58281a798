// The tuned kernels, compiled for NEON.
#include "cpu/fast/vector_neon.h"

#include "cpu/fast/fast.h"
#include "cpu/fast/matmul/pairs_emulated.h"
#include "cpu/targets.h"

void cpu_install_neon(Backend *table) {
    fast_install(table);
}

// The tuned matmul, compiled for AVX-512 with its bf16 instructions.
#include "cpu/fast/matmul/pairs_avx512bf16.h"

#include "cpu/fast/matmul/matmul.h"
#include "cpu/targets.h"

void cpu_install_avx512bf16(Backend *table) {
    table->matmul = fast_matmul;
}

#include "cpu/targets.h"

void cpu_install_avx512(Backend *table) {
    (void)table;
}

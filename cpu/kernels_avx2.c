#include "cpu/targets.h"

void cpu_install_avx2(Backend *table) {
    (void)table;
}

#include "cpu/targets.h"

void cpu_install_neon(Backend *table) {
    (void)table;
}

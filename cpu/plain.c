#include "cpu/targets.h"

void cpu_install_plain(Backend *table) {
    (void)table;
}

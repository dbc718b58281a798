#include "cpu/targets.h"

const AdamWKernels cpu_adamw_avx2 = {0};

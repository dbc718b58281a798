#include "cpu/targets.h"

const AdamWKernels cpu_adamw_portable = {0};

// Kahan summation for the update (Zamirai et al., "Revisiting BFloat16 Training", 2020). A second
// bf16, the residual k, keeps what rounding dropped from the weight, and gives it back at the next
// step. Together the two hold about 16 significant bits:
//
//   x = adamw(w + k)
//   w = nearest(x)
//   k = stochastic(x - w)
//
// This is --master kahan. The update kernels call these two functions through optim/math/master.h,
// and load and store the results in cpu/adamw/block.h and cuda/adamw/quad.cuh.
#pragma once

#include "optim/bf16.h"

SHARED float kahan_decode(StoredMaster stored) {
    return stored.value + bf16_to_float((uint16_t)stored.residual);
}

// The residual too has only 8 significant bits: rounded to nearest, it would drop most of a weight
// decay of 1e-6 per step.
SHARED StoredMaster kahan_encode(float x, bool stochastic, uint32_t random) {
    StoredMaster stored;
    stored.value = bf16_to_float(bf16_from_float(x));
    stored.residual = bf16_round(x - stored.value, stochastic, random);
    return stored;
}

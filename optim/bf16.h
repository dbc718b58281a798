// A bf16 master, rounded stochastically (Zamirai et al., "Revisiting BFloat16 Training", 2020).
// There is no fp32 copy: the update goes to the bf16 weight itself. Rounded to nearest, an update
// below half a bf16 ulp would be lost every time. So the result x goes to one of its two bf16
// neighbours, at random, so that the rounding is unbiased:
//
//   x = adamw(w)
//   w = above with probability (x - below) / (above - below), and otherwise below
//
// This is --master bf16. The preset of that name stores both moments in the same way.
#pragma once

#include "optim/math/rounding.h"

// bf16 is the upper half of fp32, so the lower 16 bits of x are that probability, times 65,536.
// Adding 16 random bits carries into the upper half with exactly that probability.
SHARED uint16_t bf16_round(float x, bool stochastic, uint32_t random) {
    return stochastic ? bf16_round_with_carry(x, random) : bf16_from_float(x);
}

SHARED float bf16_master_decode(StoredMaster stored) {
    return stored.value;
}

SHARED StoredMaster bf16_master_encode(float x, bool stochastic, uint32_t random) {
    StoredMaster stored = {bf16_to_float(bf16_round(x, stochastic, random)), 0};
    return stored;
}

// Mixed precision (Micikevicius et al., "Mixed Precision Training", 2018). The passes read 16-bit
// weights, but an update is often smaller than one ulp of such a number, and would be rounded away.
// So the update goes to an fp32 copy, the master, of which the weight is only the nearest rounding:
//
//   master = adamw(master)
//   w      = nearest(master)
//
// This is --master fp32. The back ends write w as they store the master, and fp32 weights that the
// device updates are their own master. fp16 also needs optim/math/loss_scale.h.
#pragma once

#include "optim/math/rounding.h"

SHARED float mixed_decode(StoredMaster stored) {
    return stored.value;
}

SHARED StoredMaster mixed_encode(float w) {
    StoredMaster stored = {w, 0};
    return stored;
}

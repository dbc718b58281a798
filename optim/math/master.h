// A master as it is stored: one decode and one encode for each row of MASTERS in optim/settings.h.
// The back ends call master_decode and master_encode for every element, before and after the rule
// of optim/adamw.h.
//
// No switch here has a default, so the compiler names any master that one of them forgets.
#pragma once

#include "optim/bf16.h"
#include "optim/kahan.h"
#include "optim/math/encoding.h"
#include "optim/mixed.h"
#include "optim/split.h"

SHARED bool master_is_stochastic(Master master, Rounding rounding) {
    return master_format(master) != FORMAT_FP32 && rounding != ROUNDING_NEAREST;
}

// Whether its random bits come from a RandomLine.
SHARED bool master_draws_from_line(Master master) {
    return master == MASTER_SPLIT;
}

SHARED float master_decode(Master master, StoredMaster stored) {
    switch (master) {
    case MASTER_BF16: return bf16_master_decode(stored);
    case MASTER_KAHAN: return kahan_decode(stored);
    case MASTER_SPLIT: return split_decode(stored);
    case MASTER_FP32:
    case MASTER_COUNT: break;
    }
    return mixed_decode(stored);
}

SHARED StoredMaster master_encode(Master master, float w, bool stochastic, uint32_t random) {
    switch (master) {
    case MASTER_BF16: return bf16_master_encode(w, stochastic, random);
    case MASTER_KAHAN: return kahan_encode(w, stochastic, random);
    case MASTER_SPLIT: return split_encode(w, stochastic, random);
    case MASTER_FP32:
    case MASTER_COUNT: break;
    }
    return mixed_encode(w);
}

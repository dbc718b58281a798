// Rotary positions (Su et al., "RoFormer", 2021). Pair j of a head's D numbers is turned by
// position * frequency(j), so that a query's product with a key depends only on their distance:
//
//   frequency(j) = theta^(-2 j / D)
//
// A model is stretched to longer texts by slowing its pairs down. Linear scaling divides every
// frequency by `factor`. Llama 3's divides only those that made few turns over the original
// context, leaves those that made many, and blends the ones between.
#pragma once

#include <math.h>

#include "core/shared.h"

typedef enum { ROTARY_UNSCALED, ROTARY_LINEAR, ROTARY_LLAMA3 } RotaryScaling;

typedef struct {
    double theta;
    RotaryScaling scaling;
    double factor;
    double few_turns, many_turns; // low_freq_factor and high_freq_factor in config.json
    double original_context;
} RotaryFrequencies;

// In radians a position.
SHARED double rotary_frequency(RotaryFrequencies rotary, int64_t pair, int64_t head_size) {
    double frequency = pow(rotary.theta, -2.0 * (double)pair / (double)head_size);
    if (rotary.scaling == ROTARY_UNSCALED) return frequency;
    if (rotary.scaling == ROTARY_LINEAR) return frequency / rotary.factor;
    double turns = rotary.original_context * frequency / (2 * M_PI);
    double kept = (turns - rotary.few_turns) / (rotary.many_turns - rotary.few_turns);
    kept = fmin(fmax(kept, 0.0), 1.0);
    return frequency * (kept + (1 - kept) / rotary.factor);
}

// Brings a saved tensor into a plan's encodings. What is encoded alike on both sides keeps its
// bits. The rest is decoded to fp32 and rounded to nearest, a piece at a time:
//
//   to a factored v     R and C are v's row and column means, since averaging is linear
//   to a 4-bit v        a first pass finds the row and column maxima
//   a ratio             m is kept, so the ratio is made again if the encoding of v changes
//   from no m           m starts as zero
//   to --amsgrad        the running maximum starts as v
//   from a residual     it is added to the new master
//   to a residual       it is what rounding the saved weights dropped
#pragma once

#include "optim/state/saved_state.h"

// Sets the master, the residual and the weights from the source's tensor of the plan's name.
bool convert_weights(const TensorPlan *plan, const Backend *device, const TensorSource *source,
                     Error *error);

// Sets a trained tensor's state, after convert_weights.
bool convert_state(const TensorPlan *plan, const Backend *device, const SavedState *saved,
                   Error *error);

// Whether convert_state adds a saved residual to the tensor's weights.
bool convert_changes_weights(const TensorPlan *plan, const SavedState *saved);

// Prints one notice of all that convert_state changes in these tensors, if it changes anything.
void convert_announce(const TensorPlan *plans, const SavedState *saved, int count);

// Brings a tensor's saved moments into its plan's encodings, by the rules in optim/state/convert.h.
#pragma once

#include "optim/state/pieces.h"

// Sets m, v and v's running maximum, with their scales and margins.
bool recode_moments(Pieces *pieces);

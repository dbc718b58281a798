// A base model often has a template's special tokens in its vocabulary, and has never read them.
// Their rows then all got the same gradient, or none, and so they lie together, or at zero. The
// model cannot tell them apart, and is slow to learn the one that ends its turn.
#pragma once

#include "data/chat/format.h"
#include "model/model.h"

// Warns, naming them, if the template has such tokens. `weights` holds the model's tensors.
bool untrained_warn(const ChatFormat *format, const Model *model, const TensorSource *weights,
                    Error *error);

// The keys of config.json that say how a model sees positions: rotary frequencies and sliding
// windows. Each takes several keys, which transformers 4 and 5 write differently.
#pragma once

#include "core/io/json.h"
#include "model/shape.h"

// The member, or NULL if it is absent or null. Either way transformers takes its default.
const Json *config_find_given(const Json *config, const char *key);

// Both come after the shape's sizes have been read.
bool config_read_rotary(ModelShape *shape, const Json *config, Error *error);
// Within a window, attention is plain causal attention, so the window becomes the context. Under
// `is_switched`, it counts only if the config says that some layer uses it.
bool config_read_window(ModelShape *shape, const Json *config, bool is_switched, Error *error);

// In transformers 4's keys, which version 5 reads too.
void config_write_rotary(JsonWriter *writer, RotaryFrequencies rotary);

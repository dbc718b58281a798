// The weights in a Hugging Face folder, as one list under their family's names. They come in one
// safetensors file, or in several with an index.
#pragma once

#include "core/source.h"
#include "model/family.h"

#define MODEL_WEIGHTS_FILE "model.safetensors"
#define MODEL_INDEX_FILE "model.safetensors.index.json"
#define MERGE_ADVICE "merge it into its model with peft's merge_and_unload(), and save that"
enum { MODEL_MAX_FILES = 512, MODEL_MAX_TENSORS = 1 << 14 };

// `name` is MODEL_INDEX_FILE or a safetensors file. After a failure there is nothing to close.
bool model_weights_open(TensorSource *source, const ModelShape *shape, const char *folder,
                        const char *name, Error *error);
void model_weights_close(TensorSource *source);

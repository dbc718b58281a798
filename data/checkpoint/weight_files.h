// Writes a model's weights as transformers does: in model.safetensors or, if they are large, in
// model-00001-of-0000N.safetensors and so on, with an index that says which file has each tensor.
// data/checkpoint/model_weights.h reads either.
#pragma once

#include "core/io/json.h"
#include "core/source.h"

#define WEIGHT_FILE_BYTES ((int64_t)5000 * 1000 * 1000)

// A file holds at most `file_bytes` of data, or one tensor that is larger. Every file is synced.
// Unless `crcs` is NULL, each file's CRC-32 becomes a member of the object that is open in it.
bool weight_files_write(JsonWriter *crcs, const char *folder, const TensorSource *weights,
                        int64_t file_bytes, Error *error);

// Whether this is the name of one of several files, or of their index.
bool weight_files_is_part(const char *name);

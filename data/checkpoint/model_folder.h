// A model on the disk, in whichever form the user has it. The usual one is a Hugging Face folder,
// with config.json and model.safetensors. Every checkpoint is such a folder.
#pragma once

#include "data/checkpoint/model_config.h"
#include "data/checkpoint/model_weights.h"

#define PICKLE_FILE "pytorch_model.bin"
#define ADAPTER_FILE "adapter_config.json"

typedef struct {
    // For tokenizer_load: the folder that holds the files. For an llm.c file with no matching
    // tokenizer beside it, this is the file's own path, so that no tokenizer is found.
    char *path;
    bool has_config; // false for an llm.c file, to which a config.json beside it does not belong
    ModelShape shape;
    TensorSource weights; // named like "h.0.ln_1.weight"
    void (*close_weights)(TensorSource *weights);
} ModelFolder;

// Opens a Hugging Face folder, its weights' file, its entry in Hugging Face's cache, an llm.c model
// file, a checkpoint, or the newest whole checkpoint of a run. A checkpoint's weights are checked
// against their CRC-32. After a failure there is nothing to close.
bool model_folder_open(ModelFolder *model, const char *path, Error *error);
void model_folder_close(ModelFolder *model); // a zeroed one may be closed too

// Opens a Hugging Face folder whose weights are still to come. It lists no tensors.
bool model_folder_open_config(ModelFolder *model, const char *folder, Error *error);

// Opens a checkpoint whose checksums the caller has checked.
bool model_folder_open_verified(ModelFolder *model, const char *folder, Error *error);

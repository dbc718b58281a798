// A Hugging Face GPT-2 folder: config.json and model.safetensors. Every checkpoint is one.
#pragma once

#include "core/shape.h"
#include "core/source.h"
#include "data/tokenizer.h"

#define MODEL_CONFIG_FILE "config.json"
#define MODEL_WEIGHTS_FILE "model.safetensors"
enum { MODEL_MAX_LAYERS = 1 << 10, MODEL_MAX_DIMENSION = 1 << 24 };

typedef struct {
    char *path; // the folder that holds the files, and the tokenizer's if there are any
    GptShape shape;
    TensorSource weights; // named like "h.0.ln_1.weight"
} ModelFolder;

// Opens a model's folder, a checkpoint, or the newest whole checkpoint of a run. A checkpoint's
// weights are checked against their CRC-32. After a failure there is nothing to close.
bool model_folder_open(ModelFolder *model, const char *path, Error *error);
void model_folder_close(ModelFolder *model); // a zeroed one may be closed too

// Opens one checkpoint and nothing else: its trainer.json must be there.
bool model_folder_open_checkpoint(ModelFolder *model, const char *folder, Error *error);

bool model_folder_write_config(const char *folder, GptShape shape, double dropout,
                               const Tokenizer *tokenizer, Error *error);

// All of a model's folder but its weights. Fine-tuning hands it on to each checkpoint, which is
// such a folder in turn. It is read once, since the folder may be gone by the time of a save.
#pragma once

#include "data/checkpoint/model_folder.h"

// Zeroed for a new model or an llm.c file. A tokenizer holds its own files.
typedef struct {
    Json config;
    FileCopies side_files;
    bool sets_dropout;
} ModelFiles;

// `model` may be NULL. `sets_dropout` says that even a dropout of 0 was asked for, and so replaces
// the config's. Free the files whatever the outcome.
bool model_files_read(ModelFiles *files, const ModelFolder *model, const Tokenizer *tokenizer,
                      bool sets_dropout, Error *error);
void model_files_free(ModelFiles *files);

// Writes config.json, the tokenizer and the side files. `files` and `tokenizer` may be NULL.
bool model_files_save(const char *folder, const ModelFiles *files, ModelShape shape, double dropout,
                      const Tokenizer *tokenizer, const TensorSource *weights, Error *error);

// A saved model, written for other programs. Weights pass through a piece at a time, and an export
// appears whole or not at all. doc/use/export.md says what each kind holds.
#pragma once

#include "data/checkpoint/model_folder.h"
#include "data/export/export_type.h"

#define GGUF_SUFFIX ".gguf"

typedef struct {
    const ModelFolder *model; // whose tensors have passed model_check_source
    const Tokenizer *tokenizer;
    ExportType type;
} ExportRequest;

// A Hugging Face folder, in any type but q8_0. `out` must be new or empty.
bool export_folder(const char *out, const ExportRequest *request, Error *error);

// One file for llama.cpp and Ollama. `out` ends in GGUF_SUFFIX, and only another GGUF file is
// replaced.
bool export_gguf(const char *out, const ExportRequest *request, Error *error);

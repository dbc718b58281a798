// A tokenizer as GGUF's keys. llama.cpp runs no tokenizer.json: it has a few tokenizers built in,
// which take their tokens and their merges or scores from the file.
#pragma once

#include "data/export/export.h"
#include "data/export/gguf_header.h"

// Fails if none of those would give the tokenizer's ids.
bool gguf_add_vocabulary(GgufHeader *header, const ExportRequest *request, Error *error);

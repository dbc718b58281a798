// A checksum of each thing that a run starts from. settings.json holds them, so that a change is
// noticed even by a run that has no checkpoint, and a file that has only moved is not taken for
// one.
#pragma once

#include "cli/run/text.h"
#include "data/checkpoint/model_folder.h"

typedef enum { INPUT_TOKENIZER, INPUT_DATA, INPUT_VAL_DATA, INPUT_INIT, INPUT_COUNT } InputKind;

enum { CHECKSUM_UNKNOWN = -1 };

typedef struct InputChecksums {
    int64_t of[INPUT_COUNT];
} InputChecksums;

// Reads all the weights of `init`, or ends the program. It is NULL if there are none to read.
InputChecksums input_checksums_take(const TrainingText *text, const Tokenizer *tokenizer,
                                    const ModelFolder *init);

// As a member of settings.json's object. The first release wrote none, so its are unknown.
void input_checksums_write(JsonWriter *writer, const InputChecksums *checksums);
InputChecksums input_checksums_read(const Json *saved);

// The flag, such as "--data", of the first input that is known to differ; or NULL.
const char *input_checksums_compare(const InputChecksums *a, const InputChecksums *b);

// The tokens that a command reads, from --data and the flags that say how.
#pragma once

#include "cli/flags/settings.h"
#include "data/batches.h"

// Its splits point into it, so it must not be moved once it is open.
typedef struct {
    Corpus corpus, validation_corpus; // the second only under --val-data
    Batches batches;
    Split validation; // its corpus is NULL if validation is off
} TrainingText;

// Options for reading the data once, with --threads and with its progress shown. It has no scratch
// folder.
CorpusOptions text_begin_reading(const Settings *settings, const Tokenizer *tokenizer);

// The files of --data less those of --val-data, and the latter. Either may be empty. With no
// `tokenizer` it prints no warnings, and keeps any shard that repeats the text beside it. After a
// failure there is nothing to free.
bool text_find_inputs(Inputs *training, Inputs *validation, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error);

// The settings are resolved, and the tokenizer outlives what is opened.
bool text_open_corpus(Corpus *corpus, const TextList *paths, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error);

// Fails unless there is enough to train on, and to validate.
bool text_open(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
               Error *error);
void text_close(TrainingText *text);

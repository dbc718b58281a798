// The tokens that a command reads, from --data and the flags that say how.
#pragma once

#include "cli/flags/settings.h"
#include "data/batches.h"

// Its splits point into it, so it must not be moved once it is open.
typedef struct {
    Corpus corpus, validation_corpus;    // the second only under --val-data
    ChatFormat format;                   // zeroed unless there are chats, or a --chat-template
    Packing packing, validation_packing; // of chats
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

// Whether --data names chats. It is quiet: problems are reported when the data is read.
bool text_is_chats(const Settings *settings);

// Opens the chat template if the inputs or the flags call for one, and leaves it zeroed if not.
bool text_open_format(ChatFormat *format, const Inputs *inputs, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error);

// Fails unless there is enough to train on, and to validate. The settings are resolved, and the
// tokenizer outlives the text.
bool text_open(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
               Error *error);
// For `eval`: all of --data is the validation split.
bool text_open_for_evaluation(TrainingText *text, const Settings *settings,
                              const Tokenizer *tokenizer, Error *error);
void text_close(TrainingText *text);

// What would make every chat fit, in a new string.
char *text_advise_on_length(const ChatStore *chats, const Settings *settings);

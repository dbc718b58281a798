// The files and folders that this program writes, so that a search for data can pass them over.
// doc/use/files.md says what each holds.
#pragma once

#include "core/io/file.h"

// The type and contents of the chunk near a PNG's end that marks it as this program's.
#define OWN_OUTPUT_PNG_CHUNK "tEXtSoftware\0Adamant"

// Start from {.out = ...}.
typedef struct {
    const char *out;   // the folder that this command writes, which may still be empty; or NULL
    char *last_folder; // whether it holds results is remembered, as that takes several reads
    bool last_holds_results;
} OwnOutput;

// By its name and its neighbours: a checkpoint, a partial file, or part of a run or a comparison.
// A user's own files in a run's folder are not.
bool own_output_is_entry(OwnOutput *own, const char *folder, const char *name);
void own_output_free(OwnOutput *own);

// A plot or a grid of images, or the file that stdout or stderr goes to. `head` is its first bytes.
bool own_output_is_file(const File *file, const char *head, int64_t head_bytes);

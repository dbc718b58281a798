// What a file holds, judged by its first bytes and its name.
#pragma once

#include "core/io/file.h"
#include "data/data_format.h"

// A kind of file that cannot be trained on as it is.
typedef struct {
    const char *name;    // "compressed with gzip"
    const char *command; // given the file, it prints text; or NULL
    const char *advice;  // where there is no command
} ForeignKind;

typedef struct {
    DataFormat format;          // DATA_AUTO for a foreign file, unless it is a pointer to an image
    const ForeignKind *foreign; // NULL for any other
    bool is_pointer;            // of Git LFS, which is foreign
    bool may_be_plain;          // JSON or a table, which need not hold documents
    bool is_guess;              // and only its beginning says that it is one
    DataFormat former_format;   // what release 0.1.0 read it as, if that differs; else DATA_AUTO
} Detection;

typedef struct {
    char start[4096];
    int64_t bytes;
} FileHead;

// `head` gets the file's first bytes. A table with no name is known by its `text_key` column.
bool inputs_detect(Detection *found, FileHead *head, const File *file, const char *text_key,
                   Error *error);

// Always returns false: what the file is, and what to do about it.
bool inputs_refuse_foreign(const char *path, const ForeignKind *foreign, Error *error);

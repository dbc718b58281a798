// From what --data names to a list of files, each with its format.
#pragma once

#include "data/data_format.h"
#include "data/inputs_search.h"

#define INPUTS_NANOGPT_TABLE "meta.pkl" // its characters, beside train.bin

extern const char *const data_format_names[DATA_FORMAT_COUNT];

// The same for every path and link that reaches a file.
typedef struct {
    uint64_t device, inode;
} FileIdentity;

typedef struct {
    char *path;
    DataFormat format; // never DATA_AUTO
    int64_t bytes;     // above 0
    FileIdentity identity;
    int source;    // which of the paths led to it
    bool is_named; // rather than found in a folder or by a glob
    bool has_chats;
} Input;

// Either all of them are images, or none is. The same goes for chats.
typedef struct {
    char *name; // for messages: "a.txt" or "a.txt and 2 more"
    Input *files;
    int64_t count;
    bool is_read_as_before; // the query's `keeps_former_reading` made a difference
} Inputs;

typedef struct {
    const char *const *paths; // each is a file, a folder or a glob
    int path_count;
    DataFormat format;
    const char *text_key;
    const char *out; // the folder or the shard that the command writes, or NULL
    // For a run begun by release 0.1.0, which read JSON arrays and tables as text and every .bin
    // as 16-bit ids.
    bool keeps_former_reading;
    bool is_quiet; // no warnings
} InputsQuery;

// A folder stands for all the files under it that are not hidden, in sorted order. A notice names
// those left out: the empty ones, this program's output, images among text, text among images or
// chats, and any file that has come before. A path that yields no file is an error. After a failure
// there is nothing to free.
bool inputs_select(Inputs *inputs, const InputsQuery *query, Error *error);

// The same with the default key, and without warnings.
bool inputs_find(Inputs *inputs, const char *const *paths, int path_count, DataFormat format,
                 Error *error);
void inputs_free(Inputs *inputs); // a zeroed one may be freed too

// Removes the files that `is_gone` marks, which are not all, and gives `reason` in a notice.
void inputs_leave_out(Inputs *inputs, const bool *is_gone, const char *reason);
void inputs_leave_out_repeats(Inputs *inputs); // any file that has come before

// Pointers to the files in order of identity, and then of position; to free(). And a search of
// them.
const Input **inputs_by_identity(const Inputs *inputs);
const Input *inputs_look_up(const Input *const *sorted, int64_t count, FileIdentity identity);

// Each file's first record decides.
static inline bool inputs_are_chats(const Inputs *inputs) {
    return inputs->count > 0 && inputs->files[0].has_chats;
}

static inline bool inputs_are_images(const Inputs *inputs) {
    return inputs->count > 0 && inputs->files[0].format == DATA_IMAGES;
}

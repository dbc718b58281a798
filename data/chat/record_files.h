// Which files are meant as chats: one that cannot be read, and those of a folder or a glob.
#pragma once

#include "core/error.h"

// Whether JSON that may not even parse has a chat's members near its start.
bool record_file_spells_chats(const char *path);

// A README or a licence, which comes with any data set and so says nothing of its kind.
bool record_file_is_paperwork(const char *path);

typedef enum { CENSUS_OTHERS, CENSUS_CHATS, CENSUS_MALFORMED_CHATS, CENSUS_KINDS } CensusKind;

// The files that one path stands for. Start from {0}.
typedef struct {
    int64_t count[CENSUS_KINDS], bytes[CENSUS_KINDS];
} RecordCensus;

void record_census_add(RecordCensus *census, CensusKind kind, const char *path, int64_t bytes);

// Chats win if they are all that there is, if they outweigh the other files, or if they are as many
// and not dwarfed by them. Malformed ones have no weight, since they may be something else.
bool record_census_favours_chats(const RecordCensus *census);

// A model or a tokenizer named hf:OWNER/NAME, brought into the cache for all the ranks of a job.
// Every rank calls these functions, in the same order. A failure ends the program.
#pragma once

#include "cli/run/progress.h"
#include "data/hub/hub.h"

typedef struct {
    Repository repository;
    DownloadProgress progress;
} Fetch;

// It must not be moved while it is open. A name stands for one commit as long as the program runs,
// whatever happens to the hub or the cache meanwhile.
void fetch_open(Fetch *fetch, const char *name, bool quiet);
void fetch_close(Fetch *fetch);

// Returns the folder that now holds the part. It lasts until the next call.
const char *fetch_part(Fetch *fetch, HubPart part);

#include "cli/run/fetch.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/machine/job.h"
#include "core/clock.h"
#include "core/heap.h"

typedef struct {
    HubName name;
    char commit[HUB_COMMIT_DIGITS + 1];
} Pin;

// The commit that the name has stood for so far, which is "" at first. A command names at most a
// model and a tokenizer, but `compare` opens them again for each of its runs.
static char *pinned_commit(const HubName *name) {
    static Pin pins[2];
    static int count;
    for (Pin *pin = pins; pin < pins + LENGTH(pins); pin++)
        if (memcmp(&pin->name, name, sizeof *name) == 0) return pin->commit;
    Pin *pin = &pins[count++ % LENGTH(pins)];
    *pin = (Pin){.name = *name};
    return pin->commit;
}

static void show_progress(void *progress, DownloadStatus status) {
    progress_of_download(progress, status, clock_ms());
}

void fetch_open(Fetch *fetch, const char *name, bool quiet) {
    Repository *repository = &fetch->repository;
    fetch->progress = (DownloadProgress){.style = progress_style(quiet)};
    Error error;
    if (!repository_open(repository, name, (DownloadWatcher){show_progress, &fetch->progress},
                         &error))
        fail("%s", error.message);
    const char *commit = pinned_commit(&repository->name);
    if (commit[0]) cache_choose_commit(&repository->cache, commit);
}

void fetch_close(Fetch *fetch) {
    repository_close(&fetch->repository);
}

// The first rank goes first and chooses the commit. The others then find its files in the cache,
// or on another machine download the same.
const char *fetch_part(Fetch *fetch, HubPart part) {
    Repository *repository = &fetch->repository;
    Error error;
    if (ranks_is_first() && !hub_fetch(repository, part, &error)) fail("%s", error.message);
    char *commit = heap_format("%s", repository->cache.commit);
    job_broadcast_text(&commit);
    cache_choose_commit(&repository->cache, commit);
    snprintf(pinned_commit(&repository->name), HUB_COMMIT_DIGITS + 1, "%s", commit);
    free(commit);
    if (!ranks_is_first() && !hub_fetch(repository, part, &error)) fail("%s", error.message);
    status_line_show("");
    return repository->cache.snapshot;
}

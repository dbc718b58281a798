// Brings files into the cache. Each grows under a temporary name, from wherever an earlier attempt
// stopped, and gets its own only once its size and its hash are right.
#pragma once

#include "data/hub/cache.h"
#include "data/hub/remote.h"

typedef enum { DOWNLOAD_RECEIVING, DOWNLOAD_CHECKING, DOWNLOAD_DONE } DownloadStage;

typedef struct {
    const char *file;
    DownloadStage stage;
    int64_t done, total; // bytes; the total may be REMOTE_SIZE_UNKNOWN
} DownloadStatus;

// `show` is called for every piece that is received or checked.
typedef struct {
    void (*show)(void *context, DownloadStatus status);
    void *context;
} DownloadWatcher;

// Downloads the files of the cache's chosen commit, after making sure that all of them fit.
bool download_files(const Cache *cache, Remote *remote, const RemoteFile *files, int64_t count,
                    DownloadWatcher watcher, Error *error);

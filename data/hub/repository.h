// One commit of a model's repository. Its files come from the cache, and those that the cache lacks
// from the server, which is not contacted before then.
#pragma once

#include "data/hub/download.h"

typedef struct {
    const char *text; // hf:OWNER/NAME[@REVISION]; borrowed
    HubName name;
    DownloadWatcher watcher;
    Cache cache;
    Remote remote;           // zeroed unless it is connected
    Listing listing;         // the commit's files; empty unless the server has listed them
    bool follows_cached_ref; // the server may have a newer commit for the revision
    bool commit_is_at_fault; // another commit might not have failed as this one just did
    bool was_answered;       // the last attempt to connect got a response, if only a refusal
    bool stays_offline;      // asking for optional files has failed once, and is not tried again
    bool has_announced;      // the line "downloading ..." has been printed
} Repository;

// It must not be moved while it is open. After a failure there is nothing to close.
bool repository_open(Repository *repository, const char *text, DownloadWatcher watcher,
                     Error *error);
void repository_close(Repository *repository); // a zeroed one may be closed too

// Afterwards the commit is known. A request is made up to `attempts` times.
bool repository_connect(Repository *repository, int attempts, Error *error);

// ---- Once it is connected ----

// Whether the server lists a file that matches the pattern. Without a list it is asked for
// `usual_name`, if that is not NULL.
bool repository_offers(Repository *repository, const char *pattern, const char *usual_name);

// Brings those of the files that exist into the cache. If they are `required`, all must exist.
bool repository_fetch(Repository *repository, const char *const *names, int64_t count,
                      bool required, Error *error);

// One repository on the hub's server: its URLs, the redirects between them, and the retries.
#pragma once

#include "core/io/file.h"
#include "data/hub/environment.h"
#include "data/hub/http.h"
#include "data/hub/name.h"
#include "data/hub/sha.h"

enum { REMOTE_ATTEMPTS = 5, REMOTE_SIZE_UNKNOWN = -1 };

typedef struct {
    const HubName *name; // borrowed
    Endpoint endpoint;
    Http *http;
    int attempts;      // for one request; REMOTE_ATTEMPTS at first
    bool has_answered; // the server has answered some request, with any status
    bool refuses_head; // so a file's headers are asked for with a GET
} Remote;

// What the server says of one file.
typedef struct {
    const char *revision, *name; // as they were asked for; borrowed
    int status;                  // of the last response
    bool exists;
    char commit[HUB_COMMIT_DIGITS + 1]; // "" if it does not say
    char hash[SHA_256 + 1];             // the ETag if that is a SHA-1 or a SHA-256, otherwise ""
    int64_t bytes;                      // or REMOTE_SIZE_UNKNOWN
} RemoteFile;

// Sends nothing yet. Close it whatever the outcome; a zeroed one may be closed too.
bool remote_open(Remote *remote, const HubName *name, Error *error);
void remote_close(Remote *remote);

// A file that does not exist is no error.
bool remote_describe(RemoteFile *file, Remote *remote, const char *revision, const char *name,
                     Error *error);

// The names of all the files, and the commit if it is still "". False if the server does not list
// them, as many mirrors do not.
bool remote_list(Listing *files, char *commit, Remote *remote, const char *revision);

// One attempt at a described file. Of `request`, the caller fills in the first byte and the
// receiver.
HttpResponse remote_get(Remote *remote, const RemoteFile *file, HttpRequest request);

// After a request's `failures`-th failure in a row: waits and returns true if another attempt may
// succeed, and otherwise fills the error.
bool remote_retry(const Remote *remote, const HttpResponse *response, int failures, Error *error);

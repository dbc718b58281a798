// One HTTP request, through libcurl. A redirect is reported and not followed, so that the caller
// decides who may see a secret.
#pragma once

#include <strings.h>

#include "core/error.h"

typedef struct Http Http; // keeps its connections open between requests

typedef enum {
    HTTP_ANSWERED,  // with any status
    HTTP_BROKEN,    // the connection could not be made, failed or fell silent
    HTTP_UNTRUSTED, // the server's certificate could not be verified
    HTTP_DECLINED,  // by the request's `receive`
} HttpOutcome;

typedef struct {
    HttpOutcome outcome;
    const char *failure; // in words, unless it was answered
    int status;
    char *redirect; // an absolute URL, or NULL
    char *headers;  // "Name: value", each with a NUL after it
    int64_t header_bytes;
} HttpResponse;

typedef struct {
    const char *url;
    const char *token;       // a bearer token, or NULL
    const char *credentials; // USER:PASSWORD as in a URL, or NULL; they take the token's place
    int64_t first_byte;      // above 0, it asks for a range
    int timeout_seconds;     // of silence
    // Gets the body of a 2xx response in pieces, and returns false to stop. NULL makes it a HEAD.
    bool (*receive)(void *context, const HttpResponse *response, const char *piece, int64_t bytes);
    void *context;
} HttpRequest;

// The proxy comes from the environment. The certificates' file and folder may be NULL.
typedef struct {
    const char *certificate_file, *certificate_folder;
    const char *plain_proxy; // for http:// URLs, in place of libcurl's choice; or NULL
} HttpOptions;

bool http_is_built_in(void);
bool http_open(Http **http, HttpOptions options, Error *error);
void http_close(Http *http); // may be NULL

// Free the response whatever its outcome.
HttpResponse http_request(Http *http, const HttpRequest *request);
void http_response_free(HttpResponse *response);

// "" if there is no such header.
const char *http_header(const HttpResponse *response, const char *name);

static inline bool http_is_url(const char *text) {
    return strncasecmp(text, "https://", 8) == 0 || strncasecmp(text, "http://", 7) == 0;
}

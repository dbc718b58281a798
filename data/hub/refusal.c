#include "data/hub/refusal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TOKEN_ADVICE "set HF_TOKEN to a token from %s/settings/tokens"

// The hub's own header reads: RateLimit: "resolvers";r=REMAINING;t=SECONDS
int64_t refusal_wait_seconds(const HttpResponse *response) {
    const char *seconds = http_header(response, "Retry-After");
    const char *reset = strstr(http_header(response, "RateLimit"), "t=");
    if (!seconds[0] && reset && response->status == 429) seconds = reset + 2;
    return larger(strtoll(seconds, NULL, 10), 0);
}

static bool explain_failure(Error *error, const HttpResponse *response, const Endpoint *endpoint) {
    if (response->outcome == HTTP_UNTRUSTED)
        return error_set(error,
                         "cannot verify %s (%s); behind a proxy that inspects traffic, set "
                         "SSL_CERT_FILE to a file with its certificate",
                         endpoint->url, response->failure);
    return error_set(error,
                     "cannot download from %s (%s); check the network and HTTPS_PROXY, or set "
                     "HF_ENDPOINT to a mirror, and run this again",
                     endpoint->url, response->failure);
}

static bool explain_rate_limit(Error *error, const HttpResponse *response,
                               const Endpoint *endpoint) {
    int64_t seconds = refusal_wait_seconds(response);
    const char *advice = endpoint->token ? "" : ", or set HF_TOKEN for a higher limit";
    error_set(error, "the rate limit of %s is reached (status 429)", endpoint->url);
    if (seconds == 0)
        return error_set(error, "%s; run this again in a few minutes%s", error->message, advice);
    return error_set(error, "%s; run this again in %" PRId64 " seconds%s", error->message, seconds,
                     advice);
}

static bool explain_gate(Error *error, const Endpoint *endpoint, const HubName *name) {
    error_set(error, "the model is gated: accept its terms at %s/%s", endpoint->url,
              name->repository);
    if (!endpoint->token)
        return error_set(error, "%s, and " TOKEN_ADVICE, error->message, endpoint->url);
    return error_set(error,
                     "%s with the account of the token in %s, and wait for access to be granted; "
                     "the token must be valid, and allowed to read gated repositories",
                     error->message, endpoint->token_source);
}

// The hub answers alike for a model that does not exist and for one that is private. A mirror may
// say no more of a gated one.
static bool explain_absence(Error *error, const Endpoint *endpoint) {
    error_set(error,
              "there is no such model at %s; check the spelling, or if it is private or gated,",
              endpoint->url);
    if (!endpoint->token)
        return error_set(error, "%s " TOKEN_ADVICE, error->message, endpoint->url);
    return error_set(error, "%s that the token in %s is valid and may read it", error->message,
                     endpoint->token_source);
}

bool refusal_explain(Error *error, const HttpResponse *response, const Endpoint *endpoint,
                     const HubName *name) {
    const char *url = endpoint->url;
    const char *code = http_header(response, "X-Error-Code");
    const char *message = http_header(response, "X-Error-Message");
    int status = response->status;
    if (response->outcome != HTTP_ANSWERED) return explain_failure(error, response, endpoint);
    if (status == 429) return explain_rate_limit(error, response, endpoint);
    if (strcmp(code, "GatedRepo") == 0) return explain_gate(error, endpoint, name);
    if (strcmp(code, "RevisionNotFound") == 0)
        return error_set(
            error,
            "the model has no such revision; choose a branch, tag or commit from %s/%s/tree/main",
            url, name->repository);
    if (status == 401 && endpoint->credentials && !code[0])
        return error_set(error,
                         "%s does not accept the user and password in HF_ENDPOINT, or has no such "
                         "model; check both",
                         url);
    if (status == 401 && endpoint->token &&
        (strstr(message, "credentials") || strstr(message, "token") || strstr(message, "Token")))
        return error_set(error,
                         "%s rejects the token in %s, which may have expired; replace it with one "
                         "from %s/settings/tokens, or remove it if the model is public",
                         url, endpoint->token_source, url);
    if (status == 401 || strcmp(code, "RepoNotFound") == 0) return explain_absence(error, endpoint);
    if (status == 403)
        return error_set(
            error,
            "%s denies access to the model (status 403); check the spelling, see on %s/%s whether "
            "it is gated or disabled, and check that HF_TOKEN holds a token that may read it",
            url, url, name->repository);
    if (status / 100 == 3)
        return error_set(error,
                         "the redirects of %s lead to no file; check HF_ENDPOINT, and whether a "
                         "login page answers in its place",
                         url);
    if (status == 407)
        return error_set(error,
                         "the proxy asks for a password (status 407); put it in the proxy's URL");
    return error_set(
        error, "%s answers with status %d; run this again later, or set HF_ENDPOINT to a mirror",
        url, status);
}

#include "data/hub/remote.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/io/json.h"
#include "core/list.h"
#include "data/hub/refusal.h"

#define FIRST_PAUSE_MS 500.0
#define MAX_LISTING_BYTES (16 * MIB)
enum { MAX_REDIRECTS = 10, LONGEST_PAUSE_SECONDS = 30, ATTEMPTS_UNANSWERED = 2 };

bool remote_open(Remote *remote, const HubName *name, Error *error) {
    *remote = (Remote){.name = name, .attempts = REMOTE_ATTEMPTS};
    const char *offline = environment_offline_variable();
    if (offline)
        return error_set(
            error,
            "%s forbids downloading it; unset that, or point HF_HUB_CACHE at a cache that has it",
            offline);
    // libcurl reads the other proxy variables itself.
    HttpOptions options = {.certificate_file = ENVIRONMENT_FIRST(
                               "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
                           .certificate_folder = ENVIRONMENT_FIRST("SSL_CERT_DIR"),
                           .plain_proxy = ENVIRONMENT_FIRST("http_proxy", "HTTP_PROXY")};
    return http_open(&remote->http, options, error) &&
           environment_endpoint(&remote->endpoint, error);
}

void remote_close(Remote *remote) {
    http_close(remote->http);
    environment_free_endpoint(&remote->endpoint);
    *remote = (Remote){0};
}

// ---- URLs ----

typedef struct {
    char text[3 * HUB_NAME_BYTES];
} Escaped;

// `text` has passed hub_is_safe_path. A revision's slashes are escaped, and a file's are not.
static Escaped escape(const char *text, bool keeps_slashes) {
    Escaped escaped = {""};
    for (char *end = escaped.text; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr(keeps_slashes ? "-_.~/" : "-_.~", *text))
            *end++ = *text;
        else
            end += snprintf(end, 4, "%%%02X", (unsigned char)*text);
    }
    return escaped;
}

static char *url_of_file(const Remote *remote, const char *revision, const char *name) {
    return heap_format("%s/%s/resolve/%s/%s", remote->endpoint.url, remote->name->repository,
                       escape(revision, false).text, escape(name, true).text);
}

static bool is_at_endpoint(const Remote *remote, const char *url) {
    size_t length = strlen(remote->endpoint.origin);
    return strncasecmp(url, remote->endpoint.origin, length) == 0 && url[length] == '/';
}

// ---- Headers ----

// Copies a header's value, less an ETag's W/ and quotes, if it is a hash of that many digits.
static void take_hash(char *hash, const char *value, int digits) {
    if (strncmp(value, "W/", 2) == 0) value += 2;
    value += *value == '"';
    char *bare = heap_format("%.*s", (int)strcspn(value, "\""), value);
    if (!hash[0] && hub_is_hash(bare, digits)) memcpy(hash, bare, (size_t)digits + 1);
    free(bare);
}

static void take_commit(char *commit, const char *value) {
    if (!commit[0] && hub_is_commit(value)) memcpy(commit, value, strlen(value) + 1);
}

static void take_size(int64_t *bytes, const char *value) {
    int64_t size = strtoll(value, NULL, 10);
    if (*bytes == REMOTE_SIZE_UNKNOWN && size > 0 && size < INT64_MAX / MIB) *bytes = size;
}

// A redirect describes the file in X-Linked headers. A CDN's own ETag is no hash of the contents,
// even where it looks like one.
static void take_headers(RemoteFile *file, const HttpResponse *response, bool is_endpoint) {
    const char *commit = http_header(response, "X-Repo-Commit");
    const char *etag = http_header(response, "X-Linked-Etag");
    if (!etag[0] && (is_endpoint || commit[0])) etag = http_header(response, "ETag");
    take_commit(file->commit, commit);
    take_hash(file->hash, etag, SHA_1);
    take_hash(file->hash, etag, SHA_256);
    take_size(&file->bytes, http_header(response, "X-Linked-Size"));
    if (response->status / 100 == 2)
        take_size(&file->bytes, http_header(response, "Content-Length"));
}

static bool is_described(const RemoteFile *file) {
    return file->hash[0] && file->bytes != REMOTE_SIZE_UNKNOWN;
}

// ---- Requests ----

// Follows redirects from `url`, which it frees. If `file` is not NULL it is filled in on the way,
// and the last response is the first that describes it whole.
static HttpResponse follow(RemoteFile *file, Remote *remote, char *url, HttpRequest request) {
    for (int redirects = 0;; redirects++) {
        bool is_endpoint = is_at_endpoint(remote, url);
        request.url = url;
        request.token = is_endpoint ? remote->endpoint.token : NULL;
        request.credentials = is_endpoint ? remote->endpoint.credentials : NULL;
        HttpResponse response = http_request(remote->http, &request);
        free(url);
        remote->has_answered |= response.status != 0;
        if (file) take_headers(file, &response, is_endpoint);
        if (!response.redirect || !http_is_url(response.redirect) || (file && is_described(file)) ||
            redirects == MAX_REDIRECTS)
            return response;
        url = heap_format("%s", response.redirect);
        http_response_free(&response);
    }
}

static bool is_transient(const HttpResponse *response) {
    if (response->outcome != HTTP_ANSWERED) return response->outcome != HTTP_UNTRUSTED;
    return response->status == 408 || response->status == 429 || response->status >= 500;
}

// A server that has never answered is soon given up: there is probably no network.
bool remote_retry(const Remote *remote, const HttpResponse *response, int failures, Error *error) {
    int64_t attempts =
        remote->has_answered ? remote->attempts : smaller(remote->attempts, ATTEMPTS_UNANSWERED);
    int64_t asked_seconds = refusal_wait_seconds(response);
    if (!is_transient(response) || failures >= attempts || asked_seconds > LONGEST_PAUSE_SECONDS)
        return refusal_explain(error, response, &remote->endpoint, remote->name);
    double pause_ms = fmax(ldexp(FIRST_PAUSE_MS, failures - 1), 1000 * (double)asked_seconds);
    if (response->outcome == HTTP_ANSWERED)
        notice("%s answers with status %d; trying again in %g s", remote->endpoint.url,
               response->status, pause_ms / 1000);
    else
        notice("%s: %s; trying again in %g s", remote->endpoint.url, response->failure,
               pause_ms / 1000);
    clock_sleep_ms(pause_ms);
    return true;
}

// A mirror may leave out the error's code.
static bool lacks_file(const HttpResponse *response) {
    const char *code = http_header(response, "X-Error-Code");
    return response->status == 404 && (!code[0] || strcmp(code, "EntryNotFound") == 0);
}

// A simple server has no HEAD, and a CDN's URL may be signed for GET alone.
static bool refuses_head(const HttpResponse *response) {
    return response->status == 405 || response->status == 501 ||
           (response->status == 403 && !http_header(response, "X-Error-Code")[0]);
}

static bool decline(void *context, const HttpResponse *response, const char *piece, int64_t bytes) {
    (void)context, (void)response, (void)piece, (void)bytes;
    return false;
}

// A HEAD, or a GET that is dropped where its body begins.
static HttpResponse request_headers(RemoteFile *file, Remote *remote, const char *revision,
                                    const char *name) {
    HttpRequest request = {.timeout_seconds = environment_timeout_seconds(false),
                           .receive = remote->refuses_head ? decline : NULL};
    *file = (RemoteFile){.revision = revision, .name = name, .bytes = REMOTE_SIZE_UNKNOWN};
    HttpResponse response = follow(file, remote, url_of_file(remote, revision, name), request);
    if (response.outcome == HTTP_DECLINED) response.outcome = HTTP_ANSWERED;
    return response;
}

bool remote_describe(RemoteFile *file, Remote *remote, const char *revision, const char *name,
                     Error *error) {
    for (int failures = 1;; failures++) {
        HttpResponse response = request_headers(file, remote, revision, name);
        if (!remote->refuses_head && refuses_head(&response)) {
            remote->refuses_head = true;
            http_response_free(&response);
            response = request_headers(file, remote, revision, name);
        }
        file->status = response.status;
        file->exists = response.status / 100 == 2 || (response.redirect && is_described(file));
        bool is_known =
            response.outcome == HTTP_ANSWERED && (file->exists || lacks_file(&response));
        bool retries = !is_known && remote_retry(remote, &response, failures, error);
        http_response_free(&response);
        if (!retries) return is_known;
    }
}

HttpResponse remote_get(Remote *remote, const RemoteFile *file, HttpRequest request) {
    request.timeout_seconds = environment_timeout_seconds(true);
    return follow(NULL, remote, url_of_file(remote, file->revision, file->name), request);
}

// ---- The list of files ----

typedef struct {
    char *text;
    int64_t bytes;
} Body;

static bool append(void *context, const HttpResponse *response, const char *piece, int64_t bytes) {
    (void)response;
    Body *body = context;
    body->text = heap_resize(body->text, body->bytes + bytes + 1, 1);
    memcpy(body->text + body->bytes, piece, (size_t)bytes);
    body->bytes += bytes;
    body->text[body->bytes] = '\0';
    return body->bytes <= MAX_LISTING_BYTES;
}

// {"sha": COMMIT, "siblings": [{"rfilename": NAME}, ...], ...}
static bool parse_listing(Listing *files, char *commit, const Body *body) {
    Json root = {0};
    Error ignored;
    const Json *siblings;
    const char *sha, *name;
    bool ok = json_parse_lenient(&root, body->text, body->bytes, "", 1, 1, &ignored) &&
              json_get(&siblings, &root, "siblings", JSON_ARRAY, &ignored) &&
              json_get_string(&sha, &root, "sha", &ignored);
    if (ok) take_commit(commit, sha);
    ok = ok && strcmp(commit, sha) == 0;
    for (int64_t i = 0; ok && i < siblings->count; i++) {
        if (!json_get_string(&name, &siblings->items[i], "rfilename", &ignored) ||
            !hub_is_safe_path(name))
            continue;
        files->names = (char **)list_grow((void *)files->names, files->count, sizeof(char *));
        files->names[files->count++] = heap_format("%s", name);
    }
    json_free(&root);
    return files->count > 0;
}

bool remote_list(Listing *files, char *commit, Remote *remote, const char *revision) {
    *files = (Listing){0};
    Body body = {0};
    HttpRequest request = {
        .timeout_seconds = environment_timeout_seconds(false), .receive = append, .context = &body};
    char *url = heap_format("%s/api/models/%s/revision/%s", remote->endpoint.url,
                            remote->name->repository, escape(revision, false).text);
    HttpResponse response = follow(NULL, remote, url, request);
    bool ok = response.outcome == HTTP_ANSWERED && body.text && parse_listing(files, commit, &body);
    http_response_free(&response);
    free(body.text);
    return ok;
}

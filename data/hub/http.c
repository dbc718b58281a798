// libcurl is loaded when it is first needed. It brings some thirty libraries with it, which would
// otherwise cost every start of the program several milliseconds and megabytes.
#include "data/hub/http.h"

#include <stdlib.h>
#include <string.h>

#include "core/heap.h"

const char *http_header(const HttpResponse *response, const char *name) {
    size_t length = strlen(name);
    for (int64_t at = 0; at < response->header_bytes;) {
        const char *line = response->headers + at;
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
        at += (int64_t)strlen(line) + 1;
    }
    return "";
}

void http_response_free(HttpResponse *response) {
    free(response->redirect);
    free(response->headers);
    *response = (HttpResponse){0};
}

#ifdef HAVE_LIBCURL

#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

enum { CONNECT_SECONDS = 10, MAX_HEADER_BYTES = 256 * 1024, BUFFER_BYTES = 256 * 1024 };

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(global_init) X(global_cleanup) X(easy_init) X(easy_cleanup) X(easy_reset) X(easy_setopt) \
    X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_unescape) X(free)
// clang-format on

struct Http {
    void *library;
#define DECLARE(name) __typeof__(curl_##name) *name;
    CURL_FUNCTIONS(DECLARE)
    CURL *handle;
    HttpOptions options;
};

bool http_is_built_in(void) {
    return true;
}

static bool find_function(void *pointer, void *library, const char *name) {
    void *address = dlsym(library, name);
    memcpy(pointer, (const void *)&address, sizeof address);
    return address != NULL;
}

// It is never unloaded, since a look-up of a host that timed out goes on in a thread of its own.
// Debian gives its build on GnuTLS another name.
static bool load_library(Http *http) {
    http->library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_NODELETE);
    if (!http->library) http->library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_NODELETE);
#define FIND(name) &&find_function((void *)&http->name, http->library, "curl_" #name)
    return http->library CURL_FUNCTIONS(FIND);
}

bool http_open(Http **out, HttpOptions options, Error *error) {
    Http *http = heap_allocate(1, sizeof *http);
    http->options = options;
    if (load_library(http) && http->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        http->handle = http->easy_init();
    *out = http->handle ? http : NULL;
    if (*out) return true;
    http_close(http);
    return error_set(error, "libcurl.so.4, which downloads it, cannot be loaded; install libcurl4, "
                            "or run `make setup`");
}

void http_close(Http *http) {
    if (!http) return;
    if (http->handle) {
        http->easy_cleanup(http->handle);
        http->global_cleanup();
    }
    if (http->library) dlclose(http->library);
    free(http);
}

// ---- A request ----

typedef struct {
    const HttpRequest *request;
    HttpResponse response;
    bool is_declined;
} Exchange;

// A proxy's answer comes before the server's, so each status line starts the response anew.
static size_t take_header(char *line, size_t size, size_t count, void *context) {
    HttpResponse *response = &((Exchange *)context)->response;
    int64_t length = (int64_t)(size * count);
    while (length > 0 && strchr(" \t\r\n", line[length - 1])) length--;
    if (response->header_bytes + length > MAX_HEADER_BYTES) return 0;
    bool is_status = length > 5 && strncmp(line, "HTTP/", 5) == 0;
    if (is_status) response->header_bytes = 0;
    response->headers = heap_resize(response->headers, response->header_bytes + length + 1, 1);
    char *copy = memcpy(response->headers + response->header_bytes, line, (size_t)length);
    copy[length] = '\0';
    response->header_bytes += length + 1;
    if (is_status) response->status = (int)strtol(copy + strcspn(copy, " "), NULL, 10);
    return size * count;
}

static size_t take_body(char *piece, size_t size, size_t count, void *context) {
    Exchange *exchange = context;
    const HttpRequest *request = exchange->request;
    if (exchange->response.status / 100 == 2 && request->receive)
        exchange->is_declined = !request->receive(request->context, &exchange->response, piece,
                                                  (int64_t)(size * count));
    return exchange->is_declined ? 0 : size * count;
}

#define SET(option, value) http->easy_setopt(http->handle, CURLOPT_##option, value)

static void set_connection(Http *http, const HttpRequest *request) {
    const HttpOptions *options = &http->options;
    if (options->certificate_file) SET(CAINFO, options->certificate_file);
    if (options->certificate_folder) SET(CAPATH, options->certificate_folder);
    if (options->plain_proxy && strncasecmp(request->url, "http:", 5) == 0)
        SET(PROXY, options->plain_proxy);
    SET(CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(LOW_SPEED_LIMIT, 1L);
    SET(LOW_SPEED_TIME, (long)request->timeout_seconds);
    SET(BUFFERSIZE, (long)BUFFER_BYTES);
}

static void set_secret(Http *http, const HttpRequest *request) {
    if (request->credentials) {
        char *plain = http->easy_unescape(http->handle, request->credentials, 0, NULL);
        SET(USERPWD, plain);
        http->free(plain);
    } else if (request->token) {
        SET(HTTPAUTH, CURLAUTH_BEARER);
        SET(XOAUTH2_BEARER, request->token);
    }
}

static HttpOutcome outcome_of(CURLcode code) {
    switch (code) {
    case CURLE_OK: return HTTP_ANSWERED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return HTTP_UNTRUSTED;
    default: return HTTP_BROKEN;
    }
}

HttpResponse http_request(Http *http, const HttpRequest *request) {
    Exchange exchange = {.request = request};
    char range[24];
    snprintf(range, sizeof range, "%" PRId64 "-", request->first_byte);
    http->easy_reset(http->handle);
    set_connection(http, request);
    set_secret(http, request);
    SET(URL, request->url);
    SET(USERAGENT, "adamant");
    SET(NOBODY, (long)!request->receive);
    if (request->first_byte > 0) SET(RANGE, range);
    SET(HEADERFUNCTION, take_header);
    SET(HEADERDATA, &exchange);
    SET(WRITEFUNCTION, take_body);
    SET(WRITEDATA, &exchange);
    CURLcode code = http->easy_perform(http->handle);

    HttpResponse *response = &exchange.response;
    response->outcome = exchange.is_declined ? HTTP_DECLINED : outcome_of(code);
    response->failure =
        http->easy_strerror(code); // the longer message may quote a proxy's password
    const char *redirect = NULL;
    if (code == CURLE_OK) http->easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect) response->redirect = heap_format("%s", redirect);
    return *response;
}

#else

#define ABSENT "this build has no libcurl to download it with; run `make setup`, and `make` again"

bool http_is_built_in(void) {
    return false;
}

bool http_open(Http **http, HttpOptions options, Error *error) {
    (void)options;
    *http = NULL;
    return error_set(error, ABSENT);
}

void http_close(Http *http) {
    (void)http;
}

HttpResponse http_request(Http *http, const HttpRequest *request) {
    (void)http, (void)request;
    return (HttpResponse){.outcome = HTTP_BROKEN, .failure = ABSENT};
}

#endif

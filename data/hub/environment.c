#include "data/hub/environment.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/heap.h"
#include "core/io/file.h"
#include "core/io/utf8.h"
#include "data/hub/http.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"
enum { MAX_TOKEN_BYTES = 16 * 1024, DEFAULT_TIMEOUT_SECONDS = 30, MAX_TIMEOUT_SECONDS = 3600 };

const char *environment_first(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && value[0]) return value;
    }
    return NULL;
}

static bool is_on(const char *name) {
    const char *value = ENVIRONMENT_FIRST(name);
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

const char *environment_offline_variable(void) {
    const char *name =
        ENVIRONMENT_FIRST("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    return is_on(name) ? name : NULL;
}

int environment_timeout_seconds(bool downloads) {
    const char *value =
        ENVIRONMENT_FIRST(downloads ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
    int64_t seconds = value ? strtoll(value, NULL, 10) : 0;
    return seconds > 0 ? (int)smaller(seconds, MAX_TIMEOUT_SECONDS) : DEFAULT_TIMEOUT_SECONDS;
}

// ---- Paths ----

// Replaces each $NAME and ${NAME} that is set. Takes `path`, and returns a new string.
static char *expand_variables(char *path) {
    for (size_t at = 0; path[at += strcspn(path + at, "$")];) {
        bool has_braces = path[at + 1] == '{';
        const char *first = path + at + 1 + has_braces, *end = first;
        while (isalnum((unsigned char)*end) || *end == '_') end++;
        char *name = heap_format("%.*s", (int)(end - first), first);
        const char *value = !has_braces || *end == '}' ? getenv(name) : NULL;
        free(name);
        if (value) {
            char *expanded = heap_format("%.*s%s%s", (int)at, path, value, end + has_braces);
            free(path);
            path = expanded;
        }
        at += value ? strlen(value) : 1;
    }
    return path;
}

// A value from a Dockerfile or a service's unit has met no shell, so it may still hold ~ or $HOME.
static char *expand(const char *path) {
    if (path[0] != '~' || (path[1] != '/' && path[1] != '\0'))
        return expand_variables(heap_format("%s", path));
    const char *home = ENVIRONMENT_FIRST("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    return expand_variables(heap_format("%s%s", home ? home : user ? user->pw_dir : "~", path + 1));
}

// `chosen` if that is not NULL, or else `name` in Hugging Face's home.
static char *path_in_home(const char *chosen, const char *name) {
    if (chosen) return expand(chosen);
    const char *home = ENVIRONMENT_FIRST("HF_HOME"), *caches = ENVIRONMENT_FIRST("XDG_CACHE_HOME");
    char *path = home ? path_join(home, name)
                      : heap_format("%s/huggingface/%s", caches ? caches : "~/.cache", name);
    char *expanded = expand(path);
    free(path);
    return expanded;
}

char *environment_cache_folder(void) {
    return path_in_home(ENVIRONMENT_FIRST("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub");
}

// ---- The endpoint ----

static bool take_token(Endpoint *endpoint, const char *text, int64_t bytes, const char *source,
                       Error *error) {
    const char *end = text + bytes;
    if (strncmp(text, UTF8_BYTE_ORDER_MARK, strlen(UTF8_BYTE_ORDER_MARK)) == 0)
        text += strlen(UTF8_BYTE_ORDER_MARK);
    while (text < end && isspace((unsigned char)*text)) text++;
    while (text < end && isspace((unsigned char)end[-1])) end--;
    if (text == end) return true;
    for (const char *c = text; c < end; c++)
        if (!isgraph((unsigned char)*c))
            return error_set(
                error, "%s must hold a token and nothing else, in plain ASCII; put it there again",
                source);
    endpoint->token = heap_format("%.*s", (int)(end - text), text);
    endpoint->token_source = heap_format("%s", source);
    return true;
}

static bool find_token(Endpoint *endpoint, Error *error) {
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return true;
    const char *name = ENVIRONMENT_FIRST("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    const char *value = ENVIRONMENT_FIRST(name);
    if (value && !take_token(endpoint, value, (int64_t)strlen(value), name, error)) return false;
    if (endpoint->token) return true;
    char *path = path_in_home(ENVIRONMENT_FIRST("HF_TOKEN_PATH"), "token"), *text = NULL;
    int64_t bytes = 0;
    Error unread;
    // In a shared HF_HOME it may be someone else's, and a public model needs none.
    if (file_exists(path) && !file_read_all(&text, &bytes, path, MAX_TOKEN_BYTES, &unread))
        warning("%s; going on without a token", unread.message);
    bool ok = !text || take_token(endpoint, text, bytes, path, error);
    free(text);
    free(path);
    return ok;
}

bool environment_endpoint(Endpoint *endpoint, Error *error) {
    *endpoint = (Endpoint){0};
    const char *url = ENVIRONMENT_FIRST("HF_ENDPOINT");
    if (!url) url = DEFAULT_ENDPOINT;
    if (!http_is_url(url))
        return error_set(error, "HF_ENDPOINT must begin with https:// or http://; mend it, or "
                                "unset it to use " DEFAULT_ENDPOINT);
    int scheme = (int)strcspn(url, "/") + 2;
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : url + scheme;
    if (at) endpoint->credentials = heap_format("%.*s", (int)(at - url) - scheme, url + scheme);
    int length = (int)strlen(host);
    while (length > 0 && host[length - 1] == '/') length--;
    endpoint->url = heap_format("%.*s%.*s", scheme, url, length, host);
    endpoint->origin = heap_format("%.*s%.*s", scheme, url, (int)strcspn(host, "/"), host);
    return find_token(endpoint, error);
}

void environment_free_endpoint(Endpoint *endpoint) {
    free(endpoint->url);
    free(endpoint->origin);
    free(endpoint->token_source);
    free(endpoint->token);
    free(endpoint->credentials);
    *endpoint = (Endpoint){0};
}

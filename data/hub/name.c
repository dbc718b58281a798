#include "data/hub/name.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/file.h"

static bool skip_prefix(const char **text, const char *prefix) {
    bool has_prefix = strncmp(*text, prefix, strlen(prefix)) == 0;
    if (has_prefix) *text += strlen(prefix);
    return has_prefix;
}

bool hub_is_named(const char *text) {
    return strncmp(text, HUB_PREFIX, strlen(HUB_PREFIX)) == 0 && !file_exists(text);
}

bool hub_is_hash(const char *text, int digits) {
    return (int)strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

bool hub_is_commit(const char *text) {
    int digits = (int)strnlen(text, HUB_COMMIT_DIGITS);
    return digits > 0 && hub_is_hash(text, digits);
}

bool hub_is_safe_path(const char *path) {
    for (const char *c = path;; c++) {
        bool begins_part = c == path || c[-1] == '/';
        if (begins_part && (*c == '\0' || *c == '/' || *c == '.')) return false;
        if (*c == '\0') return c - path < HUB_NAME_BYTES;
        if (iscntrl((unsigned char)*c) || *c == '\\') return false;
    }
}

// The hub forbids "--", which stands for the slash in the cache.
static bool is_repository(const char *text) {
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_./", *c)) return false;
    return hub_is_safe_path(text) && strchr(text, '/') == strrchr(text, '/') &&
           !strstr(text, "--") && !strstr(text, "..");
}

static bool split(HubName *name, const char *text) {
    *name = (HubName){0};
    int length = (int)strcspn(text, "@");
    const char *revision = text[length] ? text + length + 1 : HUB_DEFAULT_REVISION;
    if (length >= HUB_NAME_BYTES || !hub_is_safe_path(revision)) return false;
    snprintf(name->repository, sizeof name->repository, "%.*s", length, text);
    snprintf(name->revision, sizeof name->revision, "%s", revision);
    return is_repository(name->repository);
}

bool hub_name_parse(HubName *name, const char *text, Error *error) {
    const char *rest = text;
    if (skip_prefix(&rest, HUB_PREFIX) && split(name, rest)) return true;
    error_set(error,
              "%s: is neither a local path nor of the form hf:OWNER/NAME or hf:OWNER/NAME@REVISION",
              text);
    return hub_name_suggest(text, error);
}

// From OWNER/NAME, or OWNER/NAME/tree/REVISION and the like, to OWNER/NAME[@REVISION].
static char *name_in_address(const char *path) {
    const char *end = path + strcspn(path, "/?#");
    if (*end == '/' && end[1]) end += 1 + strcspn(end + 1, "/?#");
    const char *revision = end;
    bool has_revision = skip_prefix(&revision, "/tree/") || skip_prefix(&revision, "/blob/") ||
                        skip_prefix(&revision, "/resolve/");
    if (!has_revision) return heap_format("%.*s", (int)(end - path), path);
    return heap_format("%.*s@%.*s", (int)(end - path), path, (int)strcspn(revision, "/?#"),
                       revision);
}

// In runs/007, say, the first part is a local folder.
static bool has_foreign_owner(const char *text) {
    char *owner = heap_format("%.*s", (int)strcspn(text, "/"), text);
    bool is_foreign = strchr(text, '/') && !file_exists(owner);
    free(owner);
    return is_foreign;
}

bool hub_name_suggest(const char *text, Error *error) {
    if (file_exists(text)) return false;
    const char *rest = text;
    bool is_address = skip_prefix(&rest, "hf://");
    skip_prefix(&rest, HUB_PREFIX);
    if (!skip_prefix(&rest, "https://")) skip_prefix(&rest, "http://");
    skip_prefix(&rest, "www.");
    is_address |= skip_prefix(&rest, "huggingface.co/") || skip_prefix(&rest, "hf.co/");
    if (!is_address && (rest != text || !has_foreign_owner(text))) return false;
    char *guess = is_address ? name_in_address(rest) : heap_format("%s", text);
    HubName name;
    if (split(&name, guess))
        error_set(error, "%s; for the model on Hugging Face, write " HUB_PREFIX "%s",
                  error->message, guess);
    free(guess);
    return false;
}

// hf:OWNER/NAME[@REVISION], the name of a model on the Hugging Face hub. Names from the user and
// from the server become paths in the cache, so each kind is checked here first.
#pragma once

#include "core/error.h"

#define HUB_PREFIX "hf:"
#define HUB_DEFAULT_REVISION "main"
enum { HUB_COMMIT_DIGITS = 40, HUB_NAME_BYTES = 200 };

typedef struct {
    char repository[HUB_NAME_BYTES]; // OWNER/NAME, or for the oldest models just NAME
    char revision[HUB_NAME_BYTES];   // a branch, a tag, a commit or refs/pr/N
} HubName;

// Whether the text begins with "hf:" and is not the path of a local file or folder.
bool hub_is_named(const char *text);
bool hub_name_parse(HubName *name, const char *text, Error *error);

// If `text` is no local path and looks like OWNER/NAME or a model's web address, this adds its hf:
// name to the error. Always returns false.
bool hub_name_suggest(const char *text, Error *error);

// Exactly `digits` lowercase hexadecimal digits.
bool hub_is_hash(const char *text, int digits);

// A commit's hash, whole or abbreviated, as a mirror or a cache made by hand may give it.
bool hub_is_commit(const char *text);

// A relative path that cannot lead out of its folder: no part of it is empty or begins with a dot.
bool hub_is_safe_path(const char *path);

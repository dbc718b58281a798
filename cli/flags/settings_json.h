// Settings in a run's files. Every later release must read them, so a key is a flag's name with
// underscores, a value is what the flag takes, and a key that is missing or null takes its default.
#pragma once

#include "cli/flags/flags.h"
#include "core/io/json.h"

// Writes resolved settings as an object. Paths are made absolute.
void settings_write(JsonWriter *writer, const char *key, const Settings *settings);
void settings_write_members(JsonWriter *writer, const Settings *settings); // into an open one

// That object as a tree, for json_free.
Json settings_as_saved(const Settings *settings);

// Whether two such objects both have the flag, with other values. If so, it says which.
bool settings_differ_in(const Json *own, const Json *saved, const Flag *flag, Error *difference);

// False, naming the first that differs, unless the flags that count have their saved values. Paths
// never count: what they hold is compared by cli/folder/input_checksums.h.
bool settings_agree(const Settings *settings, const Json *saved, bool (*counts)(const Flag *flag),
                    Error *error);

// Fills in, from such an object, what the command line left out. Comes between settings_parse and
// settings_resolve. On failure, `*is_usage` tells a refused flag from a damaged file.
bool settings_inherit(Settings *settings, bool *is_usage, const Json *saved, Error *error);

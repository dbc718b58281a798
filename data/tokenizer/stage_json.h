// How tokenizer.json describes a stage: as null, as one step with a "type", or as a "Sequence" of
// steps. Whatever is not known here is refused by name, since it would change the ids.
#pragma once

#include "core/io/json.h"
#include "core/io/utf8.h"

enum { STAGE_MAX_STEPS = 8 };

typedef char StepCharacter[UTF8_MAX_BYTES + 1]; // ends in a NUL

typedef struct {
    const char *name;
    bool (*read)(void *stage, const Json *step, Error *error); // called STAGE_MAX_STEPS at most
} StepType;

typedef struct {
    const char *key, *sequence_key; // such as "normalizer" and "normalizers"
    const StepType *types;
    int type_count;
} StageFormat;

bool stage_read(void *stage, const StageFormat *format, const Json *root, Error *error);

// Whether a setting asks for nothing: it is missing, null, false, zero or empty.
bool setting_is_off(const Json *value);
bool setting_check_off(const Json *parent, const char *key, Error *error);
// Leaves `out` as it is if the setting is missing or null.
bool setting_read_switch(bool *out, const Json *parent, const char *key, Error *error);
bool setting_read_character(StepCharacter out, const Json *parent, const char *key, Error *error);

// A "Replace" step, of a normalizer or a decoder.
bool step_read_replace(StepCharacter from, StepCharacter to, const Json *step, Error *error);

typedef enum { PREFIX_NEVER, PREFIX_FIRST, PREFIX_ALWAYS } PrefixRule;

// What a "Metaspace" step has, as a pre-tokenizer or a decoder.
bool step_read_metaspace(StepCharacter space, PrefixRule *prefix, const Json *step, Error *error);

// Hugging Face's config.json, read and written by the keys that its family lists (model/family.h).
// A key that asks for what is not computed here is refused.
#pragma once

#include "core/io/json.h"
#include "core/source.h"
#include "data/tokenizer/tokenizer.h"
#include "model/shape.h"

#define MODEL_CONFIG_FILE "config.json"
enum { MODEL_MAX_LAYERS = 1 << 10, MODEL_MAX_DIMENSION = 1 << 24 };
enum { MODEL_MAX_CONTEXT = 1 << 20 }; // a rotary model that claims more is held to this

bool model_config_parse(ModelShape *shape, const Json *config, Error *error);
bool model_config_load(ModelShape *shape, const char *folder, Error *error);

// For a new model. `tokenizer` is NULL if there is none.
bool model_config_save(const char *folder, ModelShape shape, double dropout,
                       const Tokenizer *tokenizer, Error *error);

// All that training may change in a config.json.
typedef struct {
    ModelShape shape;
    bool has_dropout; // false keeps the config's own
    double dropout;
    const TensorSource *weights; // as they are saved
} ConfigChanges;

// For a model that came with `config`, whose keys it keeps.
bool model_config_save_changed(const char *folder, const Json *config, ConfigChanges changes,
                               Error *error);

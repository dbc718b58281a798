// A model from the Hugging Face hub, part by part: which files make each part, and whether the
// cache has them all. This is the only use of the network in the program.
#pragma once

#include "data/hub/repository.h"

typedef enum {
    HUB_CONFIG,    // config.json, which must be of a model that is computed here
    HUB_TOKENIZER, // with the chat template; a model may have none
    HUB_WEIGHTS,   // the safetensors, and the licence and the card that go with them
} HubPart;

// Afterwards the part is in the folder repository->cache.snapshot.
bool hub_fetch(Repository *repository, HubPart part, Error *error);

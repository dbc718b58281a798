// Llama, and the families that differ from it only by a few switches.
#pragma once

#include "model/family.h"

extern const Family llama_family, qwen2_family, qwen3_family, mistral_family;

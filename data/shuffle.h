// A random order that needs no table, and depends only on a seed and an epoch.
#pragma once

#include "core/shared.h"

// Which of `count` items comes at place `index`.
int64_t shuffle_item(int64_t index, int64_t count, uint64_t seed, int64_t epoch);

// One more random number for the epoch, which is independent of its order.
uint32_t shuffle_extra(uint64_t seed, int64_t epoch);

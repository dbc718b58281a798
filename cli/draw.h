// Draws a grid of new pictures, each a pixel at a time.
#pragma once

#include "cli/engine.h"
#include "data/palette.h"

// Follows the settings' sampling flags. `step` varies the draws of a training run.
bool draw_pictures(const char *png_path, const Engine *engine, const Palette *palette,
                   const Settings *settings, int64_t step, Error *error);

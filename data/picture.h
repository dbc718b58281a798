// Picture files. They are optional: stb's headers encode them, if the build found those.
#pragma once

#include "core/error.h"

enum { PICTURE_CHANNELS = 3 }; // red, green and blue

typedef struct {
    uint8_t *pixels; // [height, width, PICTURE_CHANNELS], from the top left corner
    int width, height;
} Picture;

bool pictures_are_built_in(void);

// Replaces the file atomically.
bool picture_write_png(const char *path, const Picture *picture, Error *error);

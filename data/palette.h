// Pictures as tokens, in the manner of Image GPT (Chen et al., "Generative Pretraining from
// Pixels", 2020): shrink a picture to a small square, and give each pixel the number of its nearest
// colour. A picture is a start token and then its pixels, row by row.
#pragma once

#include "data/inputs.h"

enum { PALETTE_MAX_COLORS = 255, PALETTE_DEFAULT_SIDE = 16, PALETTE_MAX_SIDE = 256 };

typedef struct {
    int side; // pixels along each edge
    int count;
    uint8_t colors[PALETTE_MAX_COLORS][3];
} Palette;

static inline int32_t palette_start_token(const Palette *palette) {
    return palette->count;
}

static inline int64_t palette_pixels(const Palette *palette) {
    return (int64_t)palette->side * palette->side;
}

// The same pictures always give the same palette.
bool palette_learn(Palette *palette, const Inputs *pictures, int side, Error *error);

// Writes 1 + palette_pixels ids. Several threads may call it at once.
bool palette_encode(int32_t *ids, const Palette *palette, const char *path, Error *error);

// palette.json, in a model's folder.
bool palette_is_in(const char *folder);
bool palette_load(Palette *palette, const char *folder, Error *error);
bool palette_save(const Palette *palette, const char *folder, Error *error);

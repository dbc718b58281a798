// Where every byte of a run goes, as its layout code counted them.
#pragma once

#include "core/arena.h"

typedef struct {
    DeviceTraits device;
    int64_t parameters;
    int64_t bytes[SPACE_COUNT][USE_COUNT];
} Footprint;

extern const char *const use_names[USE_COUNT];

// The device's bytes include the back end's workspace. On the CPU both are RAM.
int64_t footprint_device_bytes(const Footprint *footprint);
int64_t footprint_host_bytes(const Footprint *footprint);

// A size for people, such as "1.85 GiB".
typedef struct {
    char text[24];
} SizeText;

SizeText size_text(int64_t bytes);

#include "cli/footprint.h"

#include <stdio.h>

const char *const use_names[USE_COUNT] = {"weights", "gradients",   "masters",
                                          "moments", "activations", "staging"};

static int64_t space_bytes(const Footprint *footprint, Space space) {
    int64_t total = 0;
    for (Use use = 0; use < USE_COUNT; use++) total += footprint->bytes[space][use];
    return total;
}

int64_t footprint_device_bytes(const Footprint *footprint) {
    return space_bytes(footprint, SPACE_DEVICE) + footprint->device.workspace_bytes;
}

int64_t footprint_host_bytes(const Footprint *footprint) {
    return space_bytes(footprint, SPACE_PINNED) + space_bytes(footprint, SPACE_HOST);
}

SizeText size_text(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024; unit++) value /= 1024;
    int decimals = unit == 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    SizeText size;
    snprintf(size.text, sizeof size.text, "%.*f %s", decimals, value, units[unit]);
    return size;
}

#include "cli/plot.h"
#include "data/picture.h"

bool plot_has_png(void) {
    return pictures_are_built_in();
}

bool plot_write_comparison(const char *path, const PresetCurves *presets, int count, Error *error) {
    return plot_write_losses(path, presets[0].seeds, count > 0 ? presets[0].seed_count : 0, error);
}

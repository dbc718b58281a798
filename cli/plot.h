// The loss curves of one run or several, as a figure.
#pragma once

#include "cli/metrics.h"

// Replaces the SVG file at `path` atomically. Its size is bounded, however long the runs are.
bool plot_write_losses(const char *path, const RunCurves *runs, int count, Error *error);

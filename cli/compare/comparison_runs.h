// The runs of a comparison. Each is an ordinary run, in DIR/PRESET-seedN, and its own files are the
// only record of how it was set and how far it got. `shared` is always the comparison's command
// line, not resolved. A failure ends the program.
#pragma once

#include "cli/compare/comparison.h"
#include "cli/folder/input_checksums.h"

// A new string.
char *comparison_run_folder(const Settings *shared, int preset, int64_t seed);

// Whether a folder's name is that of a run, and if so of which.
bool comparison_run_is_named(int *preset, int64_t *seed, const char *name);

// What --out says of a run. All the seeds of a preset must store the moments alike, so one run of a
// former preset (cli/flags/former_presets.h) decides for the others.
typedef struct {
    bool has_begun, is_former;
} RunHistory;

RunHistory comparison_run_history(const Settings *shared, int preset, int64_t seed);

// Unresolved settings that start or resume the run. Release with settings_free.
Settings comparison_run_settings(const Settings *shared, int preset, int64_t seed,
                                 RunHistory history);

// Checks every preset, the text, and the runs that --out holds already. Sets each ComparisonRow's
// name and device_bytes_per_parameter, and turns --epochs into --steps. Returns what every run must
// start from.
InputChecksums comparison_check(Comparison *comparison, Settings *shared);

// Whether the run in `folder` has nothing left to do or to write, up to step `step`.
bool comparison_run_is_done(const char *folder, int64_t step);

// Its latest result, once it has got that far.
RunResult comparison_run_result(const char *folder, int64_t step);

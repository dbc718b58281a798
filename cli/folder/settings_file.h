// settings.json: the flags that a resume takes over, with the run's folder and the checksums of its
// inputs, by which a resume knows what has moved or changed since.
#pragma once

#include "cli/folder/input_checksums.h"
#include "cli/folder/run_place.h"
#include "data/checkpoint/checkpoint.h"

bool settings_file_save(const char *folder, const Settings *settings, const InputChecksums *inputs,
                        Error *error);

// Fills in what the command line left out: from the resumed run's file, or from the checkpoint's
// copy of the flags if there is none or --resume named the checkpoint. `place` may be NULL. `file`
// gets what was read, or stays zeroed. A failure ends the program.
void settings_file_inherit(Settings *settings, Json *file, const Checkpoint *checkpoint,
                           const RunPlace *place);

// A run into a checkpoint, and back. Beside the weights and the optimizer's state, trainer.json has
// what else the next step depends on: the place in the data, Adam's t, the loss scale and the
// validation's scores. It also has the frozen tensors, the settings and fingerprints of the text,
// to check a resumed run against.
#pragma once

#include "cli/run/run.h"
#include "data/checkpoint/checkpoint.h"

// Inside run_on_first_rank.
bool run_checkpoint_save(Run *run, Error *error);

// In this order: at once, when the text is open, and when the weights have been loaded.
bool run_checkpoint_read_scores(Run *run, const Checkpoint *checkpoint, Error *error);
bool run_checkpoint_restore_place(Run *run, const Checkpoint *checkpoint, Error *error);
bool run_checkpoint_restore(Run *run, const Checkpoint *checkpoint, Error *error);

// The best checkpoint of a run that is resumed. The saved record of it may no longer hold: its
// folder may be gone, or the run may now validate on other tokens. The first release kept no
// record.
#pragma once

#include "cli/run/run.h"
#include "data/checkpoint/checkpoint.h"

// Once the text is open: forgets the losses that were measured on other tokens.
void best_check_basis(Run *run);

// Sets the run's scores right, and returns the folder of the best in a new string, or NULL. If that
// has to be validated again, its weights are left in the engine. Every rank calls this.
char *best_restore(Run *run, const Checkpoint *resumed);

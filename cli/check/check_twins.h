// Before a GPU does any work, the kernels that will use its tensor cores are compared with their
// plain twins, in the run's own format, head size, groups of heads and layout of matrices.
#pragma once

#include "cli/machine/machine.h"

// If they differ on any rank, every rank warns and goes on with the plain ones. If those are wrong
// too, the program ends. On the CPU it does nothing.
void check_twins(const Machine *machine, const Settings *settings);

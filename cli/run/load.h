// From a saved model to an engine that runs it forward.
#pragma once

#include "cli/machine/engine.h"
#include "cli/run/start.h"

// Opens the engine, loads the start's weights, and closes the start. A failure ends the program.
void load_engine(Engine *engine, Start *start, const Settings *settings, Mode mode);

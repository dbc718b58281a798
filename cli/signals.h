// What the outside world can do to a process, made safe for a run.
#pragma once

#include <stdbool.h>

// For every command. A file-size limit becomes a failed write, as does a pipe that nobody reads if
// the command `trains`. A closed stdin, stdout or stderr
// stays unusable, rather than lending its number to the next file that is opened.
void signals_prepare(bool trains);

// For training. SIGINT, SIGTERM and SIGHUP ask for a stop, and a second one ends the process at
// once.
void signals_protect_run(void);

bool signals_ask_to_stop(void);

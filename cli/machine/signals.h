// Signals and closed streams, handled so that a run stops cleanly.
#pragma once

#include <stdbool.h>

// For every command. A file-size limit becomes a failed write. A closed stdin, stdout or stderr
// stays unusable, rather than lending its number to the next file that is opened.
void signals_prepare(void);

// A pipe that nobody reads becomes a failed write too.
void signals_survive_closed_pipes(void);

// For training. The signals with which people, schedulers and limits give warning ask for a stop.
// After that, SIGINT or SIGTERM ends the process at once.
void signals_protect_run(void);

// Of this process alone; the ranks agree through job_is_asked_to_stop.
bool signals_ask_to_stop(void);

// For an answer in a chat. Between these two, the first SIGINT is only noted.
void signals_catch_interrupt(void);
void signals_release_interrupt(void);
// Whether one has come since the last signals_catch_interrupt.
bool signals_were_interrupted(void);

// What the ranks of a job agree on. Every rank calls these functions, in the same order. With one
// process they exchange nothing.
#pragma once

#include "cli/flags/settings.h"
#include "core/ranks.h"

// Ends the job unless all ranks have the same command line, but for the machine's flags, --disk-dir
// and --quiet. Training, compare and eval are work for all ranks. Rank 0 does any other command
// alone, and for the others this returns false.
bool job_join(const Settings *settings);

// How many ranks share this machine, and how many share this process's cores. Neither is a
// collective call.
int job_ranks_on_machine(void);
int job_ranks_on_cores(void);

double job_sum(double value);
bool job_any(bool condition);
void job_wait_for_all(void);

// Whether `ok` holds on every rank. If not, all get the error of the lowest that failed.
bool job_all_succeed(bool ok, Error *error);

// Broadcasts from rank 0. A pointer may be NULL; on the other ranks it is freed and replaced.
bool job_broadcast_bool(bool condition);
void job_broadcast_bytes(char **data, int64_t *bytes);
void job_broadcast_text(char **text);

// Whether any rank has had a signal to stop.
bool job_is_asked_to_stop(void);

// Ranks that found different files would wait for each other for ever, or train different models,
// so this ends the job instead.
void job_check_same(const char *what, const char *value, const char *advice);

// Which folder a run writes to, and which it goes on from.
//
//   --resume RUN, or its newest checkpoint   goes on in RUN
//   the same with --out NEW                  branches into NEW, and leaves RUN as it is
//   --resume an older checkpoint             branches, into --out or the first free runs/NNN
//
// The first rank looks, for all. A failure ends the program.
#pragma once

#include "cli/flags/settings.h"
#include "core/io/file.h"

#define BRANCH_MARK "branch" FILE_PARTIAL_SUFFIX // is there until a branch can stand alone

typedef struct {
    char *folder; // NULL until run_place_take
    File lock;    // on the folder
    char *trunk;  // the folder of the run that is resumed; NULL for a new run or a lone checkpoint
    bool is_branch;
    bool names_checkpoint; // --resume did, so the flags are that checkpoint's
} RunPlace;

// Refuses a --resume that names no run, and an --out that holds something else. Any rank may call
// it.
void run_place_check(const Settings *settings);

// Checks, and makes nothing. A --resume that stands for its run's folder is replaced by that.
RunPlace run_place_find(Settings *settings);

// Makes the folder, provisionally, and locks it, unless that has been done.
void run_place_take(RunPlace *place, const Settings *settings);
void run_place_close(RunPlace *place);

// A training run, ready for its next step: settings, text, model, optimizer and folder.
// cli/run/run_open.h makes one.
#pragma once

#include "cli/folder/run_log.h"
#include "cli/folder/run_place.h"
#include "cli/machine/engine.h"
#include "cli/run/scores.h"
#include "cli/run/text.h"
#include "data/checkpoint/model_files.h"
#include "data/checkpoint/step_folders.h"

typedef enum {
    RUN_SOUND,
    RUN_DIVERGED, // its weights must not be saved
    RUN_FAILED,   // its data cannot be read, or its checkpoint written
} RunHealth;

typedef struct {
    const Settings *settings;
    RunPlace place;
    Tokenizer tokenizer;
    ModelFiles model_files; // that came with the model, for its checkpoints
    TrainingText text;
    Engine engine;
    RunLog *log;             // on the first rank alone
    StepFolders checkpoints; // likewise

    int64_t step;       // steps done, over the whole life of the run
    int64_t saved_step; // of the checkpoint that was saved or resumed last, or 0
    int64_t rows;       // rows of text consumed by the steps
    int skipped_steps;  // consecutive, up to now: their gradients were not finite
    int failed_steps;   // those of them that a lower loss scale could not have saved
    RunHealth health;

    bool validates_first; // before this process's first step
    Scores scores;
    Score saved_best;    // the best that has its checkpoint
    int64_t warned_best; // the step of the best above which validation was last said to have turned

    // For the summary.
    double loss;                        // NaN until there is one
    double tokens_trained, training_ms; // by this job
} Run;

// The first rank does `task`, which may read the optimizer's weights and state, while the others
// send it their shares. Every rank calls this, and gets the same answer and the same error.
bool run_on_first_rank(bool (*task)(Run *run, Error *error), Run *run, Error *error);

// Whether all that a checkpoint would hold is finite. Every rank calls this.
bool run_check_finite(Run *run, Error *error);

// The last step that this process runs.
int64_t run_last_step(const Settings *settings);

bool run_is_out_of_patience(const Run *run);

// Whether no step is left: at the end of the schedule, or by --patience.
bool run_is_finished(const Run *run);

// Whether something done every `interval` steps, and when the run has finished, is due.
bool run_is_due(const Run *run, int64_t interval);

// The rows that all ranks read in a step.
int64_t run_rows_per_step(const Settings *settings);

// Under --epochs, sets the steps. `steps_done` have brought the batches to their origin.
void run_count_steps(Settings *settings, const Batches *batches, int64_t steps_done);

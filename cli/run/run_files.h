// The names in a run's folder, and in a comparison's. doc/use/files.md says what each file holds.
#pragma once

#include "data/checkpoint/integrity.h"
#include "data/checkpoint/step_folders.h"

#define RUNS_FOLDER "runs" // of the numbered folders that are made without --out

#define SETTINGS_FILE "settings.json"
#define METRICS_FILE "metrics.jsonl"
#define OLD_METRICS_PREFIX "metrics-" // of a log that was set aside
#define SUMMARY_FILE "summary.json"
#define PLOT_FILE "loss.svg"
#define LATEST_TRAINER_FILE LATEST_LINK "/" TRAINER_FILE
#define PIPE_COPY_PREFIX "stdin" // of the copies of piped data

#define COMPARISON_FILE "compare.json"

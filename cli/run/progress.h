// The progress of a run, on stderr. A terminal gets one line that is rewritten a few times a
// second; a log gets a plain line now and then. Times are those of clock_ms.
#pragma once

#include "data/hub/download.h"

typedef enum { PROGRESS_QUIET, PROGRESS_LOG, PROGRESS_TERMINAL } ProgressStyle;

typedef struct {
    // The caller sets these.
    ProgressStyle style;
    int64_t steps;      // in the whole schedule
    int64_t first_step; // that this process runs
    int64_t last_step;  // that this process runs
    int64_t tokens_per_step;
    double start_ms; // when the first step began

    // These start at zero.
    double shown_ms;    // when the latest line was shown
    int64_t step_count; // since then
    double loss_sum;    // of the finite losses among them
    int64_t loss_count;
} Progress;

// The style that suits this process's stderr.
ProgressStyle progress_style(bool quiet);

// Call after every step. The loss shown is the mean since the previous line, and says so. The last
// step leaves a line that stays.
void progress_update(Progress *progress, int64_t step, double loss, double now_ms);

// The progress of reading the data. Nothing is shown of a short wait.
typedef struct {
    ProgressStyle style;
    double start_ms;
    double shown_ms; // 0 until a line is shown
} ReadingProgress;

// `done` and `total` are bytes. The caller erases a terminal's bar.
void progress_of_reading(ReadingProgress *progress, int64_t done, int64_t total, double now_ms);

// The progress of downloads. Each file leaves a line that stays.
typedef struct {
    ProgressStyle style;

    // These start at zero.
    DownloadStatus first; // of this file and stage
    double start_ms, shown_ms;
} DownloadProgress;

void progress_of_download(DownloadProgress *progress, DownloadStatus status, double now_ms);

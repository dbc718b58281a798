#include "cli/run/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/machine/footprint.h"
#include "core/error.h"
#include "core/ranks.h"

#define TERMINAL_INTERVAL_MS 250.0
#define LOG_INTERVAL_MS 10000.0
#define SHORT_WAIT_MS 500.0

enum { LINE_BYTES = 160, USUAL_COLUMNS = 80, BAR_COLUMNS = 20 };

ProgressStyle progress_style(bool quiet) {
    if (quiet || !ranks_is_first()) return PROGRESS_QUIET;
    const char *terminal = getenv("TERM");
    bool can_erase = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    return can_erase ? PROGRESS_TERMINAL : PROGRESS_LOG;
}

// Asked for each line, since a window can be resized.
static int terminal_columns(void) {
    struct winsize size = {0};
    bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return is_known ? size.ws_col : USUAL_COLUMNS;
}

// A line that wraps would not be erased.
static void show_within_terminal(char line[LINE_BYTES]) {
    line[smaller(terminal_columns(), LINE_BYTES) - 1] = '\0';
    status_line_show(line);
}

// "42s", "3m 07s" or "5h 02m".
static void format_duration(char *out, size_t capacity, double ms) {
    int64_t seconds = llround(ms / 1000);
    if (seconds < 60)
        snprintf(out, capacity, "%" PRId64 "s", seconds);
    else if (seconds < 3600)
        snprintf(out, capacity, "%" PRId64 "m %02" PRId64 "s", seconds / 60, seconds % 60);
    else
        snprintf(out, capacity, "%" PRId64 "h %02" PRId64 "m", seconds / 3600, seconds / 60 % 60);
}

// The speed is the mean since the start, validation and saving included, as the time left needs.
static void format_line(char *out, const Progress *progress, int64_t step, double now_ms) {
    double elapsed_ms = fmax(now_ms - progress->start_ms, 1e-3);
    double step_ms = elapsed_ms / (double)(step - progress->first_step + 1);
    int64_t steps_left = progress->last_step - step;
    char duration[48];
    format_duration(duration, sizeof duration,
                    steps_left > 0 ? step_ms * (double)steps_left : elapsed_ms);
    double loss =
        progress->loss_count > 0 ? progress->loss_sum / (double)progress->loss_count : (double)NAN;
    if (isnan(loss)) loss = (double)NAN; // one with its sign set prints as -nan
    snprintf(out, LINE_BYTES, "step %" PRId64 "/%" PRId64 "  loss %.4f  %.0f tokens/s  %s %s", step,
             progress->steps, loss, (double)progress->tokens_per_step * 1000 / step_ms, duration,
             steps_left > 0 ? "left" : "in all");
    if (progress->step_count == 1 || progress->loss_count == 0) return;
    snprintf(out + strlen(out), LINE_BYTES - strlen(out), "  (loss: mean of %" PRId64 "%s)",
             progress->loss_count, progress->loss_count < progress->step_count ? " finite" : "");
}

void progress_update(Progress *progress, int64_t step, double loss, double now_ms) {
    if (progress->style == PROGRESS_QUIET) return;
    progress->step_count++;
    if (isfinite(loss)) {
        progress->loss_sum += loss;
        progress->loss_count++;
    }
    bool on_terminal = progress->style == PROGRESS_TERMINAL;
    bool is_last = step == progress->last_step;
    double interval_ms = on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS;
    if (step != progress->first_step && !is_last && now_ms - progress->shown_ms < interval_ms)
        return;

    char line[LINE_BYTES];
    format_line(line, progress, step, now_ms);
    if (on_terminal && !is_last)
        show_within_terminal(line);
    else
        notice("%s", line);
    progress->shown_ms = now_ms;
    progress->loss_sum = 0;
    progress->loss_count = progress->step_count = 0;
}

typedef struct {
    char text[BAR_COLUMNS + 1];
} Bar;

static Bar bar_of(double fraction) {
    Bar bar = {""};
    for (int i = 0; i < BAR_COLUMNS; i++)
        bar.text[i] = i < (int)(fraction * BAR_COLUMNS) ? '#' : '.';
    return bar;
}

void progress_of_reading(ReadingProgress *progress, int64_t done, int64_t total, double now_ms) {
    bool on_terminal = progress->style == PROGRESS_TERMINAL;
    double elapsed_ms = now_ms - progress->start_ms;
    double interval_ms = on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS;
    if (progress->style == PROGRESS_QUIET || done == 0 || elapsed_ms < SHORT_WAIT_MS ||
        (progress->shown_ms > 0 && now_ms - progress->shown_ms < interval_ms))
        return;
    progress->shown_ms = now_ms;

    double fraction = fmin((double)done / (double)total, 1);
    char left[48];
    format_duration(left, sizeof left, elapsed_ms * (1 - fraction) / fraction);
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "reading    [%s] %d%% of %.1f MiB  %s left", bar_of(fraction).text,
             (int)(100 * fraction), (double)total / (double)MIB, left);
    if (on_terminal)
        show_within_terminal(line);
    else
        notice("%s", line);
}

// The file's name comes last, where a narrow terminal cuts the line. The speed leaves out what an
// earlier run had brought.
static void format_download(char *out, const DownloadProgress *progress, DownloadStatus status,
                            double now_ms) {
    if (status.total <= 0) {
        snprintf(out, LINE_BYTES, "  %s of %s", size_text(status.done).text, status.file);
        return;
    }
    double fraction = fmin((double)status.done / (double)status.total, 1);
    double bytes_per_ms =
        (double)(status.done - progress->first.done) / fmax(now_ms - progress->start_ms, 1);
    char pace[96] = "";
    if (status.stage == DOWNLOAD_CHECKING) {
        snprintf(pace, sizeof pace, "checking ");
    } else if (bytes_per_ms > 0) {
        char left[48];
        format_duration(left, sizeof left,
                        (double)larger(status.total - status.done, 0) / bytes_per_ms);
        snprintf(pace, sizeof pace, "%s/s  %s left  ",
                 size_text((int64_t)(1000 * bytes_per_ms)).text, left);
    }
    int length = snprintf(out, LINE_BYTES, "  [%s] %d%% of %s  ", bar_of(fraction).text,
                          (int)(100 * fraction), size_text(status.total).text);
    snprintf(out + length, LINE_BYTES - length, "%s%s", pace, status.file);
}

void progress_of_download(DownloadProgress *progress, DownloadStatus status, double now_ms) {
    if (progress->style == PROGRESS_QUIET) return;
    bool on_terminal = progress->style == PROGRESS_TERMINAL;
    bool begins = status.file != progress->first.file || status.stage != progress->first.stage ||
                  status.done < progress->first.done;
    if (begins) *progress = (DownloadProgress){progress->style, status, now_ms, now_ms};
    bool is_due =
        now_ms - progress->shown_ms >= (on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
    if (status.stage == DOWNLOAD_DONE) {
        notice("  %-34s %9s", status.file, size_text(status.total).text);
    } else if (is_due || (begins && on_terminal)) {
        char line[LINE_BYTES];
        format_download(line, progress, status, now_ms);
        progress->shown_ms = now_ms;
        if (on_terminal)
            show_within_terminal(line);
        else
            notice("%s", line);
    }
}

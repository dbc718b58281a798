#include "cli/folder/run_log.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/plot/plot.h"
#include "cli/plot/sketch.h"
#include "core/heap.h"
#include "core/io/copy.h"
#include "data/checkpoint/run_files.h"

struct RunLog {
    const char *folder;
    char *path;
    Metrics metrics; // closed if the file could not be opened
    Sketch training, validation;
    int64_t validated_step;                  // the last that was logged, or -1
    bool lines_have_failed, plot_has_failed; // each is said once
};

static void complain(RunLog *log, const Error *error) {
    if (!log->lines_have_failed)
        warning("%s; training goes on, but the log will lack some steps", error->message);
    log->lines_have_failed = true;
}

static void add_point(void *context, bool is_validation, CurvePoint point) {
    RunLog *log = context;
    sketch_add(is_validation ? &log->validation : &log->training, point);
    if (is_validation) log->validated_step = (int64_t)point.step;
}

// ---- Opening ----

// A rename needs no room on the disk, so the history is safe even if the copy back fails.
static bool set_aside(const RunLog *log, MetricsCut cut, int64_t steps_done, Error *error) {
    char *aside = NULL;
    for (int number = 1; !aside || file_exists(aside); number++) {
        free(aside);
        char *name = heap_format(OLD_METRICS_PREFIX "%d.jsonl", number);
        aside = path_join(log->folder, name);
        free(name);
    }
    bool ok = file_rename(log->path, aside, error);
    if (ok && steps_done == 0)
        warning("%s has no checkpoint, so it starts again; the log of its %" PRId64
                " step%s is now %s",
                log->folder, cut.last_dropped_step, plural(cut.last_dropped_step), aside);
    else if (ok)
        notice("the log went beyond the checkpoint, to step %" PRId64 "; it is kept as %s",
               cut.last_dropped_step, aside);
    ok = ok && copy_file(log->path, aside, cut.bytes, error);
    free(aside);
    return ok;
}

// A branch that cannot have its trunk's lines still logs its own.
static MetricsCut copy_from_trunk(RunLog *log, LogStart start) {
    char *earlier = path_join(start.trunk, METRICS_FILE);
    MetricsCut cut;
    Error error;
    bool ok = metrics_find_cut(&cut, earlier, start.steps_done, &error) &&
              (cut.bytes == 0 || copy_file(log->path, earlier, cut.bytes, &error));
    free(earlier);
    if (!ok) complain(log, &error);
    return ok ? cut : (MetricsCut){0};
}

static bool cut_in_place(MetricsCut *cut, const RunLog *log, LogStart start, Error *error) {
    return metrics_find_cut(cut, log->path, start.steps_done, error) &&
           (cut->last_dropped_step <= start.repeated_to ||
            set_aside(log, *cut, start.steps_done, error));
}

static bool take_over(RunLog *log, LogStart start, Error *error) {
    MetricsCut cut;
    if (start.trunk)
        cut = copy_from_trunk(log, start);
    else if (!cut_in_place(&cut, log, start, error))
        return false;
    return metrics_open(&log->metrics, log->path, cut.bytes, error) &&
           (cut.bytes == 0 || metrics_visit(add_point, log, log->path, error));
}

RunLog *run_log_open(const char *folder, LogStart start) {
    RunLog *log = heap_allocate(1, sizeof *log);
    log->folder = folder;
    log->path = path_join(folder, METRICS_FILE);
    log->validated_step = -1;
    Error error;
    if (!take_over(log, start, &error)) complain(log, &error);
    return log;
}

void run_log_close(RunLog *log) {
    if (!log) return;
    metrics_close(&log->metrics);
    free(log->path);
    free(log);
}

// ---- Writing ----

void run_log_step(RunLog *log, const StepMetrics *step) {
    add_point(log, false, (CurvePoint){(double)step->step, step->loss});
    Error error;
    if (log->metrics.path && !metrics_write_step(&log->metrics, step, &error))
        complain(log, &error);
}

void run_log_validation(RunLog *log, int64_t step, double loss) {
    if (step == log->validated_step) return;
    add_point(log, true, (CurvePoint){(double)step, loss});
    Error error;
    if (log->metrics.path && !metrics_write_validation(&log->metrics, step, loss, &error))
        complain(log, &error);
}

static bool sync_lines(RunLog *log, Error *error) {
    if (!log->metrics.path) return true;
    if (file_is_still_at_its_path(&log->metrics.file)) return metrics_sync(&log->metrics, error);
    warning("%s has been removed or replaced, so it lacks the steps since then", log->path);
    metrics_close(&log->metrics);
    return folder_create(log->folder, error) &&
           metrics_open(&log->metrics, log->path, INT64_MAX, error);
}

static void draw(RunLog *log) {
    RunCurves curves = {log->folder, sketch_means(&log->training),
                        sketch_extremes(&log->validation), sketch_extremes(&log->training)};
    char *path = path_join(log->folder, PLOT_FILE);
    Error error;
    bool ok = plot_write_losses(path, &curves, 1, &error);
    if (!ok && !log->plot_has_failed)
        warning("%s; training goes on without its plot", error.message);
    log->plot_has_failed = !ok;
    free(path);
    metrics_free_curves(&curves);
}

void run_log_save(RunLog *log) {
    Error error;
    if (!sync_lines(log, &error)) complain(log, &error);
    draw(log);
}

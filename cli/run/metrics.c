#include "cli/run/metrics.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/list.h"

enum { WINDOW_BYTES = 16384 }; // far longer than any line of ours

// Takes a line that is whole JSON with a step. `end` is the offset just past its newline.
typedef void LineVisitor(void *context, const Json *line, int64_t step, int64_t end);

static void visit_line(LineVisitor *visit, void *context, const char *text, int64_t bytes,
                       int64_t end) {
    Json line;
    Error ignored;
    if (!json_parse(&line, text, bytes, "", &ignored)) return;
    int64_t step = 0;
    if (json_get_integer(&step, &line, "step", 0, INT64_MAX, &ignored))
        visit(context, &line, step, end);
    json_free(&line);
}

// Reads through a window, so that a long run takes no more memory to resume than a short one.
static bool visit_lines(LineVisitor *visit, void *context, const char *path, Error *error) {
    File file;
    if (!file_open(&file, path, FILE_READ, error)) return false;
    char window[WINDOW_BYTES];
    bool ok = true;
    for (int64_t offset = 0; ok && offset < file.bytes;) {
        int64_t bytes = smaller(WINDOW_BYTES, file.bytes - offset);
        ok = file_read_at(window, &file, offset, bytes, error);
        int64_t used = 0;
        for (const char *newline; ok && (newline = memchr(window + used, '\n', bytes - used));) {
            int64_t length = newline + 1 - (window + used);
            visit_line(visit, context, window + used, length, offset + used + length);
            used += length;
        }
        offset += used > 0 ? used : bytes;
    }
    file_close(&file);
    return ok;
}

typedef struct {
    int64_t steps_done;
    MetricsCut *cut;
} CutSearch;

static void find_cut(void *context, const Json *line, int64_t step, int64_t end) {
    (void)line;
    CutSearch *search = context;
    MetricsCut *cut = search->cut;
    if (step > search->steps_done) cut->last_dropped_step = step;
    if (cut->last_dropped_step == 0 && search->steps_done > 0) cut->bytes = end;
}

bool metrics_find_cut(MetricsCut *cut, const char *path, int64_t steps_done, Error *error) {
    *cut = (MetricsCut){0};
    return file_is_missing(path) ||
           visit_lines(find_cut, &(CutSearch){steps_done, cut}, path, error);
}

// The lines are in the order of the steps, so what is to be dropped is a tail. One truncation
// drops it atomically, and needs no room on the disk.
static bool drop_tail(const Metrics *metrics, int64_t bytes, Error *error) {
    return ftruncate(metrics->file.descriptor, bytes) == 0 ||
           error_set(error, "%s: cannot shorten it: %s", metrics->path, strerror(errno));
}

bool metrics_open(Metrics *metrics, const char *path, int64_t bytes, Error *error) {
    *metrics = (Metrics){.path = heap_format("%s", path)};
    if (file_open(&metrics->file, metrics->path, FILE_APPEND, error) &&
        (metrics->file.bytes <= bytes || drop_tail(metrics, bytes, error)))
        return true;
    metrics_close(metrics);
    return false;
}

static void begin_line(Metrics *metrics, int64_t step) {
    json_writer_clear(&metrics->line);
    json_begin_object(&metrics->line, NULL);
    json_write_integer(&metrics->line, "step", step);
}

static bool end_line(Metrics *metrics, Error *error) {
    json_end_object(&metrics->line);
    int64_t end = lseek(metrics->file.descriptor, 0, SEEK_END);
    if (file_write(&metrics->file, metrics->line.text, metrics->line.bytes, error)) return true;
    Error ignored; // report the write's error; a resume drops the torn line anyway
    drop_tail(metrics, end, &ignored);
    return false;
}

// Below a microsecond a wall time is noise.
static double to_microsecond(double ms) {
    return round(ms * 1000) / 1000;
}

bool metrics_write_step(Metrics *metrics, const StepMetrics *step, Error *error) {
    JsonWriter *line = &metrics->line;
    begin_line(metrics, step->step);
    json_write_double(line, "loss", step->loss);
    json_write_double(line, "lr", step->lr);
    json_write_double(line, "grad_norm", step->grad_norm);
    json_write_double(line, "step_ms", to_microsecond(step->step_ms));
    json_write_double(line, "optimizer_ms", to_microsecond(step->optimizer_ms));
    if (step->skipped) json_write_bool(line, "skipped", true);
    return end_line(metrics, error);
}

bool metrics_write_validation(Metrics *metrics, int64_t step, double loss, Error *error) {
    begin_line(metrics, step);
    json_write_double(&metrics->line, "val_loss", loss);
    return end_line(metrics, error);
}

bool metrics_sync(const Metrics *metrics, Error *error) {
    return file_sync(&metrics->file, error);
}

void metrics_close(Metrics *metrics) {
    file_close(&metrics->file);
    json_writer_free(&metrics->line);
    free(metrics->path);
    *metrics = (Metrics){0};
}

typedef struct {
    LossTaker *take;
    void *context;
} LossSearch;

static void find_losses(void *context, const Json *line, int64_t step, int64_t end) {
    (void)end;
    const LossSearch *search = context;
    for (int is_validation = 0; is_validation <= 1; is_validation++) {
        const Json *value = json_find(line, is_validation ? "val_loss" : "loss");
        double loss = 0;
        Error ignored;
        if (value && json_get_double(&loss, value, NULL, &ignored) && isfinite(loss))
            search->take(search->context, is_validation, (CurvePoint){(double)step, loss});
    }
}

bool metrics_visit(LossTaker *take, void *context, const char *path, Error *error) {
    return visit_lines(find_losses, &(LossSearch){take, context}, path, error);
}

static void add_point(void *context, bool is_validation, CurvePoint point) {
    RunCurves *curves = context;
    Curve *curve = is_validation ? &curves->validation : &curves->training;
    curve->points = list_grow(curve->points, curve->count, sizeof *curve->points);
    curve->points[curve->count++] = point;
}

bool metrics_read(RunCurves *curves, const char *path, Error *error) {
    RunCurves read = {0};
    bool ok = metrics_visit(add_point, &read, path, error);
    if (!ok) metrics_free_curves(&read);
    curves->training = read.training;
    curves->validation = read.validation;
    curves->extremes = (Curve){0};
    return ok;
}

void metrics_free_curves(RunCurves *curves) {
    free(curves->training.points);
    free(curves->validation.points);
    free(curves->extremes.points);
    curves->training = curves->validation = curves->extremes = (Curve){0};
}

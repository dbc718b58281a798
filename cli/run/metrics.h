// metrics.jsonl: a line of JSON for each step and for each validation, in the order of the steps.
//
//   {"step":1,"loss":5.54,"lr":1e-05,"grad_norm":3.2,"step_ms":21.4,"optimizer_ms":0.4}
//   {"step":250,"val_loss":2.41}
#pragma once

#include "core/io/file.h"
#include "core/io/json.h"

typedef struct {
    char *path;
    File file;
    JsonWriter line;
} Metrics;

// A value that is not finite is written as null.
typedef struct {
    int64_t step;
    double loss, lr, grad_norm, step_ms, optimizer_ms;
    bool skipped;
} StepMetrics;

// So that no step is logged twice, a resume drops the later lines, and a torn last one.
typedef struct {
    int64_t bytes;             // that stay
    int64_t last_dropped_step; // or 0
} MetricsCut;

bool metrics_find_cut(MetricsCut *cut, const char *path, int64_t steps_done, Error *error);

// Opens the file to append to at most its first `bytes`, creating it if need be.
bool metrics_open(Metrics *metrics, const char *path, int64_t bytes, Error *error);

// Each appends a whole line or nothing, from a buffer that is used again.
bool metrics_write_step(Metrics *metrics, const StepMetrics *step, Error *error);
bool metrics_write_validation(Metrics *metrics, int64_t step, double loss, Error *error);

// Makes the lines durable. Call it before publishing a checkpoint, which must not be ahead of them.
bool metrics_sync(const Metrics *metrics, Error *error);
void metrics_close(Metrics *metrics); // also of a zeroed Metrics

typedef struct {
    double step, loss;
} CurvePoint;

typedef struct {
    CurvePoint *points; // in the order of the steps
    int64_t count;
} Curve;

typedef struct {
    const char *name; // for a legend; the caller's to set and to keep
    Curve training, validation;
    Curve extremes; // of the training loss, if `training` holds only its means; else empty
} RunCurves;

typedef void LossTaker(void *context, bool is_validation, CurvePoint point);

// Both read the finite losses. The run may still be writing: a line that is incomplete is skipped.
bool metrics_visit(LossTaker *take, void *context, const char *path, Error *error);
bool metrics_read(RunCurves *curves, const char *path, Error *error);
void metrics_free_curves(RunCurves *curves);

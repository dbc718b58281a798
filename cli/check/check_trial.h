// One operation on the same random operands, first by the reference and then by the subject. A case
// is a function that is called once for each: it asks for its operands, in the same order both
// times, and then runs the operation in `while (trial_again(trial))`.
//
// The reference holds every operand as fp32, with the values that the subject's format gives it. It
// may also hold fewer rows or columns, which the subject's operand then repeats. So a slow
// reference can judge every element of a large result.
//
// The error is the largest, over every run of 128 elements in a row, of |found - wanted| / |wanted|
// in the Euclidean norm. A run that is nearly zero is measured against the array's mean magnitude.
#pragma once

#include "cli/check/check.h"

typedef struct {
    int64_t rows, columns, stride;
} Matrix;

static inline Matrix matrix_dense(int64_t rows, int64_t columns) {
    return (Matrix){rows, columns, columns};
}

// A prime, so that no two rows of a matrix are alike.
enum { NOISE_PERIOD = 100003 };

// Uniform in [-size, size] and exact in `format`, repeating after NOISE_PERIOD. `number` is the
// seed.
void noise_draw(float *out, int64_t count, uint32_t number, float size, Format format);

typedef struct Trial Trial;

typedef void TrialCase(Trial *trial, const Backend *backend, const void *details);

// Runs a case and reports it. `result` supplies the name and the work.
void trial_run(const Checker *checker, CheckResult result, TrialCase *run_case,
               const void *details);

// `count` for the subject, and at most `period` for the reference.
int64_t trial_repeat(const Trial *trial, int64_t count, int64_t period);

// Uniform in [-size, size].
Array trial_random(Trial *trial, Format format, Matrix matrix, float size);

// at(details, 0), at(details, 1)...
typedef int64_t IntegerAt(const void *details, int64_t i);
const int32_t *trial_integers(Trial *trial, int64_t count, IntegerAt *at, const void *details);

// Token ids below `vocab`.
const int32_t *trial_ids(Trial *trial, int64_t count, int64_t vocab);

// Filled with NaN, so that an element which is not written is noticed.
Array trial_blank(Trial *trial, Format format, Matrix matrix);

// Marks an operand as a result, and returns it.
Array trial_judge(Trial *trial, Array operand);

// A blank that is a result.
static inline Array trial_result(Trial *trial, Format format, Matrix matrix) {
    return trial_judge(trial, trial_blank(trial, format, matrix));
}

// For an input that another operation makes: the reference has just filled a blank operand, and
// both sides are to read that, rounded to the subject's format.
bool trial_is_reference(const Trial *trial);
void trial_adopt(Trial *trial, Array operand);

// The first run is compared, and any later ones are timed.
bool trial_again(Trial *trial);

#include "cli/check/check_trial.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "cli/machine/footprint.h"
#include "core/clock.h"
#include "core/heap.h"
#include "core/team.h"

enum { MOST_OPERANDS = 12, RUN_ELEMENTS = 128, PIECE_ELEMENTS = 1 << 20 };
enum { SLOW_MS = 30 }; // a slower operation is timed only once

typedef struct {
    Format format;         // the subject's
    Matrix period;         // the reference's shape
    float *given, *wanted; // `given` is NULL for a blank, and `wanted` unless it is a result

    // On the back end that is running: the reference, then the subject.
    Array array;
    Matrix matrix;
    bool is_judged;
} Operand;

struct Trial {
    const Backend *backend;
    bool is_reference;
    Operand operands[MOST_OPERANDS];
    int count;
    int runs, timed_runs;
    double started_ms;
    CheckResult result;
};

static int64_t elements_of(Matrix matrix) {
    return matrix.rows * matrix.stride;
}

bool trial_is_reference(const Trial *trial) {
    return trial->is_reference;
}

int64_t trial_repeat(const Trial *trial, int64_t count, int64_t period) {
    return trial->is_reference ? smaller(count, period) : count;
}

// ---- Operands

static Operand *take_operand(Trial *trial, Format format, Matrix matrix) {
    assert(trial->count < MOST_OPERANDS);
    Operand *operand = &trial->operands[trial->count++];
    if (trial->is_reference) *operand = (Operand){.format = format, .period = matrix};
    operand->matrix = matrix;
    operand->array.format = trial->is_reference ? FORMAT_FP32 : format;
    int64_t bytes = elements_of(matrix) * format_bytes(operand->array.format);
    operand->array.data = trial->backend->allocate(SPACE_DEVICE, bytes);
    if (!operand->array.data)
        fail("out of memory: the check of %s cannot allocate %s on %s; make room, or lower --batch",
             trial->result.name, size_text(bytes).text, trial->backend->name);
    return operand;
}

static Operand *find_operand(Trial *trial, Array array) {
    Operand *operand = trial->operands;
    while (operand->array.data != array.data) operand++;
    return operand;
}

// Bytes of all ones are NaN in every format. They fill a blank, and the padding of rows.
static void write_row(Array piece, int64_t row, const Operand *operand, int64_t number) {
    Matrix period = operand->period;
    int64_t start = row * operand->matrix.stride;
    int64_t columns = operand->given ? operand->matrix.columns : 0;
    for (int64_t first = 0; first < columns; first += period.columns) {
        const float *given = operand->given + number % period.rows * period.stride;
        int64_t count = smaller(period.columns, columns - first);
        for (int64_t i = 0; i < count; i++) array_store(piece, start + first + i, given[i]);
    }
    int64_t bytes = format_bytes(piece.format);
    memset((char *)piece.data + (start + columns) * bytes, 0xff,
           (operand->matrix.stride - columns) * bytes);
}

static int64_t rows_in_piece(Matrix matrix) {
    return smaller(matrix.rows, larger(1, PIECE_ELEMENTS / matrix.stride));
}

static Array allocate_piece(const Operand *operand, int64_t rows) {
    Format format = operand->array.format;
    return (Array){heap_resize(NULL, rows * operand->matrix.stride, format_bytes(format)), format};
}

// Some rows of an operand, from row `top` on, in host memory.
typedef struct {
    const Operand *operand;
    Array array;
    int64_t top;
    float magnitude; // for a comparison: that of the wanted values
    float *errors;   // and each row's worst
} Piece;

static void write_piece_row(const void *context, int64_t row) {
    const Piece *piece = context;
    write_row(piece->array, row, piece->operand, piece->top + row);
}

// A piece of whole periods is written once, and sent again and again.
static Array upload(const Trial *trial, const Operand *operand) {
    Matrix matrix = operand->matrix;
    int64_t period = operand->given ? operand->period.rows : 1;
    int64_t most_rows = rows_in_piece(matrix);
    bool repeats = period <= most_rows;
    if (repeats) most_rows -= most_rows % period;
    Array piece = allocate_piece(operand, most_rows);
    for (int64_t top = 0; top < matrix.rows; top += most_rows) {
        int64_t rows = smaller(most_rows, matrix.rows - top);
        int64_t new_rows = top > 0 && repeats ? 0 : rows;
        team_for(new_rows, write_piece_row, &(Piece){operand, piece, .top = top});
        trial->backend->copy_now(array_from(operand->array, top * matrix.stride).data, piece.data,
                                 rows * matrix.stride * format_bytes(piece.format));
    }
    free(piece.data);
    return operand->array;
}

static float *download_floats(const Trial *trial, const Operand *operand) {
    int64_t count = elements_of(operand->matrix);
    float *values = heap_resize(NULL, count, sizeof(float));
    trial->backend->copy_now(values, operand->array.data, count * (int64_t)sizeof(float));
    return values;
}

void noise_draw(float *out, int64_t count, uint32_t number, float size, Format format) {
    int64_t drawn = smaller(count, NOISE_PERIOD);
    for (int64_t first = 0; first < drawn; first += 4) {
        RandomBits bits = random_bits((RandomKey){.tensor = number}, (uint64_t)first);
        for (int64_t i = first; i < smaller(first + 4, drawn); i++)
            out[i] = format_round((float)(2 * random_uniform(bits.word[i % 4]) - 1) * size, format);
    }
    for (int64_t first = drawn; first < count; first += drawn)
        memcpy(out + first, out, smaller(drawn, count - first) * sizeof(float));
}

Array trial_random(Trial *trial, Format format, Matrix matrix, float size) {
    Operand *operand = take_operand(trial, format, matrix);
    if (trial->is_reference) {
        operand->given = heap_resize(NULL, elements_of(matrix), sizeof(float));
        noise_draw(operand->given, elements_of(matrix), (uint32_t)trial->count, size, format);
    }
    return upload(trial, operand);
}

// An integer travels as the float that has its bits.
const int32_t *trial_integers(Trial *trial, int64_t count, IntegerAt *at, const void *details) {
    Operand *operand = take_operand(trial, FORMAT_FP32, matrix_dense(1, count));
    if (trial->is_reference) {
        operand->given = heap_allocate(count, sizeof(float));
        for (int64_t i = 0; i < count; i++)
            operand->given[i] = float_from_bits((uint32_t)at(details, i));
    }
    return upload(trial, operand).data;
}

// Every other id is among the first few, as the frequent tokens of a text are.
static int64_t draw_id(const void *vocab, int64_t i) {
    uint32_t word = random_bits((RandomKey){.purpose = RANDOM_SHUFFLE}, (uint64_t)i).word[0];
    return word % (i % 2 ? 3 : *(const int64_t *)vocab);
}

const int32_t *trial_ids(Trial *trial, int64_t count, int64_t vocab) {
    return trial_integers(trial, count, draw_id, &vocab);
}

Array trial_blank(Trial *trial, Format format, Matrix matrix) {
    return upload(trial, take_operand(trial, format, matrix));
}

Array trial_judge(Trial *trial, Array operand) {
    find_operand(trial, operand)->is_judged = true;
    return operand;
}

void trial_adopt(Trial *trial, Array operand) {
    Operand *made = find_operand(trial, operand);
    made->given = download_floats(trial, made);
    for (int64_t i = 0; i < elements_of(made->matrix); i++)
        made->given[i] = format_round(made->given[i], made->format);
    upload(trial, made);
}

// ---- The comparison

// One ulp of a 16-bit format; the final rounding uses about a fifth of that. fp32 gets what a long
// sum may lose on tensor cores, which truncate as they add.
static double limit_of(Format format) {
    return format == FORMAT_BF16 ? 0x1p-7 : format == FORMAT_FP16 ? 0x1p-10 : 0x1p-12;
}

static float mean_magnitude(const Operand *operand) {
    Matrix period = operand->period;
    double sum = 0;
    for (int64_t row = 0; row < period.rows; row++)
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < period.columns; i++)
            sum += (double)fabsf(operand->wanted[row * period.stride + i]);
    return (float)(sum / (double)(period.rows * period.columns));
}

static float error_of_run(Array found, const float *wanted, int64_t count, float least_magnitude) {
    float differences = 0, squares = 0;
#pragma omp simd reduction(+ : differences, squares)
    for (int64_t i = 0; i < count; i++) {
        float difference = array_load(found, i) - wanted[i];
        differences += difference * difference;
        squares += wanted[i] * wanted[i];
    }
    if (differences == 0) return 0;
    float error =
        sqrtf(differences / fmaxf(squares, (float)count * least_magnitude * least_magnitude));
    return isnan(error) ? INFINITY : error;
}

// A result repeats only in its rows.
static void compare_piece_row(const void *context, int64_t row) {
    const Piece *piece = context;
    Matrix matrix = piece->operand->matrix;
    Matrix period = piece->operand->period;
    const float *wanted = piece->operand->wanted + (piece->top + row) % period.rows * period.stride;
    float worst = 0;
    for (int64_t first = 0; first < matrix.columns; first += RUN_ELEMENTS)
        worst =
            fmaxf(worst, error_of_run(array_from(piece->array, row * matrix.stride + first),
                                      wanted + first, smaller(RUN_ELEMENTS, matrix.columns - first),
                                      piece->magnitude));
    piece->errors[row] = worst;
}

static float error_of(const Trial *trial, const Operand *operand) {
    Matrix matrix = operand->matrix;
    assert(matrix.columns == operand->period.columns);
    float magnitude = mean_magnitude(operand);
    float worst = 0;
    int64_t most_rows = rows_in_piece(matrix);
    Array piece = allocate_piece(operand, most_rows);
    float *errors = heap_allocate(most_rows, sizeof(float));
    for (int64_t top = 0; top < matrix.rows; top += most_rows) {
        int64_t rows = smaller(most_rows, matrix.rows - top);
        trial->backend->copy_now(piece.data, array_from(operand->array, top * matrix.stride).data,
                                 rows * matrix.stride * format_bytes(piece.format));
        team_for(rows, compare_piece_row, &(Piece){operand, piece, top, magnitude, errors});
        for (int64_t row = 0; row < rows; row++) worst = fmaxf(worst, errors[row]);
    }
    free(errors);
    free(piece.data);
    return worst;
}

// Of several results, the one that is nearest to its limit is reported.
static void judge(Trial *trial, Operand *operand) {
    if (trial->is_reference) {
        operand->wanted = download_floats(trial, operand);
        return;
    }
    CheckResult *result = &trial->result;
    double error = (double)error_of(trial, operand);
    double limit = limit_of(operand->format);
    if (result->limit > 0 && error / limit <= result->error / result->limit) return;
    result->error = error;
    result->limit = limit;
}

// ---- The runs

static void stop_clock(Trial *trial, int runs) {
    trial->backend->synchronize();
    trial->result.milliseconds = (clock_ms() - trial->started_ms) / runs;
}

bool trial_again(Trial *trial) {
    int done = trial->runs++;
    if (done == 1) {
        stop_clock(trial, 1);
        if (trial->result.milliseconds > SLOW_MS)
            trial->timed_runs = (int)smaller(trial->timed_runs, 1);
        for (int i = 0; i < trial->count; i++)
            if (trial->operands[i].is_judged) judge(trial, &trial->operands[i]);
    }
    if (done <= 1) trial->started_ms = clock_ms();
    if (done <= trial->timed_runs) return true;
    if (done > 1) stop_clock(trial, trial->timed_runs);
    return false;
}

void trial_run(const Checker *checker, CheckResult result, TrialCase *run_case,
               const void *details) {
    Trial trial = {.result = result};
    for (int side = 0; side < 2; side++) {
        trial.is_reference = side == 0;
        trial.backend = trial.is_reference ? checker->reference : checker->subject;
        trial.timed_runs = trial.is_reference ? 0 : checker->size.timed_runs;
        trial.count = trial.runs = 0;
        run_case(&trial, trial.backend, details);
        for (const Operand *x = trial.operands; x < trial.operands + trial.count; x++)
            trial.backend->release(SPACE_DEVICE, x->array.data,
                                   elements_of(x->matrix) * format_bytes(x->array.format));
    }
    for (int i = 0; i < trial.count; i++) {
        free(trial.operands[i].given);
        free(trial.operands[i].wanted);
    }
    checker->report(checker->context, &trial.result);
}

#include "test/reference/adamw.h"

#include <float.h>
#include <inttypes.h>

#include "core/heap.h"

// The relative error of a handful of fp32 operations, and the size below which a moment may vanish.
static const double slack = 8 * 0x1p-24;
static const double tiny = (double)FLT_MIN;

// ---- Decoding ----

// A book's fractions rise with the entry's number.
typedef enum { BOOK_M4, BOOK_M8, BOOK_RATIO4, BOOK_V4, BOOK_V8, BOOK_ROOT4 } Book;

static int book_entries(Book book) {
    return book == BOOK_M8 ? 255 : book == BOOK_V8 ? 256 : 16;
}

static double book_fraction(Book book, int entry) {
    static const double paper[16] = {-0.8875, -0.6625, -0.4375, -0.2125, -0.0775, -0.0325,
                                     -0.0055, 0,       0.0055,  0.0325,  0.0775,  0.2125,
                                     0.4375,  0.6625,  0.8875,  1};
    double bent = (entry - 127) / 127.0;
    switch (book) {
    case BOOK_M4: return paper[entry];
    case BOOK_M8: return bent / (2 - fabs(bent));
    case BOOK_RATIO4: return (entry - 7) / 8.0;
    case BOOK_V4: return (entry + 1) / 16.0;
    case BOOK_ROOT4: return (entry + 1) * (entry + 1) / 256.0;
    default: return (entry + 1) * (entry + 1) / 65536.0;
    }
}

static bool is_ratio(Encoding encoding) {
    return encoding == ENCODING_8BIT_RATIO || encoding == ENCODING_4BIT_RATIO;
}

static bool has_maxima(Encoding v) {
    return v == ENCODING_4BIT || v == ENCODING_4BIT_ROOT;
}

static bool has_codes(Encoding encoding) {
    return encoding == ENCODING_8BIT || encoding == ENCODING_4BIT_BLOCK || is_ratio(encoding) ||
           has_maxima(encoding);
}

static Encoding encoding_of(const AdamWRig *rig, StateArray array) {
    return array == STATE_M ? rig->trial.recipe.m : rig->trial.recipe.v;
}

static Book book_of(const AdamWRig *rig, StateArray array) {
    switch (encoding_of(rig, array)) {
    case ENCODING_8BIT: return array == STATE_M ? BOOK_M8 : BOOK_V8;
    case ENCODING_8BIT_RATIO: return BOOK_M8;
    case ENCODING_4BIT_RATIO: return BOOK_RATIO4;
    case ENCODING_4BIT_ROOT: return BOOK_ROOT4;
    default: return array == STATE_M ? BOOK_M4 : BOOK_V4;
    }
}

static int stored_entry(const AdamWRig *rig, StateArray array, int64_t index) {
    const uint8_t *bytes = rig->state[array];
    if (book_of(rig, array) == BOOK_M8) return (int8_t)bytes[index] + 127;
    if (book_of(rig, array) == BOOK_V8) return bytes[index];
    return index % 2 == 0 ? bytes[index / 2] % 16 : bytes[index / 2] / 16;
}

double reference_margin(const AdamWRig *rig, float margin) {
    return rig->trial.recipe.v == ENCODING_4BIT_ROOT ? pow(16 * (double)margin, 2) : (double)margin;
}

static double stored_scale(const AdamWRig *rig, StateArray array, int64_t index) {
    int64_t columns = rig->trial.columns;
    if (array != STATE_M && has_maxima(rig->trial.recipe.v))
        return reference_margin(rig,
                                fminf(rig->row[index / columns], rig->column[index % columns]));
    const float *scales = rig->state[array == STATE_M ? STATE_M_SCALE : STATE_V_SCALE];
    return (double)scales[index / 128];
}

static double stored_number(void *data, Format format, int64_t index) {
    return (double)array_load((Array){data, format}, index);
}

static Format moment_format(Encoding encoding) {
    return encoding == ENCODING_FP32 ? FORMAT_FP32 : FORMAT_BF16;
}

static double stored_moment(const AdamWRig *rig, StateArray array, int64_t index) {
    if (!rig->state[array]) return 0;
    Encoding encoding = encoding_of(rig, array);
    if (!has_codes(encoding))
        return stored_number(rig->state[array], moment_format(encoding), index);
    return book_fraction(book_of(rig, array), stored_entry(rig, array, index)) *
           stored_scale(rig, array, index);
}

// What one unit of a split master's byte stands for: 1/127 of half the bf16 ulp of `weight`.
static double split_unit(double weight) {
    return ldexp(1, ilogb(fmax(fabs(weight), tiny)) - 8) / 127;
}

double reference_weight(const AdamWRig *rig, int64_t index) {
    double master = (double)array_load(adamw_rig_master(rig), index);
    void *residual = rig->state[STATE_RESIDUAL];
    if (rig->trial.recipe.master == MASTER_SPLIT)
        return master + split_unit(master) * ((const int8_t *)residual)[index];
    return master + (residual ? stored_number(residual, FORMAT_BF16, index) : 0);
}

// 0 unless v is factored.
static double stored_row_mean(const AdamWRig *rig) {
    double mean = 0;
    for (int64_t r = 0; rig->trial.recipe.v == ENCODING_FACTORED && r < rig->trial.rows; r++)
        mean += (double)rig->row[r] / (double)rig->trial.rows;
    return mean;
}

// The root of the stored v, which a ratio is over. Decoded in fp32, v may be subnormal.
static Bounded stored_root(const AdamWRig *rig, int64_t index, double row_mean) {
    double v = stored_moment(rig, STATE_V, index), underflow = (double)FLT_TRUE_MIN;
    if (row_mean > 0) {
        double column = (double)rig->column[index % rig->trial.columns];
        v = (double)rig->row[index / rig->trial.columns] / row_mean * column;
        underflow *= 1 + column;
    }
    if (v == 0) return (Bounded){0, 0};
    return (Bounded){sqrt(v), (slack * v + underflow) / sqrt(v)};
}

static Bounded stored_first_moment(const AdamWRig *rig, int64_t index, double row_mean) {
    double stored = stored_moment(rig, STATE_M, index);
    if (!is_ratio(rig->trial.recipe.m)) return (Bounded){stored, 0};
    Bounded root = stored_root(rig, index, row_mean);
    return (Bounded){stored * root.value, fabs(stored) * root.error};
}

double reference_first_moment(const AdamWRig *rig, int64_t index) {
    return stored_first_moment(rig, index, stored_row_mean(rig)).value;
}

double reference_second_moment(const AdamWRig *rig, int64_t index) {
    return pow(stored_root(rig, index, stored_row_mean(rig)).value, 2);
}

// ---- The step ----

static Bounded average(double beta, double old, Bounded x) {
    double size = beta * fabs(old) + (1 - beta) * fabs(x.value);
    return (Bounded){beta * old + (1 - beta) * x.value, (1 - beta) * x.error + slack * size + tiny};
}

static Bounded square(Bounded x) {
    return (Bounded){x.value * x.value, x.error * (2 * fabs(x.value) + x.error)};
}

static Bounded greater(Bounded a, Bounded b) {
    return (Bounded){fmax(a.value, b.value), fmax(a.error, b.error)};
}

static void add_share(Bounded *mean, Bounded x, int64_t count) {
    mean->value += x.value / (double)count;
    mean->error += (x.error + slack * x.value) / (double)count;
}

// The gradient as the moments see it. The caller frees it.
static Bounded *effective_gradient(double *norm, const AdamWRig *rig) {
    const RuleSettings *rule = &rig->trial.rule;
    Bounded *g = heap_allocate(rig->count, sizeof *g);
    double squares = 0;
    for (int64_t i = 0; i < rig->count; i++) {
        g[i].value = (double)array_load(rig->gradient, i) / rig->trial.loss_scale;
        squares += g[i].value * g[i].value;
    }
    *norm = sqrt(squares);
    double factor = rule->clip > 0 ? fmin(1, rule->clip / (*norm + 1e-6)) : 1;
    for (int64_t i = 0; i < rig->count; i++) {
        double clipped = g[i].value * (rule->maximize ? -factor : factor);
        double penalty = rule->l2 ? rule->weight_decay * reference_weight(rig, i) : 0;
        g[i] = (Bounded){clipped + penalty, slack * (fabs(clipped) + fabs(penalty))};
    }
    return g;
}

static void step_factored(ReferenceStep *step, const AdamWRig *rig, const Bounded *g) {
    int64_t rows = rig->trial.rows, columns = rig->trial.columns;
    double beta2 = rig->trial.rule.beta2;
    for (int64_t i = 0; i < rig->count; i++) {
        add_share(&step->row[i / columns], square(g[i]), columns);
        add_share(&step->column[i % columns], square(g[i]), rows);
    }
    Bounded mean = {0, 0};
    for (int64_t r = 0; r < rows; r++) {
        step->row[r] = average(beta2, (double)rig->row[r], step->row[r]);
        add_share(&mean, step->row[r], rows);
    }
    for (int64_t c = 0; c < columns; c++)
        step->column[c] = average(beta2, (double)rig->column[c], step->column[c]);
    for (int64_t i = 0; i < rig->count && mean.value > tiny; i++) {
        Bounded row = step->row[i / columns], column = step->column[i % columns];
        double v = row.value * column.value / mean.value;
        double error = row.error * column.value + row.value * column.error + v * mean.error;
        step->v[i] = (Bounded){v, error / mean.value};
    }
}

static void step_second_moment(ReferenceStep *step, const AdamWRig *rig, const Bounded *g) {
    int64_t columns = rig->trial.columns;
    for (int64_t i = 0; i < rig->count; i++) {
        Bounded v = average(rig->trial.rule.beta2, stored_moment(rig, STATE_V, i), square(g[i]));
        step->v[i] = v;
        step->vmax[i] = greater(v, (Bounded){stored_moment(rig, STATE_VMAX, i), 0});
        step->row[i / columns] = greater(step->row[i / columns], v);
        step->column[i % columns] = greater(step->column[i % columns], v);
    }
}

ReferenceStep reference_adamw_step(const AdamWRig *rig) {
    const Trial *trial = &rig->trial;
    const RuleSettings *rule = &trial->rule;
    ReferenceStep step = {
        .w = heap_allocate(4 * rig->count + trial->rows + trial->columns, sizeof(Bounded))};
    step.m = step.w + rig->count;
    step.v = step.m + rig->count;
    step.vmax = step.v + rig->count;
    step.row = step.vmax + rig->count;
    step.column = step.row + trial->rows;

    Bounded *g = effective_gradient(&step.norm, rig);
    (trial->recipe.v == ENCODING_FACTORED ? step_factored : step_second_moment)(&step, rig, g);
    bool has_m = trial->recipe.m != ENCODING_NONE;
    double c1 = rule->no_bias_correction || !has_m ? 1 : 1 - pow(rule->beta1, rig->updates + 1);
    double c2 = rule->no_bias_correction ? 1 : 1 - pow(rule->beta2, rig->updates + 1);
    double row_mean = stored_row_mean(rig);
    for (int64_t i = 0; i < rig->count; i++) {
        Bounded old = stored_first_moment(rig, i, row_mean);
        Bounded m = has_m ? average(rule->beta1, old.value, g[i]) : g[i];
        m.error += rule->beta1 * old.error;
        Bounded v = trial->recipe.amsgrad ? step.vmax[i] : step.v[i];
        double move = trial->lr / c1 * m.value / (sqrt(v.value / c2) + rule->eps);
        double most = trial->lr / c1 * (fabs(m.value) + m.error) /
                      (sqrt(fmax(0, v.value - v.error) / c2) + rule->eps);
        double w = reference_weight(rig, i) * (rule->l2 ? 1 : 1 - trial->lr * rule->weight_decay);
        step.m[i] = m;
        step.w[i] = (Bounded){w - move, most - fabs(move) + slack * (fabs(w) / 2 + most)};
    }
    free(g);
    return step;
}

// ---- The check ----

typedef enum { DOWN, NEAREST, UP } Direction;

static double round_to_format(double x, Format format, Direction direction) {
    if (format == FORMAT_FP32) return x;
    int exponent;
    frexp(x, &exponent);
    double unit = format == FORMAT_BF16 ? fmax(ldexp(1, exponent - 8), 0x1p-133)
                                        : fmax(ldexp(1, exponent - 11), 0x1p-24);
    return unit * (direction == DOWN ? floor : direction == UP ? ceil : nearbyint)(x / unit);
}

static int round_to_entry(double fraction, Book book, Direction direction) {
    if (book == BOOK_M8 && direction == NEAREST) // it is defined to round after bending
        return 127 + (int)nearbyint(127 * 2 * fraction / (1 + fabs(fraction)));
    int low = 0, high = book_entries(book) - 1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(book_fraction(book, middle) <= fraction ? &low : &high) = middle;
    }
    double below = fraction - book_fraction(book, low),
           above = book_fraction(book, high) - fraction;
    if (below <= 0) return low;
    if (above <= 0) return high;
    return direction == DOWN || (direction == NEAREST && below <= above) ? low : high;
}

static void check_between(const char *what, int64_t index, double found, double low, double high) {
    CHECK_THAT(found >= low && found <= high, "%s[%" PRId64 "] is %.9g, not from %.9g to %.9g",
               what, index, found, low, high);
}

static void check_number(const char *what, Array array, int64_t index, Bounded x, bool stochastic) {
    check_between(what, index, (double)array_load(array, index),
                  round_to_format(x.value - x.error, array.format, stochastic ? DOWN : NEAREST),
                  round_to_format(x.value + x.error, array.format, stochastic ? UP : NEAREST));
}

// `dropped` is what rounding took from the master.
static void check_residual(const AdamWRig *rig, int64_t index, double master, Bounded dropped,
                           bool stochastic) {
    void *residual = rig->state[STATE_RESIDUAL];
    if (rig->trial.recipe.master == MASTER_KAHAN) {
        check_number("residual", (Array){residual, FORMAT_BF16}, index, dropped, stochastic);
        return;
    }
    double units = dropped.value / split_unit(master);
    double error = dropped.error / split_unit(master) + slack * fabs(units);
    check_between("residual", index, ((const int8_t *)residual)[index],
                  fmax(-127, (stochastic ? floor : nearbyint)(units - error)),
                  fmin(127, (stochastic ? ceil : nearbyint)(units + error)));
}

static void check_weights(const AdamWRig *rig, const Bounded *w) {
    bool stochastic = rig->trial.rounding != ROUNDING_NEAREST;
    bool has_residual = rig->state[STATE_RESIDUAL] != NULL;
    for (int64_t i = 0; i < rig->count; i++) {
        double master = (double)array_load(adamw_rig_master(rig), i);
        check_number("master", adamw_rig_master(rig), i, w[i], stochastic && !has_residual);
        if (has_residual)
            check_residual(rig, i, master, (Bounded){w[i].value - master, w[i].error}, stochastic);
        if (rig->weights.data)
            check_number("weights", rig->weights, i, (Bounded){master, 0}, false);
    }
}

static void check_block_scale(const AdamWRig *rig, StateArray array, int64_t first,
                              const Bounded *x, bool is_signed) {
    double scale = stored_scale(rig, array, first);
    Bounded largest = {0, 0};
    bool is_an_element = false;
    for (int64_t i = first; i < smaller(first + 128, rig->count); i++) {
        largest = greater(largest, (Bounded){fabs(x[i].value), x[i].error});
        is_an_element |= fabs(scale - (is_signed ? x[i].value : fabs(x[i].value))) <= x[i].error;
    }
    CHECK_THAT(is_an_element, "the scale %.9g is none of its block's elements", scale);
    check_between("scale", first / 128, fabs(scale), largest.value - largest.error,
                  largest.value + largest.error);
}

static void check_code(const char *what, const AdamWRig *rig, StateArray array, int64_t index,
                       Bounded x, bool stochastic) {
    double scale = stored_scale(rig, array, index);
    if (scale == 0 || isinf(x.error)) return;
    Book book = book_of(rig, array);
    double fraction = x.value / scale;
    double error = x.error / fabs(scale) + slack * fabs(fraction);
    if (book == BOOK_RATIO4) error += 0x1p-24; // the code of zero is added in fp32
    bool is_nearest_zero =
        round_to_entry(fabs(fraction) + error, book, NEAREST) == round_to_entry(0, book, NEAREST);
    if (is_nearest_zero && array == STATE_M && !is_ratio(rig->trial.recipe.m)) stochastic = false;
    check_between(what, index, stored_entry(rig, array, index),
                  round_to_entry(fraction - error, book, stochastic ? DOWN : NEAREST),
                  round_to_entry(fraction + error, book, stochastic ? UP : NEAREST));
}

static void check_moment(const char *what, const AdamWRig *rig, StateArray array,
                         const Bounded *x) {
    if (!rig->state[array]) return;
    Encoding encoding = encoding_of(rig, array);
    Rounding rounding = rig->trial.rounding;
    if (!has_codes(encoding)) {
        Array stored = {rig->state[array], moment_format(encoding)};
        for (int64_t i = 0; i < rig->count; i++) {
            check_number(what, stored, i, x[i], rounding != ROUNDING_NEAREST);
            CHECK(fpclassify(array_load(stored, i)) != FP_SUBNORMAL);
        }
        return;
    }
    bool is_8bit_beside_ratio = encoding == ENCODING_8BIT && is_ratio(rig->trial.recipe.m);
    bool stochastic = is_ratio(encoding) || encoding == ENCODING_4BIT_ROOT || is_8bit_beside_ratio
                          ? rounding != ROUNDING_NEAREST
                          : array == STATE_M && rounding == ROUNDING_STOCHASTIC;
    bool is_signed = is_ratio(encoding) || (array == STATE_M && stochastic);
    for (int64_t i = 0; i < rig->count; i++) {
        if (i % 128 == 0 && (array == STATE_M || !has_maxima(encoding)))
            check_block_scale(rig, array, i, x, is_signed);
        check_code(what, rig, array, i, x[i], stochastic);
    }
    if (book_entries(book_of(rig, array)) == 16 && rig->count % 2 == 1)
        CHECK_EQUAL(stored_entry(rig, array, rig->count), 0);
}

static void check_margin(const char *what, const AdamWRig *rig, const float *margin,
                         const Bounded *x, int64_t count) {
    for (int64_t i = 0; margin && i < count; i++) {
        double error = x[i].error;
        if (rig->trial.recipe.v == ENCODING_4BIT_ROOT) error += 0x1p-23 * x[i].value; // a root
        check_between(what, i, reference_margin(rig, margin[i]), x[i].value - error,
                      x[i].value + error);
        CHECK(fpclassify(margin[i]) != FP_SUBNORMAL);
    }
}

// Divides each m by the root of the v that the rig has just stored. Where fp32 may have rounded
// that v to zero, the ratio is not known.
static void turn_to_ratios(Bounded *m, const AdamWRig *rig) {
    double row_mean = stored_row_mean(rig);
    for (int64_t i = 0; i < rig->count; i++) {
        Bounded root = stored_root(rig, i, row_mean);
        if (root.value > 0 && root.error >= root.value) {
            m[i] = (Bounded){0, HUGE_VAL};
        } else if (fabs(m[i].value) >= 0x1p60 * root.value) {
            m[i] = (Bounded){0, 0};
        } else {
            double most = (fabs(m[i].value) + m[i].error) / (root.value - root.error);
            m[i] = (Bounded){m[i].value / root.value, most - fabs(m[i].value) / root.value + tiny};
        }
    }
}

void reference_adamw_check(const AdamWRig *rig, ReferenceStep *step) {
    CHECK_NEAR(rig->clip.norm, step->norm, slack * step->norm + sqrt(tiny));
    check_margin("row", rig, rig->row, step->row, rig->trial.rows);
    check_margin("column", rig, rig->column, step->column, rig->trial.columns);
    check_moment("v", rig, STATE_V, step->v);
    if (is_ratio(rig->trial.recipe.m)) turn_to_ratios(step->m, rig);
    check_moment("m", rig, STATE_M, step->m);
    check_moment("vmax", rig, STATE_VMAX, step->vmax);
    check_weights(rig, step->w);
    free(step->w);
}

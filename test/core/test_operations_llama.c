// What Llama-style models add, on every back end against the reference: RMSNorm, rotary positions
// and SwiGLU.
#include "test/support/operands.h"

// RMSNorm has tokens * heads rows, and SwiGLU takes the whole as one run of numbers.
typedef struct {
    int64_t tokens, heads, width;
} Shape;

static const Shape shapes[] = {
    {1, 1, 1},    {3, 1, 7},     {1, 1, 2},      {5, 3, 6},     {4, 2, 16},    {3, 5, 65},
    {7, 3, 32},   {5, 2, 80},    {2, 9, 64},     {3, 2, 128},   {37, 4, 64},   {9, 8, 128},
    {17, 1, 576}, {9, 1, 263},   {2, 1, 4133},   {413, 5, 12},  {1, 1, 16386}, {70, 3, 96},
    {512, 9, 64}, {300, 8, 128}, {257, 1, 2048}, {67, 1, 8192}, {9001, 8, 10},
};

typedef void CaseCheck(const Backend *backend, Shape s, int number);

static void check_shapes(const Backend *backend, CaseCheck *check) {
    int number = 0;
    for (const Shape *s = shapes; s < shapes + LENGTH(shapes); s++) {
        int64_t work = CASE_WORK + s->tokens * s->heads * s->width * 6 * ELEMENT_WORK;
        for (int left = device_case_count(work, 5 * CASE_FORMATS); left > 0; left--) {
            check(backend, *s, number++);
            device_end_case();
        }
    }
}

static Case begin_case(const Backend *backend, Shape s, int number, bool is_exact) {
    Case trial = case_choose(backend, number, is_exact);
    test_note("%s: %d tokens, %d heads, width %d", trial.description, (int)s.tokens, (int)s.heads,
              (int)s.width);
    return trial;
}

typedef struct {
    RmsNorm op; // without its outputs
    Buffer *in, *weight;
    Bounded *out, *rstd;
} NormReference;

// Ordinary rows; rows whose mean square is below epsilon; rows whose squares overflow fp16; rows
// that begin with one of zeros; NaN.
static NormReference norm_reference_create(const Case *trial, Shape s, int number) {
    static const double sizes[] = {1, 1e-3, 3000, 1, 1};
    static const float epsilons[] = {1e-5F, 1e-6F, 1e-3F};
    int kind = number % LENGTH(sizes);
    int64_t rows = s.tokens * s.heads;
    NormReference x = {.in = operand_blank("in", trial->activation, rows, s.width),
                       .weight = operand_random("weight", trial, trial->weight, 1, s.width),
                       .rstd = device_scratch(rows, sizeof(Bounded))};
    operand_fill(x.in, trial, trial->is_exact ? 1 : sizes[kind]);
    if (kind == 3) {
        memset(x.in->values, 0, s.width * sizeof(double));
        buffer_upload(x.in);
    }
    if (kind == 4) operand_spoil(x.in);
    x.op = (RmsNorm){.in = x.in->array,
                     .weight = x.weight->array,
                     .rows = rows,
                     .width = s.width,
                     .epsilon = epsilons[number % LENGTH(epsilons)]};
    x.out = expected_for(x.in);
    for (int64_t row = 0; row < rows; row++)
        reference_rms_norm(x.out + row * s.width, x.rstd + row, x.in->values + row * s.width,
                           x.weight->values, &x.op);
    return x;
}

static void rms_norm_case(const Backend *backend, Shape s, int number) {
    Case trial = begin_case(backend, s, number, false);
    NormReference x = norm_reference_create(&trial, s, number);
    Buffer *out = operand_blank("out", trial.activation, x.op.rows, s.width);
    Buffer *rstd = operand_blank("rstd", FORMAT_FP32, x.op.rows, 1);
    x.op.out = out->array;
    x.op.rstd = rstd->array.data;
    backend->rms_norm(&x.op);
    expect_near(rstd, x.rstd);
    expect_near(out, x.out);
}

static void rms_norm_backward_case(const Backend *backend, Shape s, int number) {
    Case trial = begin_case(backend, s, number, number % 7 % 2);
    NormReference x = norm_reference_create(&trial, s, number);
    int64_t rows = x.op.rows;
    for (int64_t row = 0; trial.is_exact && row < rows; row++) // the nearest that keeps sums exact
        x.rstd[row].value = x.rstd[row].value < 1.75 ? 1 : 2;
    Buffer *rstd = operand_from("rstd", FORMAT_FP32, x.rstd, rows, 1);
    Buffer *d_out = operand_random("d_out", &trial, trial.activation, rows, s.width);
    Buffer *d_in = operand_blank("d_in", trial.activation, rows, s.width);
    bool accumulate = number % 4 < 2;
    if (accumulate) operand_fill(d_in, &trial, 1);
    Destination d_weight =
        destination_create("d_weight", &trial, number % 2, number % 11 >= 9, 1, s.width);
    RmsNormBackward op = {.d_in = d_in->array,
                          .accumulate = accumulate,
                          .d_weight = d_weight.gradient,
                          .d_out = d_out->array,
                          .in = x.in->array,
                          .rstd = rstd->array.data,
                          .weight = x.weight->array,
                          .rows = rows,
                          .width = s.width};
    backend->rms_norm_backward(&op);

    Bounded *wanted = expected_for(d_in);
    Bounded *sums = expected_for(d_weight.buffer);
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = row * s.width;
        reference_rms_norm_backward(wanted + first, sums, d_out->values + first,
                                    x.in->values + first, rstd->values[row], x.weight->values, &op);
    }
    if (accumulate) expected_add(wanted, d_in);
    expect_near(d_in, wanted);
    destination_expect(&d_weight, sums);
}

// Positions come in any order. At the far ones, an angle that is rounded differently shows.
static void rotary_table_case(const Backend *backend, Shape s, int number) {
    static const RotaryFrequencies frequencies[] = {
        {.theta = 1e4},
        {.theta = 1e6, .scaling = ROTARY_LINEAR, .factor = 2.5},
        {5e5, ROTARY_LLAMA3, .factor = 32, .few_turns = 1, .many_turns = 4,
         .original_context = 8192},
    };
    s.width = round_up(s.width, 2);
    begin_case(backend, s, number, false);
    int32_t *positions = device_scratch(s.tokens, sizeof(int32_t));
    for (int64_t n = 0; n < s.tokens; n++)
        positions[n] = (int32_t)(device_random() % (number % 2 ? MIB : s.tokens));
    Buffer *table = operand_blank("table", FORMAT_FP32, s.tokens, s.width);
    RotaryTable op = {.table = table->array.data,
                      .positions =
                          device_bytes("positions", positions, s.tokens * (int64_t)sizeof(int32_t)),
                      .tokens = s.tokens,
                      .head_size = s.width,
                      .frequencies = frequencies[number % LENGTH(frequencies)]};
    backend->rotary_table(&op);
    Bounded *wanted = expected_for(table);
    reference_rotary_table(wanted, &op, positions);
    expect_near(table, wanted);
}

// Any table will do, and a random one tells every token and pair apart.
static void rotate_case(const Backend *backend, Shape s, int number) {
    s.width = round_up(s.width, 2);
    Case trial = begin_case(backend, s, number, false);
    Buffer *table = operand_random("table", &trial, FORMAT_FP32, s.tokens, s.width);
    Buffer *x = operand_random("x", &trial, trial.activation, s.tokens * s.heads, s.width);
    if (number % 5 == 4) operand_spoil(x);
    Rotate op = {.x = x->array,
                 .table = table->array.data,
                 .tokens = s.tokens,
                 .heads = s.heads,
                 .head_size = s.width,
                 .is_backward = number % 2};
    Bounded *wanted = expected_for(x);
    reference_rotate(wanted, &op, x->values, table->values);
    backend->rotate(&op);
    expect_near(x, wanted);
}

// Mild gates; ones in the sigmoid's tails; ones around where exp overflows; the format's largest;
// NaN.
static Buffer *gate_create(const Case *trial, Shape s, int number) {
    const double sizes[] = {2, 25, 120, trial->activation == FORMAT_FP16 ? 6e4 : 3e38, 2};
    int kind = number % LENGTH(sizes);
    Buffer *gate = operand_blank("gate", trial->activation, 1, s.tokens * s.heads * s.width);
    operand_fill(gate, trial, sizes[kind]);
    if (kind == 4) operand_spoil(gate);
    return gate;
}

static void swiglu_case(const Backend *backend, Shape s, int number) {
    Case trial = begin_case(backend, s, number, false);
    Buffer *gate = gate_create(&trial, s, number);
    int64_t count = gate->columns;
    Buffer *up = operand_random("up", &trial, trial.activation, 1, count);
    Buffer *out = number % 2 ? gate : operand_blank("out", trial.activation, 1, count);
    Bounded *wanted = expected_for(out);
    for (int64_t i = 0; i < count; i++)
        wanted[i] = reference_swiglu(gate->values[i], up->values[i]);
    backend->swiglu(
        &(Swiglu){.out = out->array, .gate = gate->array, .up = up->array, .count = count});
    expect_near(out, wanted);
}

static void swiglu_backward_case(const Backend *backend, Shape s, int number) {
    Case trial = begin_case(backend, s, number, false);
    Buffer *gate = gate_create(&trial, s, number);
    int64_t count = gate->columns;
    Buffer *up = operand_random("up", &trial, trial.activation, 1, count);
    Buffer *d_out = operand_random("d_out", &trial, trial.activation, 1, count);
    Buffer *d_gate = number % 3 == 1 ? d_out : operand_blank("d_gate", trial.activation, 1, count);
    Buffer *d_up = number % 3 == 2 ? d_out : operand_blank("d_up", trial.activation, 1, count);
    Bounded *wanted_d_gate = expected_for(d_gate);
    Bounded *wanted_d_up = expected_for(d_up);
    for (int64_t i = 0; i < count; i++)
        reference_swiglu_backward(wanted_d_gate + i, wanted_d_up + i, d_out->values[i],
                                  gate->values[i], up->values[i]);
    backend->swiglu_backward(&(SwigluBackward){.d_gate = d_gate->array,
                                               .d_up = d_up->array,
                                               .d_out = d_out->array,
                                               .gate = gate->array,
                                               .up = up->array,
                                               .count = count});
    expect_near(d_gate, wanted_d_gate);
    expect_near(d_up, wanted_d_up);
}

static void check_rms_norm(const Backend *backend) {
    check_shapes(backend, rms_norm_case);
    check_shapes(backend, rms_norm_backward_case);
}

static void check_rotary(const Backend *backend) {
    check_shapes(backend, rotary_table_case);
    check_shapes(backend, rotate_case);
}

static void check_swiglu(const Backend *backend) {
    check_shapes(backend, swiglu_case);
    check_shapes(backend, swiglu_backward_case);
}

OPERATION_TEST(rms_norm, check_rms_norm)
OPERATION_TEST(rotary, check_rotary)
OPERATION_TEST(swiglu, check_swiglu)

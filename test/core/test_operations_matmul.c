// The matmul of every back end against the reference: each layout, epilogue, format and stride.
#include "cuda/cuda.h"
#include "test/support/operands.h"

typedef struct {
    int m, n, k;
} Shape;

static const Shape shapes[] = {
    // Smaller than a register tile, and around the edges of the usual ones.
    {1, 1, 1},
    {5, 3, 2},
    {7, 17, 9},
    {16, 16, 16},
    {13, 33, 31},
    {24, 64, 32},
    {37, 60, 65},
    {64, 128, 64},
    {129, 131, 40},
    // Sampling: a few rows.
    {1, 263, 60},
    {1, 1031, 777},
    {2, 50, 2051},
    {3, 4133, 70},
    {4, 384, 128},
    {2, 16411, 67},
    // One long side at a time, past any cache block.
    {19, 35, 1100},
    {9, 21, 8300},
    {30, 4200, 17},
    {4200, 30, 17},
    {2100, 1, 300},
    // Several blocks in every direction.
    {1160, 136, 8},
    {150, 270, 530},
    {530, 150, 270},
    {256, 512, 256},
    {1100, 1030, 1050},
    {70, 9001, 1560},
    {9001, 70, 1560},
};

// What a model does with a product.
typedef struct {
    const char *name;
    Epilogue epilogue;
    bool has_bias, has_residual, has_gelu_in, accumulates, is_gradient;
    bool has_fp32_out, has_fp32_addend; // whatever the activations' format
} MatmulUse;

static const MatmulUse uses[] = {
    {.name = "bias", .has_bias = true},
    {.name = "gradient, accumulated", .is_gradient = true, .accumulates = true},
    {.name = "gelu", .epilogue = EPILOGUE_GELU, .has_bias = true, .has_gelu_in = true},
    {.name = "bias and residual", .has_bias = true, .has_residual = true},
    {.name = "gradient", .is_gradient = true},
    {.name = "gelu backward", .epilogue = EPILOGUE_GELU_BACKWARD, .has_gelu_in = true},
    {.name = "product"},
    {.name = "gelu, nothing kept", .epilogue = EPILOGUE_GELU},
    {.name = "bias, accumulated", .has_bias = true, .accumulates = true},
    {.name = "gelu backward with bias",
     .epilogue = EPILOGUE_GELU_BACKWARD,
     .has_bias = true,
     .has_gelu_in = true},
    {.name = "gradient, accumulated", .is_gradient = true, .accumulates = true},
};

// The head's slices add up their terms of a gradient in fp32.
static const MatmulUse slice_uses[] = {
    {.name = "first slice", .has_fp32_out = true},
    {.name = "middle slice", .accumulates = true, .has_fp32_out = true},
    {.name = "last slice", .has_residual = true, .has_fp32_addend = true},
};

typedef enum { STRIDE_DENSE, STRIDE_ALIGNED, STRIDE_ODD } StrideKind;

// For out, a and b.
static const StrideKind stride_kinds[][3] = {
    {STRIDE_DENSE, STRIDE_DENSE, STRIDE_DENSE}, {STRIDE_ALIGNED, STRIDE_ALIGNED, STRIDE_ALIGNED},
    {STRIDE_ODD, STRIDE_ODD, STRIDE_ODD},       {STRIDE_ODD, STRIDE_ALIGNED, STRIDE_ALIGNED},
    {STRIDE_ALIGNED, STRIDE_DENSE, STRIDE_ODD},
};

static Buffer *strided(const char *name, Format format, int64_t rows, int64_t columns,
                       StrideKind kind) {
    int64_t stride = kind == STRIDE_DENSE     ? columns
                     : kind == STRIDE_ALIGNED ? round_up(columns + 1, 8)
                                              : (columns + 1) | 1;
    return buffer_create(name, format, rows, columns, stride);
}

typedef struct {
    Case trial;
    const MatmulUse *use;
    Buffer *out, *a, *b, *bias, *addend, *gelu_in; // NULL if absent
} Operands;

static Operands operands_create(const Case *trial, const MatmulUse *use, Shape s,
                                MatmulLayout layout, const StrideKind kinds[3]) {
    Operands x = {.trial = *trial, .use = use};
    Format activation = trial->activation;
    Format b_format = use->is_gradient ? activation : trial->weight;
    x.a = layout == MATMUL_AT_B ? strided("a", activation, s.k, s.m, kinds[1])
                                : strided("a", activation, s.m, s.k, kinds[1]);
    x.b = layout == MATMUL_A_BT ? strided("b", b_format, s.n, s.k, kinds[2])
                                : strided("b", b_format, s.k, s.n, kinds[2]);
    operand_fill(x.a, trial, 1);
    operand_fill(x.b, trial, trial->is_exact ? 1 : 6 / sqrt(s.k)); // z spans GELU's bend
    Format out_format = use->has_fp32_out ? FORMAT_FP32 : activation;
    Format addend_format = use->has_fp32_addend ? FORMAT_FP32 : activation;
    x.out = strided("out", use->is_gradient ? trial->gradient : out_format, s.m, s.n, kinds[0]);
    if (use->has_bias) x.bias = operand_random("bias", trial, trial->weight, 1, s.n);
    if (use->has_residual) x.addend = strided("addend", addend_format, s.m, s.n, kinds[0]);
    if (use->accumulates) x.addend = x.out;
    if (x.addend) operand_fill(x.addend, trial, 1);
    if (use->has_gelu_in) x.gelu_in = strided("gelu_in", activation, s.m, s.n, kinds[0]);
    if (use->epilogue == EPILOGUE_GELU_BACKWARD) operand_fill(x.gelu_in, trial, 6);
    return x;
}

// Takes GELU far into both tails, where a careless exp overflows.
static void reach_tails(const Operands *x) {
    if (x->use->epilogue == EPILOGUE_GELU) operand_fill(x->a, &x->trial, 64);
    if (x->use->epilogue == EPILOGUE_GELU_BACKWARD) operand_fill(x->gelu_in, &x->trial, 256);
}

static Array array_or_absent(const Buffer *buffer) {
    return buffer ? buffer->array : (Array){0};
}

static bool in_bf16; // for the whole test

// The device keeps the operand as it was, and has to round it itself.
static const double *as_multiplied(const Buffer *operand) {
    if (!in_bf16) return operand->values;
    double *rounded = device_scratch(operand->rows * operand->columns, sizeof(double));
    for (int64_t i = 0; i < operand->rows * operand->columns; i++)
        rounded[i] = reference_round(operand->values[i], FORMAT_BF16);
    return rounded;
}

static void expect_product(const Operands *x, const Matmul *op) {
    Bounded *z = expected_for(x->out);
    int64_t count = op->m * op->n;
    reference_product(z, op, as_multiplied(x->a), as_multiplied(x->b));
    for (int64_t i = 0; x->bias && i < count; i++)
        z[i] = reference_add(z[i], x->bias->values[i % op->n]);
    if (x->addend) expected_add(z, x->addend);
    if (op->epilogue == EPILOGUE_GELU && x->gelu_in) expect_near(x->gelu_in, z);
    for (int64_t i = 0; i < count; i++) {
        if (op->epilogue == EPILOGUE_GELU)
            z[i] = reference_gelu(z[i]);
        else if (x->gelu_in)
            z[i] = reference_gelu_backward(z[i], x->gelu_in->values[i]);
    }
    if (x->use->is_gradient)
        expect_gradient(x->out, z, &x->trial);
    else
        expect_near(x->out, z);
}

static void check_use(const Backend *backend, const MatmulUse *use, MatmulLayout layout, Shape s,
                      int number) {
    static const char *const layout_names[] = {"A B", "A BT", "AT B"};
    Case trial = case_choose(backend, number, use->is_gradient && number % 4 != 0);
    Operands x =
        operands_create(&trial, use, s, layout, stride_kinds[number % LENGTH(stride_kinds)]);
    if (number % 4 == 1) reach_tails(&x);
    if (number % 7 == 6) operand_spoil(number % 2 ? x.a : x.b);
    Matmul op = {.out = x.out->array,
                 .a = x.a->array,
                 .b = x.b->array,
                 .layout = layout,
                 .m = s.m,
                 .n = s.n,
                 .k = s.k,
                 .out_stride = x.out->stride,
                 .a_stride = x.a->stride,
                 .b_stride = x.b->stride,
                 .bias = array_or_absent(x.bias),
                 .epilogue = use->epilogue,
                 .addend = array_or_absent(x.addend),
                 .gelu_in = array_or_absent(x.gelu_in),
                 .rounding = use->is_gradient ? trial.rounding : (StoreRounding){0},
                 .in_bf16 = in_bf16};
    test_note("%s: %s, %s, m %d, n %d, k %d, strides %d (out), %d (a), %d (b)", trial.description,
              layout_names[layout], use->name, s.m, s.n, s.k, (int)op.out_stride, (int)op.a_stride,
              (int)op.b_stride);
    backend->matmul(&op);
    if (device_is_replaying())
        buffer_download(x.out); // marks it as an output
    else
        expect_product(&x, &op);
    device_end_case();
}

static void check_case(const Backend *backend, Shape s, int number) {
    check_use(backend, &uses[number % LENGTH(uses)], number % 3, s, number);
}

static void check_matmul(const Backend *backend) {
    int combinations = 3 * LENGTH(uses) * CASE_FORMATS * LENGTH(stride_kinds);
    int number = 0;
    for (const Shape *s = shapes; s < shapes + LENGTH(shapes); s++) {
        int64_t outputs = (int64_t)s->m * s->n;
        int64_t inputs = ((int64_t)s->m + s->n) * s->k;
        int64_t work = CASE_WORK + outputs * s->k + (outputs + inputs / 8) * ELEMENT_WORK;
        for (int left = device_case_count(work, combinations); left > 0; left--)
            check_case(backend, *s, number++);
    }
}

OPERATION_TEST(matmul, check_matmul)

// Once the operands are rounded, the bounds are those of fp32.
static void check_matmul_in_bf16(const Backend *backend) {
    in_bf16 = true;
    if (backend->traits.kind == DEVICE_CPU) check_matmul(backend);
}

OPERATION_TEST(matmul_in_bf16, check_matmul_in_bf16)

// Each use in each format. A long k is summed in several pieces, and one row has its own kernel.
static void check_slices(const Backend *backend) {
    static const Shape of_slices[] = {{16, 24, 32}, {37, 60, 65}, {1, 40, 300}, {9, 24, 1100}};
    int number = 0;
    for (const Shape *s = of_slices; s < of_slices + LENGTH(of_slices); s++) {
        int count = device_case_count(CASE_WORK + s->m * s->n * s->k, 3 * CASE_FORMATS);
        for (; count > 0; count--, number++)
            check_use(backend, &slice_uses[number % LENGTH(slice_uses)], MATMUL_A_B, *s, number);
    }
}

TEST(operations_matmul_sums_slices_in_fp32) {
    device_for_each(check_slices);
}

// ---- CUDA's own cases

static void skip_without_gpu(void) {
    Error error;
    if (cuda_device_count(&error) == 0) test_skip(error.message);
}

enum { ACCUMULATED_BF16_GRADIENT = 2861 }; // AT B, aligned, exact, rounded stochastically

// A bf16 gradient with more slices of k than the workspace holds, which takes several launches.
static void check_several_launches(const Backend *backend) {
    if (backend->traits.kind == DEVICE_CUDA)
        check_case(backend, (Shape){5, 14000, 3300}, ACCUMULATED_BF16_GRADIENT);
}

FULL_TEST(cuda_matmul_in_several_launches) {
    skip_without_gpu();
    device_for_each(check_several_launches);
}

static void reopen_with_cublas(const Backend *backend) {
    backend->close();
    Error error = {""};
    const Backend *reopened = cuda_open((CudaOptions){.matmul = CUDA_MATMUL_CUBLAS}, &error);
    CHECK_THAT(reopened == backend, "%s", error.message);
}

// Every use, layout and format on aligned rows: whole, and with each side cut into body and tail.
static void check_cublas_parts(const Backend *backend) {
    static const Shape parts[] = {{16, 24, 8}, {67, 8, 16}, {8, 69, 16}, {5, 8, 131}, {65, 66, 67}};
    for (int i = 0; i < 3 * LENGTH(uses) * CASE_FORMATS; i++) {
        int aligned = 1 + i * LENGTH(stride_kinds);
        check_case(backend, parts[0], aligned);
        check_case(backend, parts[1 + i % 4], aligned);
    }
}

static void check_cublas(const Backend *backend) {
    reopen_with_cublas(backend);
    check_matmul(backend);
    check_cublas_parts(backend);
    check_slices(backend);
}

static void on_cublas(void (*check)(const Backend *backend)) {
    skip_without_gpu();
    device_choose_cublas();
    setenv("TEST_DEVICE", "cuda-plain", 1); // one device is enough
    device_for_each(check);
}

TEST(cuda_cublas_matches_the_reference) {
    on_cublas(check_cublas);
}

TEST(cuda_cublas_matches_the_reference_where_it_can_fuse_nothing) {
    device_need_emulator();
    setenv("EMULATOR_UNFUSED", "1", 1);
    on_cublas(check_cublas);
}

// Its fp32 sums take two blocks of the workspace.
static void check_cublas_blocks(const Backend *backend) {
    reopen_with_cublas(backend);
    check_case(backend, (Shape){4200, 4104, 2}, ACCUMULATED_BF16_GRADIENT);
}

FULL_TEST(cuda_cublas_sums_in_several_blocks) {
    on_cublas(check_cublas_blocks);
}

static void expect_cublas_refused(const char *library, const char *reason) {
    setenv("ADAMANT_CUBLAS", library, 1);
    Error error;
    CHECK(!cuda_open((CudaOptions){.matmul = CUDA_MATMUL_CUBLAS}, &error));
    CHECK_CONTAINS(error.message, "--matmul cublas");
    CHECK_CONTAINS(error.message, reason);
}

TEST(cuda_cublas_names_a_library_that_it_cannot_use) {
    skip_without_gpu();
    expect_cublas_refused("./absent.so", "ADAMANT_CUBLAS=./absent.so cannot be opened");
    expect_cublas_refused("libm.so.6", "has no cublasCreate_v2");
}

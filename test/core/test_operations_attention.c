// Attention of every back end against the reference, forward and backward.
#include "test/emulator/emulator.h"
#include "test/support/operands.h"

#pragma weak emulator_launches_of

typedef struct {
    int rows, seq_len, heads, head_size;
} Shape;

// The views of the backward pass, in the order q, k, v, d_q, d_k, d_v.
enum { PARTS = 3, VIEWS = 2 * PARTS };

// How the heads are grouped, where the views lie, and how the rows are packed.
typedef struct {
    int key_heads;
    bool is_fused; // one array, as in GPT-2; otherwise each view has its own, laid out as follows
    int skipped[VIEWS], padding[VIEWS]; // elements of each row before the view, and after it
    const int *lengths; // of examples, used in turn and cut at a row's end; ends with 0. Optional
    bool is_poisoned;   // every other example is NaN throughout
} Layout;

static Layout fused_layout(Shape s) {
    return (Layout){s.heads, .is_fused = true};
}

// Six different strides, which keep 16-bit rows on 16-byte boundaries.
static Layout separate_layout(int key_heads) {
    return (Layout){key_heads, .padding = {0, 8, 24, 16, 40, 32}};
}

// q, k and v, or their gradients.
typedef struct {
    Buffer *fused;                                // [N, H + 2 K, D], as the reference has them
    Buffer *parts[PARTS];                         // NULL if the views are of `fused`
    int64_t first_columns[PARTS], skipped[PARTS]; // of each view: in `fused`, and in its part
    Qkv views;
} QkvBuffers;

// All NaN. `first_view` is 0, or PARTS for the gradients.
static QkvBuffers buffers_create(Format format, Shape s, Layout layout, int first_view) {
    static const char *const names[VIEWS] = {"q", "k", "v", "d_q", "d_k", "d_v"};
    int64_t tokens = (int64_t)s.rows * s.seq_len;
    int64_t width = (int64_t)s.heads * s.head_size;
    int64_t key_width = (int64_t)layout.key_heads * s.head_size;
    QkvBuffers x = {
        operand_blank(first_view ? "d_qkv" : "qkv", format, tokens, width + 2 * key_width),
        .first_columns = {0, width, width + key_width}};
    x.views = qkv_of_fused(x.fused->array, s.heads, layout.key_heads, s.head_size);
    if (layout.is_fused) return x;
    View *views[PARTS] = {&x.views.q, &x.views.k, &x.views.v};
    for (int part = 0; part < PARTS; part++) {
        int view = first_view + part;
        x.skipped[part] = layout.skipped[view];
        int64_t columns = x.skipped[part] + (part == 0 ? width : key_width);
        int64_t stride = columns + layout.padding[view];
        x.parts[part] = buffer_create(names[view], format, tokens, columns, stride);
        *views[part] = (View){array_from(x.parts[part]->array, x.skipped[part]), stride};
    }
    return x;
}

// Where element i of a part lies in `fused`; -1 in a skipped column.
static int64_t fused_index(const QkvBuffers *x, int part, int64_t i) {
    int64_t columns = x->parts[part]->columns;
    int64_t column = i % columns - x->skipped[part];
    return column < 0 ? -1 : i / columns * x->fused->columns + x->first_columns[part] + column;
}

static void buffers_upload(const QkvBuffers *x) {
    buffer_upload(x->fused);
    for (int part = 0; part < PARTS && x->parts[part]; part++) {
        Buffer *buffer = x->parts[part];
        for (int64_t i = 0; i < buffer->rows * buffer->columns; i++) {
            int64_t index = fused_index(x, part, i);
            buffer->values[i] = index < 0 ? (double)NAN : x->fused->values[index];
        }
        buffer_upload(buffer);
    }
}

// `wanted` is laid out like `fused`.
static void buffers_expect(const QkvBuffers *x, const Bounded *wanted) {
    if (!x->parts[0]) expect_near(x->fused, wanted);
    for (int part = 0; part < PARTS && x->parts[part]; part++) {
        Buffer *buffer = x->parts[part];
        Bounded *wanted_part = expected_for(buffer);
        for (int64_t i = 0; i < buffer->rows * buffer->columns; i++) {
            int64_t index = fused_index(x, part, i);
            wanted_part[i] = index < 0 ? (Bounded){(double)NAN, 0} : wanted[index];
        }
        expect_near(buffer, wanted_part);
    }
}

static const Shape shapes[] = {
    {1, 1, 1, 1},   {2, 5, 3, 7},     {1, 9, 1, 64},    {1, 17, 2, 32},   {1, 11, 1, 128},
    {2, 37, 3, 20}, {2, 64, 2, 32},   {1, 65, 2, 64},   {1, 70, 1, 128},  {1, 50, 2, 33},
    {7, 16, 5, 16}, {1, 33, 1, 300},  {1, 131, 2, 32},  {1, 200, 1, 64},  {1, 290, 1, 20},
    {1, 530, 1, 8}, {2, 257, 2, 128}, {1, 1024, 2, 64}, {1, 2100, 1, 32}, {1, 40, 1, 2100},
};

typedef enum { SCORES_MILD, SCORES_PEAKED, SCORES_HUGE, SCORES_NEGATIVE, SCORES_NAN } Scores;

static const char *const score_names[] = {"mild", "peaked", "huge", "negative", "NaN"};

// [B, T], on the host. NULL if the rows are not packed.
static const int32_t *positions_create(Shape s, Layout layout) {
    if (!layout.lengths) return NULL;
    int64_t tokens = (int64_t)s.rows * s.seq_len;
    int32_t *positions = device_scratch(tokens, sizeof(int32_t));
    const int *length = layout.lengths;
    for (int64_t n = 1; n < tokens; n++)
        if (n % s.seq_len > 0 && positions[n - 1] + 1 < *length)
            positions[n] = positions[n - 1] + 1;
        else if (*++length == 0)
            length = layout.lengths;
    return positions;
}

// The odd examples of the first row, the even ones of the second, and so on.
static void qkv_poison(Buffer *qkv, Shape s, const int32_t *positions) {
    int64_t example = 0;
    for (int64_t n = 0; n < qkv->rows; n++) {
        example = n % s.seq_len == 0 ? n / s.seq_len : example + (positions[n] == 0);
        for (int64_t c = 0; example % 2 == 1 && c < qkv->columns; c++)
            qkv->values[n * qkv->columns + c] = (double)NAN;
    }
}

// A kernel that forgot to subtract the largest score would overflow on the huge ones, and divide by
// zero on the negative ones.
static QkvBuffers qkv_create(const Case *trial, Shape s, Layout layout, Scores scores,
                             bool spoils_key) {
    static const double sizes[] = {1, 3, 16, 1, 1};
    QkvBuffers x = buffers_create(trial->activation, s, layout, 0);
    Buffer *qkv = operand_fill(x.fused, trial, 1);
    int64_t first_k = x.first_columns[1];
    int64_t first_v = x.first_columns[2];
    double shift = scores == SCORES_NEGATIVE ? sqrt(150 / sqrt(s.head_size)) : 0;
    for (int64_t n = 0; n < qkv->rows; n++)
        for (int64_t c = 0; c < first_v; c++) {
            double *value = &qkv->values[n * qkv->columns + c];
            *value = *value * sizes[scores] + (c < first_k ? shift : -shift);
        }
    // The first key and the last query are never masked, so it is plain where their NaN must go.
    int64_t spoiled = spoils_key ? first_k : qkv->columns * (s.seq_len - 1);
    if (scores == SCORES_NAN) qkv->values[spoiled] = (double)NAN;
    if (layout.is_poisoned) qkv_poison(qkv, s, positions_create(s, layout));
    buffers_upload(&x);
    return x;
}

typedef struct {
    Case trial;
    Buffer *qkv;                // fused
    AttentionInput in, on_host; // the second for the reference
} AttentionOperands;

static AttentionOperands inputs_create(const Backend *backend, Shape s, Layout layout, int number) {
    AttentionOperands x = {.trial = case_choose(backend, number, false)};
    Scores scores = number % LENGTH(score_names);
    QkvBuffers qkv = qkv_create(&x.trial, s, layout, scores, number % 4 < 2);
    x.qkv = qkv.fused;
    x.in = (AttentionInput){.qkv = qkv.views,
                            .rows = s.rows,
                            .seq_len = s.seq_len,
                            .heads = s.heads,
                            .key_heads = layout.key_heads,
                            .head_size = s.head_size};
    bool drops = number % 2 == 1 && scores != SCORES_NAN;
    if (drops) {
        x.in.dropout = operand_dropout(0.3);
        x.in.first_row = number % 4 == 1 ? 3 : 5 * GIB / s.seq_len; // past 32 bits of elements
    }
    x.on_host = x.in;
    x.on_host.positions = positions_create(s, layout);
    if (layout.lengths)
        x.in.positions =
            device_bytes("positions", x.on_host.positions, x.qkv->rows * (int64_t)sizeof(int32_t));
    test_note("%s: B %d, T %d, H %d, K %d, D %d, %s, %s scores%s%s", x.trial.description, s.rows,
              s.seq_len, s.heads, layout.key_heads, s.head_size,
              layout.is_fused ? "fused" : "separate", score_names[scores], drops ? ", dropout" : "",
              layout.lengths ? ", packed" : "");
    return x;
}

static void check_forward(const Backend *backend, Shape s, Layout layout, int number) {
    AttentionOperands x = inputs_create(backend, s, layout, number);
    const int64_t first_queries[] = {0, s.seq_len - 1, device_random() % s.seq_len};
    int64_t first_query = first_queries[number % LENGTH(first_queries)];
    int64_t queries = s.seq_len - first_query;
    Buffer *out =
        operand_blank("out", x.trial.activation, s.rows * queries, x.in.heads * s.head_size);
    Buffer *log_sum_exp = operand_blank("log_sum_exp", FORMAT_FP32, x.in.rows * s.heads, queries);
    Attention op = {.out = out->array,
                    .log_sum_exp = log_sum_exp->array.data,
                    .in = x.in,
                    .first_query = first_query};
    backend->attention(&op);
    if (device_is_replaying()) return;

    Bounded *wanted_out = expected_for(out);
    Bounded *wanted_log = expected_for(log_sum_exp);
    op.in = x.on_host;
    reference_attention(wanted_out, wanted_log, &op, x.qkv->values);
    expect_near(log_sum_exp, wanted_log);
    expect_near(out, wanted_out);
}

// What the forward pass would have kept comes from the reference, so each pass is judged alone.
static void check_backward(const Backend *backend, Shape s, Layout layout, int number) {
    AttentionOperands x = inputs_create(backend, s, layout, number);
    Format format = x.trial.activation;
    int64_t tokens = x.qkv->rows;
    int64_t width = x.in.heads * s.head_size;
    Bounded *out = device_scratch(tokens * width, sizeof(Bounded));
    Bounded *log_sum_exp = device_scratch(tokens * s.heads, sizeof(Bounded));
    reference_attention(out, log_sum_exp, &(Attention){.in = x.on_host}, x.qkv->values);

    Buffer *d_out = operand_random("d_out", &x.trial, format, tokens, width);
    QkvBuffers d_qkv = buffers_create(format, s, layout, PARTS);
    AttentionBackward op = {.d_qkv = d_qkv.views, .d_out = d_out->array, .in = x.in};
    op.scratch = device_bytes("scratch", NULL, tokens * s.heads * (int64_t)sizeof(float));
    op.out = operand_from("out", format, out, tokens, width)->array;
    op.log_sum_exp =
        operand_from("log_sum_exp", FORMAT_FP32, log_sum_exp, tokens, s.heads)->array.data;
    backend->attention_backward(&op);
    backend->zero(op.scratch,
                  tokens * s.heads * (int64_t)sizeof(float)); // so that replays do not compare it
    if (device_is_replaying()) return;

    Bounded *wanted = expected_for(d_qkv.fused);
    reference_attention_backward(wanted, &x.on_host, x.qkv->values, d_out->values);
    buffers_expect(&d_qkv, wanted);
}

static void check_shapes(const Backend *backend,
                         void (*check)(const Backend *, Shape, Layout, int)) {
    int number = 0;
    for (const Shape *s = shapes; s < shapes + LENGTH(shapes); s++) {
        int64_t queries = (int64_t)s->rows * s->heads * s->seq_len;
        int64_t work = CASE_WORK + queries * s->seq_len * 4 * (s->head_size + ELEMENT_WORK / 2) +
                       queries * s->head_size * 4 * ELEMENT_WORK;
        for (int left = device_case_count(work, 3 * 5 * CASE_FORMATS); left > 0; left--) {
            check(backend, *s, fused_layout(*s), number++);
            device_end_case();
        }
    }
}

static void check_attention(const Backend *backend) {
    check_shapes(backend, check_forward);
}

static void check_attention_backward(const Backend *backend) {
    check_shapes(backend, check_backward);
}

OPERATION_TEST(attention, check_attention)
OPERATION_TEST(attention_backward, check_attention_backward)

// The tensor-core kernels serve these head sizes, with blocks of up to 128 positions. check_shapes
// leaves out long rows on the emulator, so here each size gets several blocks on every device.
// Seven cases have every format and kind of score, dropout on and off, and every kind of first
// query.
static void check_tensor_head_sizes(const Backend *backend) {
    static const Shape tensor_shapes[] = {{1, 163, 2, 32}, {1, 141, 1, 64}, {1, 131, 1, 128}};
    for (const Shape *s = tensor_shapes; s < tensor_shapes + LENGTH(tensor_shapes); s++)
        for (int number = 0; number < 7; number++) {
            check_forward(backend, *s, fused_layout(*s), number);
            check_backward(backend, *s, fused_layout(*s), number);
            device_end_case();
        }
}

TEST(operations_attention_tensor_head_sizes) {
    device_for_each_schedule(check_tensor_head_sizes, TEST_NORMAL);
}

// ---- Grouped heads and separate arrays

// Runs both passes with 1, 2 and H key heads, for `count` cases from `first` on.
static void check_groups(const Backend *backend, Shape s, int first, int count) {
    const int key_heads[] = {1, 2, s.heads};
    for (int i = 0; i < LENGTH(key_heads); i++)
        for (int number = first; number < first + count; number++) {
            Layout layout = separate_layout(key_heads[i]);
            layout.is_fused = number == 6;
            check_forward(backend, s, layout, number);
            check_backward(backend, s, layout, number);
            device_end_case();
        }
}

static void check_small_groups(const Backend *backend) {
    check_groups(backend, (Shape){2, 7, 6, 5}, 0, 7);
    check_groups(backend, (Shape){2, 9, 4, 32}, 1, 3);
}

QUICK_TEST(operations_attention_grouped_small) {
    device_for_each_schedule(check_small_groups, TEST_QUICK);
}

// Cases 1 to 3 are in bf16 and fp16, with and without dropout, and with every kind of first query.
// The keys' kernel walks these rows in odd and even numbers of steps, so a head starts in either
// stage.
static void check_groups_of_tensor_head_sizes(const Backend *backend) {
    check_groups(backend, (Shape){1, 131, 4, 32}, 1, 3);
    check_groups(backend, (Shape){1, 37, 4, 64}, 1, 3);
    check_groups(backend, (Shape){1, 67, 4, 128}, 1, 3);
}

TEST(operations_attention_grouped_tensor_head_sizes) {
    device_for_each_schedule(check_groups_of_tensor_head_sizes, TEST_NORMAL);
}

// More than one block of the CPU's fast kernels, whose backward pass then divides a group's work
// among tasks or not, according to the number of threads.
static void check_groups_of_long_rows(const Backend *backend) {
    check_groups(backend, (Shape){1, 197, 4, 8}, 0, 2);
    // On two threads, two of these groups stay whole and the third is split.
    check_backward(backend, (Shape){1, 197, 6, 8}, separate_layout(3), 0);
}

TEST(operations_attention_grouped_long_rows) {
    device_for_each_schedule(check_groups_of_long_rows, TEST_NORMAL);
}

// ---- Packed rows

static void check_packed(const Backend *backend, Shape s, Layout layout, const int *lengths,
                         int number) {
    layout.lengths = lengths;
    check_forward(backend, s, layout, number);
    check_backward(backend, s, layout, number);
    device_end_case();
}

static void check_packed_small(const Backend *backend) {
    for (int number = 0; number < 4; number++)
        check_packed(backend, (Shape){2, 13, 2, number % 2 ? 32 : 5}, separate_layout(1),
                     (const int[]){3, 1, 7, 1, 1, 13, 0}, number);
}

QUICK_TEST(operations_attention_packed_small) {
    device_for_each_schedule(check_packed_small, TEST_QUICK);
}

// Examples end inside tiles and on their edges, so some queries see nothing of a tile that their
// neighbours need.
static void check_packed_tiles(const Backend *backend) {
    static const int lengths[] = {37, 1, 1, 25, 70, 9, 0};
    check_packed(backend, (Shape){1, 163, 2, 32}, separate_layout(1), lengths, 1);
    check_packed(backend, (Shape){1, 141, 1, 64}, separate_layout(1), lengths, 2);
    check_packed(backend, (Shape){1, 141, 1, 128}, separate_layout(1), lengths, 3);
}

// An example of more than one block of the CPU's, which starts inside another, and then padding.
static void check_packed_blocks(const Backend *backend) {
    int padded[64] = {21, 201, 170};
    for (int i = 3; i < LENGTH(padded) - 1; i++) padded[i] = 1;
    check_packed(backend, (Shape){1, 410, 2, 4}, separate_layout(1), padded, 3);
    check_forward(backend, (Shape){1, 410, 1, 4}, (Layout){1, true, .lengths = padded}, 2);
}

TEST(operations_attention_packed_tiles) {
    device_for_each_schedule(check_packed_tiles, TEST_NORMAL);
}

TEST(operations_attention_packed_blocks) {
    device_for_each_schedule(check_packed_blocks, TEST_NORMAL);
}

// A kernel that visited a tile of another example, and only masked it, would multiply NaN by zero.
static void check_packed_skipping(const Backend *backend) {
    Layout layout = {.key_heads = 1, .is_fused = true, .is_poisoned = true};
    check_packed(backend, (Shape){2, 256, 1, 32}, layout, (const int[]){64, 0}, 3);
}

TEST(operations_attention_packed_skips_other_examples) {
    device_for_each(check_packed_skipping);
}

static int64_t tensor_core_launches(void) {
    return device_is_emulated() ? emulator_launches_of("attention_tensor") : 0;
}

// Runs both passes in bf16, and returns how many tensor-core kernels the emulator saw.
static int64_t run_for_launches(const Backend *backend, Shape s, Layout layout) {
    int64_t before = tensor_core_launches();
    check_forward(backend, s, layout, 1);
    check_backward(backend, s, layout, 1);
    device_end_case();
    return tensor_core_launches() - before;
}

// Each view in turn starts off a 16-byte boundary, or has a stride that leaves it. The passes that
// use that view must fall back on the plain kernels: the emulator traps a misaligned access.
static void check_misaligned_views(const Backend *backend) {
    Shape s = {1, 9, 2, 32};
    bool has_tensor_cores = device_is_emulated() && strstr(backend->name, "Emulated") &&
                            !strstr(backend->name, "plain");
    CHECK_EQUAL(run_for_launches(backend, s, separate_layout(1)), has_tensor_cores ? 3 : 0);
    for (int view = 0; view < VIEWS; view++)
        for (int skipped = 0; skipped <= 4; skipped += 4) {
            Layout layout = separate_layout(1);
            layout.skipped[view] = skipped;
            layout.padding[view] += 4;
            CHECK_EQUAL(run_for_launches(backend, s, layout), has_tensor_cores && view >= PARTS);
        }
}

QUICK_TEST(operations_attention_misaligned_views) {
    device_for_each(check_misaligned_views);
}

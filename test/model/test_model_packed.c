// Rows as chats fill them: several examples, some tokens that are not scored, and padding.
#include "test/model/fixture.h"

// One for each row of a fixture. The first `prompt` tokens are not scored.
static const struct {
    int row, start, length, prompt;
} examples[ROWS] = {{1, 0, 3, 1}, {1, 3, 4, 2}, {3, 0, 5, 0}, {3, 5, 4, 1}};

// Each example starts a row of its own, whose other tokens are not scored.
static Fixture *open_separate(const Backend *backend) {
    Fixture *f = fixture_open(backend, MODE_TRAIN, ROWS, SEQ_LEN);
    for (int i = 0; i < ROWS; i++)
        for (int t = 0; t < SEQ_LEN; t++)
            if (t < examples[i].prompt || t >= examples[i].length) f->targets[i][t] = NOT_SCORED;
    return f;
}

// The same examples in two rows. The others, which include the first, are all padding. The
// gradients start as NaN, so one that is added to before it is written shows.
static Fixture *open_packed(const Fixture *separate, Mode mode, int64_t rows) {
    Fixture *f = fixture_open(separate->backend, mode, rows, SEQ_LEN);
    memset(f->text, 0, sizeof f->text);
    memset(f->positions, 0, sizeof f->positions);
    for (int n = 0; n < TOKENS; n++) f->targets[n / SEQ_LEN][n % SEQ_LEN] = NOT_SCORED;
    for (int i = 0; i < ROWS; i++)
        for (int t = 0; t < examples[i].length; t++) {
            f->text[examples[i].row][examples[i].start + t] = separate->text[i][t];
            f->targets[examples[i].row][examples[i].start + t] = separate->targets[i][t];
            f->positions[examples[i].row][examples[i].start + t] = t;
        }
    for (int t = 0; t < f->model.tensor_count; t++) {
        int64_t bytes = tensor_size(&f->model.tensors[t]) * (int64_t)sizeof(float);
        f->backend->copy_now(f->gradients[t].data, memset(test_allocate(bytes, 1), 0xff, bytes),
                             bytes);
    }
    return f;
}

static const float *packed_losses(const Fixture *f, int example) {
    int first = examples[example].row * SEQ_LEN + examples[example].start;
    return f->activations.host_losses + first;
}

static void expect_gradients(const Fixture *found, const Fixture *wanted) {
    for (int t = 0; t < found->model.tensor_count; t++) {
        const float *a = fixture_gradient(found, t), *b = fixture_gradient(wanted, t);
        double norm = 0, distance = 0;
        for (int64_t i = 0; i < tensor_size(&found->model.tensors[t]); i++) {
            norm = hypot(norm, (double)b[i]);
            distance = hypot(distance, (double)(a[i] - b[i]));
        }
        CHECK_THAT(norm > 0.01 && distance < 1e-5 * norm, "%s is off by %g in %g",
                   found->model.tensors[t].name, distance, norm);
    }
}

static void check_like_separate(const Backend *backend) {
    Fixture *separate = open_separate(backend);
    fixture_run(separate, 0);
    double *logits = test_allocate(fixture_shape.vocab, sizeof(double));
    double loss = 0;
    for (int i = 0; i < ROWS; i++)
        loss += fixture_reference(logits, separate, separate->text[i], separate->targets[i],
                                  examples[i].length);
    for (int way = 0; way < 3; way++) { // one pass, a pass for each row, and evaluation
        test_note("%s, %s, way %d", fixture_shape.family->name, backend->name, way);
        Fixture *f =
            open_packed(separate, way < 2 ? MODE_TRAIN : MODE_EVALUATE, way == 1 ? 1 : ROWS);
        CHECK_NEAR(fixture_run(f, 0), loss, 3e-5);
        for (int i = 0; i < ROWS; i++)
            for (int t = 0; t < examples[i].length; t++)
                CHECK_NEAR(packed_losses(f, i)[t],
                           separate->activations.host_losses[i * SEQ_LEN + t], 1e-5);
        if (way < 2) expect_gradients(f, separate);
        fixture_close(f);
    }
    fixture_close(separate);
}

QUICK_TEST(model_packed_gives_the_losses_and_gradients_of_its_examples) {
    fixture_for_each(check_like_separate);
}

static void check_neighbours(const Backend *backend) {
    Fixture *separate = open_separate(backend);
    Fixture *before = open_packed(separate, MODE_EVALUATE, ROWS);
    separate->text[0][0] = (separate->text[0][0] + 1) % (int32_t)fixture_shape.vocab;
    separate->text[3][0] = (separate->text[3][0] + 1) % (int32_t)fixture_shape.vocab;
    Fixture *after = open_packed(separate, MODE_EVALUATE, ROWS);
    fixture_run(before, 0);
    fixture_run(after, 0);
    for (int i = 0; i < ROWS; i++)
        for (int t = examples[i].prompt; t < examples[i].length; t++)
            CHECK_EQUAL(packed_losses(before, i)[t] == packed_losses(after, i)[t],
                        i == 1 || i == 2);
    fixture_close(separate);
    fixture_close(before);
    fixture_close(after);
}

QUICK_TEST(model_packed_example_changes_no_bit_of_its_neighbours) {
    fixture_for_each(check_neighbours);
}

// What the head asks of the back end. Only its matmuls have a side as long as the vocabulary.
static struct {
    const Backend *backend;
    int64_t logits, losses, d_head, d_in; // tokens
    int64_t last_key;
} seen;

static void count_matmul(const Matmul *op) {
    if (op->n == fixture_shape.vocab) seen.logits += op->m;
    if (op->k == fixture_shape.vocab) seen.d_in += op->m;
    if (op->m == fixture_shape.vocab) {
        seen.d_head += op->k;
        CHECK(op->rounding.key.pass > seen.last_key);
        seen.last_key = op->rounding.key.pass;
    }
    seen.backend->matmul(op);
}

static void count_cross_entropy(const CrossEntropy *op) {
    seen.losses += op->tokens;
    seen.backend->cross_entropy(op);
}

static void check_head_work(const Backend *backend) {
    Backend counting = *backend;
    counting.matmul = count_matmul;
    counting.cross_entropy = count_cross_entropy;
    Fixture *separate = open_separate(&counting);
    for (int way = 0; way < 3; way++) { // training, with the head frozen, and evaluation
        Fixture *f = open_packed(separate, way < 2 ? MODE_TRAIN : MODE_EVALUATE, 1);
        f->model.tensors[f->model.head.weight].frozen = way == 1;
        memset(&seen, 0, sizeof seen);
        seen.backend = backend;
        seen.last_key = -1;
        fixture_run(f, 0);
        int64_t scored = rows_scored_tokens(f->activations.host_rows);
        CHECK_EQUAL(scored, 12);
        CHECK_EQUAL(seen.logits, scored);
        CHECK_EQUAL(seen.losses, scored);
        CHECK_EQUAL(seen.d_in, way < 2 ? scored : 0);
        CHECK_EQUAL(seen.d_head, way == 0 ? scored : 0);
        fixture_close(f);
    }
    fixture_close(separate);
}

QUICK_TEST(model_head_works_on_scored_tokens_only) {
    fixture_shape = fixture_shapes[1];
    device_for_each(check_head_work);
}

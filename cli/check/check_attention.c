#include <stdio.h>

#include "cli/check/check_operations.h"
#include "cli/check/check_setup.h"

typedef struct {
    Format format;
    AttentionInput in; // without its arrays
    int64_t first_query;
    bool is_fused;  // q, k and v lie in one array, as in GPT-2
    bool is_packed; // then there is one row
} AttentionCase;

typedef Array NewArray(Trial *trial, Format format, Matrix matrix);

static Array new_input(Trial *trial, Format format, Matrix matrix) {
    return trial_random(trial, format, matrix, 2);
}

// q, k and v, or their gradients.
static Qkv new_qkv(Trial *trial, NewArray *new_array, const AttentionCase *details,
                   const AttentionInput *in) {
    int64_t tokens = in->rows * in->seq_len;
    int64_t queries = in->heads * in->head_size;
    int64_t keys = in->key_heads * in->head_size;
    if (details->is_fused) {
        Array fused = new_array(trial, details->format, matrix_dense(tokens, queries + 2 * keys));
        return qkv_of_fused(fused, in->heads, in->key_heads, in->head_size);
    }
    Qkv qkv;
    qkv.q = (View){new_array(trial, details->format, matrix_dense(tokens, queries)), queries};
    qkv.k = (View){new_array(trial, details->format, matrix_dense(tokens, keys)), keys};
    qkv.v = (View){new_array(trial, details->format, matrix_dense(tokens, keys)), keys};
    return qkv;
}

// A packed row has three examples, the last of which is long, and then some padding.
static int64_t position_of(const void *details, int64_t t) {
    const AttentionCase *given = details;
    int64_t length = given->in.seq_len;
    if (!given->is_packed || t < length / 8) return t;
    if (t < length / 3) return t - length / 8;
    return t < length - 5 ? t - length / 3 : 0;
}

// The reference computes one row, which the subject repeats. Dropout would tell the copies apart,
// so a case with dropout has only one.
static AttentionInput attention_input(Trial *trial, const AttentionCase *details) {
    AttentionInput in = details->in;
    in.rows = trial_repeat(trial, in.rows, 1);
    in.qkv = new_qkv(trial, new_input, details, &in);
    if (details->is_packed) in.positions = trial_integers(trial, in.seq_len, position_of, details);
    return in;
}

static void attention_case(Trial *trial, const Backend *backend, const void *details) {
    const AttentionCase *given = details;
    Attention op = {.in = attention_input(trial, given), .first_query = given->first_query};
    int64_t queries = op.in.seq_len - op.first_query;
    op.out = trial_result(trial, given->format,
                          matrix_dense(op.in.rows * queries, op.in.heads * op.in.head_size));
    op.log_sum_exp =
        trial_result(trial, FORMAT_FP32, matrix_dense(op.in.rows * op.in.heads, queries)).data;
    while (trial_again(trial)) backend->attention(&op);
}

static void attention_backward_case(Trial *trial, const Backend *backend, const void *details) {
    Format format = ((const AttentionCase *)details)->format;
    AttentionBackward op = {.in = attention_input(trial, details)};
    Matrix out = matrix_dense(op.in.rows * op.in.seq_len, op.in.heads * op.in.head_size);
    Matrix statistics = matrix_dense(op.in.rows * op.in.heads, op.in.seq_len);
    op.out = trial_blank(trial, format, out);
    Array log_sum_exp = trial_blank(trial, FORMAT_FP32, statistics);
    op.log_sum_exp = log_sum_exp.data;
    if (trial_is_reference(trial)) {
        backend->attention(&(Attention){op.out, log_sum_exp.data, .in = op.in});
        trial_adopt(trial, op.out);
        trial_adopt(trial, log_sum_exp);
    }
    op.d_out = trial_random(trial, format, out, 1);
    op.scratch = trial_blank(trial, FORMAT_FP32, statistics).data;
    op.d_qkv = new_qkv(trial, trial_result, details, &op.in);
    while (trial_again(trial)) backend->attention_backward(&op);
}

// Only the unmasked scores count as work: two products forward, and five backward.
static void run_attention(const Checker *checker, const Setup *setup, const char *kind,
                          AttentionCase details) {
    AttentionInput in = details.in;
    int64_t product = 0;
    for (int64_t query = details.first_query; query < in.seq_len; query++)
        product += 2 * in.rows * in.heads * in.head_size * (position_of(&details, query) + 1);
    char detail[32];
    snprintf(detail, sizeof detail, "%d%s%s", (int)in.head_size,
             in.key_heads < in.heads ? " grouped" : "", kind);
    trial_run(checker, setup_result(setup, "attention", detail, 2 * product, WORK_FLOPS),
              attention_case, &details);
    if (details.first_query == 0)
        trial_run(checker,
                  setup_result(setup, "attention backward", detail, 5 * product, WORK_FLOPS),
                  attention_backward_case, &details);
}

void check_attention(const Checker *checker, Format precision) {
    Setup setup = setup_for(checker, precision);
    ModelShape shape = setup.shape;
    AttentionCase whole = {setup.activations,
                           {.rows = setup.rows,
                            .seq_len = shape.context,
                            .heads = shape.heads,
                            .key_heads = shape_key_heads(&shape),
                            .head_size = shape_head_size(&shape),
                            .dropout.scale = 1},
                           .is_fused = !setup.is_llama};
    run_attention(checker, &setup, "", whole);

    AttentionCase part = whole;
    part.in.rows = 1;
    part.in.key_heads = smaller(whole.in.key_heads, 2);
    part.in.heads = part.in.key_heads * attention_group_size(&whole.in);
    part.in.seq_len -= 7; // no tile divides it
    AttentionCase cached = part;
    cached.first_query = part.in.seq_len - 1;
    part.in.dropout = tenth_dropped();
    part.is_packed = true;
    run_attention(checker, &setup, " packed", part);
    run_attention(checker, &setup, " of one token", cached);
}

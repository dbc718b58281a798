// Causal self-attention without a T x T buffer (Dao et al., "FlashAttention", 2022). In one head,
// for a query i and the keys j <= i of its example, with m the dropout mask and q, k, v and out
// vectors of D:
//
//   forward    s_j = q . k_j / sqrt(D)      p_j = exp(s_j - log_sum_exp)
//              out = the sum of p_j m_j v_j
//
//   backward   d_v_j += p_j m_j d_out       d_p_j = m_j (d_out . v_j)
//              d_s_j = p_j (d_p_j - the sum of p d_p), which is the softmax's derivative
//              d_q += d_s_j k_j / sqrt(D)   d_k_j += d_s_j q / sqrt(D)
//
// The sum of p d_p equals d_out . out, so neither pass needs more than one score at a time.
// Where a group of query heads shares k and v, all of them add to the same d_k and d_v.
#include <math.h>

#include "cpu/plain/plain.h"

static float dot(const float *x, const float *y, int64_t count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) sum += x[i] * y[i];
    return sum;
}

// One head of one row: [T, D].
typedef struct {
    float *first;
    int64_t stride;
} Vectors;

static float *vector_at(Vectors x, int64_t t) {
    return x.first + t * x.stride;
}

static Vectors vectors_of(View view, const AttentionInput *in, int64_t row, int64_t head) {
    float *first = (float *)view.array.data + row * in->seq_len * view.stride;
    return (Vectors){first + head * in->head_size, view.stride};
}

// A query head and the key head that it reads, or their gradients.
typedef struct {
    Vectors q, k, v;
} Head;

static Head head_of(const Qkv *qkv, const AttentionInput *in, int64_t row, int64_t head) {
    int64_t key_head = head / attention_group_size(in);
    return (Head){vectors_of(qkv->q, in, row, head), vectors_of(qkv->k, in, row, key_head),
                  vectors_of(qkv->v, in, row, key_head)};
}

// The mask of a query's keys, taken in order: `bits` carries one Philox call over eight of them.
static float next_mask(RandomBits *bits, DropoutMask mask, int64_t element, bool is_first) {
    if (mask.threshold == 0) return 1;
    int half = (int)(element % RANDOM_HALVES_PER_CALL);
    if (half == 0 || is_first) *bits = random_bits(mask.key, element / RANDOM_HALVES_PER_CALL);
    return dropout_factor(mask, random_half(*bits, half));
}

// The softmax is online: its sums are kept relative to the largest score so far, and shrink when a
// larger one arrives. Returns log_sum_exp.
static float attend(float *out, const AttentionInput *in, int64_t row, int64_t head,
                    int64_t query) {
    int64_t size = in->head_size;
    float scale = 1 / sqrtf((float)size);
    Head x = head_of(&in->qkv, in, row, head);
    int64_t first_key = attention_example_start(in, row, query);
    int64_t first_element = attention_dropout_element(in, row, head, query);
    RandomBits bits = {{0}};
    float largest = -INFINITY;
    float sum = 0;
    memset(out, 0, size * sizeof(float));
    for (int64_t key = first_key; key <= query; key++) {
        float score = dot(vector_at(x.q, query), vector_at(x.k, key), size) * scale;
        if (score > largest) {
            float shrink = expf(largest - score);
            for (int64_t d = 0; d < size; d++) out[d] *= shrink;
            sum *= shrink;
            largest = score;
        }
        float term = expf(score - largest);
        float mask = next_mask(&bits, in->dropout, first_element + key, key == first_key);
        sum += term;
        floats_add_scaled(out, term * mask, vector_at(x.v, key), size);
    }
    for (int64_t d = 0; d < size; d++) out[d] /= sum;
    return largest + logf(sum);
}

// `index` counts through [B, H, Q].
static void query_forward(const void *context, int64_t index) {
    const Attention *op = context;
    const AttentionInput *in = &op->in;
    int64_t queries = in->seq_len - op->first_query;
    int64_t i = index % queries, head = index / queries % in->heads;
    int64_t row = index / queries / in->heads;
    float *out = (float *)op->out.data + ((row * queries + i) * in->heads + head) * in->head_size;
    op->log_sum_exp[index] = attend(out, in, row, head, op->first_query + i);
}

void cpu_plain_attention(const Attention *op) {
    team_for(op->in.rows * op->in.heads * (op->in.seq_len - op->first_query), query_forward, op);
}

static void attend_backward(const AttentionBackward *op, int64_t row, int64_t head, int64_t query) {
    const AttentionInput *in = &op->in;
    int64_t size = in->head_size;
    float scale = 1 / sqrtf((float)size);
    Head x = head_of(&in->qkv, in, row, head);
    Head d_x = head_of(&op->d_qkv, in, row, head);
    const float *q = vector_at(x.q, query);
    float *d_q = vector_at(d_x.q, query);
    int64_t vector = (row * in->seq_len + query) * in->heads + head;
    const float *d_out = (const float *)op->d_out.data + vector * size;
    float delta = dot(d_out, (const float *)op->out.data + vector * size, size);
    float log_sum_exp = op->log_sum_exp[(row * in->heads + head) * in->seq_len + query];
    int64_t first_key = attention_example_start(in, row, query);
    int64_t first_element = attention_dropout_element(in, row, head, query);
    RandomBits bits = {{0}};

    memset(d_q, 0, size * sizeof(float));
    if (head % attention_group_size(in) == 0) { // no earlier query or head has seen this key
        memset(vector_at(d_x.k, query), 0, size * sizeof(float));
        memset(vector_at(d_x.v, query), 0, size * sizeof(float));
    }
    for (int64_t key = first_key; key <= query; key++) {
        const float *k = vector_at(x.k, key);
        float p = expf(dot(q, k, size) * scale - log_sum_exp);
        float mask = next_mask(&bits, in->dropout, first_element + key, key == first_key);
        float d_p = mask * dot(d_out, vector_at(x.v, key), size);
        float d_score = p * (d_p - delta);
        floats_add_scaled(vector_at(d_x.v, key), p * mask, d_out, size);
        floats_add_scaled(d_q, d_score * scale, k, size);
        floats_add_scaled(vector_at(d_x.k, key), d_score * scale, q, size);
    }
}

// All the queries of a group of heads add to the same keys and values, so one thread takes them.
static void group_backward(const void *context, int64_t index) {
    const AttentionBackward *op = context;
    int64_t row = index / op->in.key_heads, key_head = index % op->in.key_heads;
    int64_t group = attention_group_size(&op->in);
    for (int64_t head = key_head * group; head < (key_head + 1) * group; head++)
        for (int64_t query = 0; query < op->in.seq_len; query++)
            attend_backward(op, row, head, query);
}

void cpu_plain_attention_backward(const AttentionBackward *op) {
    team_for(op->in.rows * op->in.key_heads, group_backward, op);
}

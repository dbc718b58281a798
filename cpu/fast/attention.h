// Causal attention on the register tiles, a block of queries against a block of keys at a time
// (Dao et al., "FlashAttention", 2022). Blocks above the diagonal are never visited, and on it a
// strip of queries stops at its last key. Each example of a packed row is cut into blocks from its
// own start, so no block holds two, and an example has the bits that it would have alone in a row.
//
// Forward keeps each query's largest score and sum of exponentials so far, and rescales its output
// when the largest grows. Backward rebuilds a block of probabilities P from log_sum_exp. With M the
// dropout factors and delta = d_out . out for each query:
//
//   dS = P * (M * (d_out v^T) - delta) / sqrt(D)
//   dq += dS k        dk += dS^T q        dv += (M * P)^T d_out
#pragma once

#include "cpu/fast/matmul/matvec.h"
#include "cpu/fast/matmul/pack.h"
#include "cpu/plain/plain.h"

enum {
    ATTENTION_BLOCK = 192,               // positions
    SCORE_STRIDE = ATTENTION_BLOCK + 16, // odd in cache lines, so a column uses every set
    LARGEST_HEAD = 384,                  // that fits the workspace
    HEAD_BLOCK = ATTENTION_BLOCK * LARGEST_HEAD,
};

typedef struct {
    float scores[ATTENTION_BLOCK * SCORE_STRIDE];
    float d_scores[ATTENTION_BLOCK * SCORE_STRIDE];
    float k_transposed[HEAD_BLOCK], v_transposed[HEAD_BLOCK], keys[HEAD_BLOCK], other[HEAD_BLOCK];
} AttentionScratch;

_Static_assert(sizeof(AttentionScratch) <= CPU_THREAD_WORKSPACE_BYTES, "a head fits the workspace");
_Static_assert((int)ATTENTION_BLOCK <= (int)SPAN, "one RandomSpan covers a block's keys");

// One head of one row in a View: [T, D].
typedef struct {
    float *first;
    int64_t stride;
} HeadMatrix;

SHARED HeadMatrix head_matrix(View view, const AttentionInput *in, int64_t row, int64_t head) {
    float *first = (float *)view.array.data + row * in->seq_len * view.stride;
    return (HeadMatrix){first + head * in->head_size, view.stride};
}

SHARED float *head_row(HeadMatrix matrix, int64_t t) {
    return matrix.first + t * matrix.stride;
}

// One query head of one row, with the keys and values that it reads.
typedef struct {
    const AttentionInput *in;
    int64_t row, number, key_head;
    HeadMatrix q, k, v;
    int64_t size, width; // D, and H D: the stride of out
    float scale;
} Head;

// `index` counts through [B, H].
static Head head_at(const AttentionInput *in, int64_t index) {
    int64_t row = index / in->heads;
    int64_t number = index % in->heads;
    int64_t key_head = number / attention_group_size(in);
    return (Head){.in = in,
                  .row = row,
                  .number = number,
                  .key_head = key_head,
                  .q = head_matrix(in->qkv.q, in, row, number),
                  .k = head_matrix(in->qkv.k, in, row, key_head),
                  .v = head_matrix(in->qkv.v, in, row, key_head),
                  .size = in->head_size,
                  .width = in->heads * in->head_size,
                  .scale = 1 / sqrtf((float)in->head_size)};
}

SHARED int64_t example_start(const Head *head, int64_t t) {
    return attention_example_start(head->in, head->row, t);
}

SHARED bool starts_example(const Head *head, Range block) {
    return block.first == example_start(head, block.first);
}

// The tokens from `first` to the end of its example.
SHARED Range example_from(const Head *head, int64_t first) {
    return (Range){first, attention_example_end(head->in, head->row, first) - first};
}

SHARED Range block_from(const Head *head, int64_t first) {
    return (Range){first, smaller(ATTENTION_BLOCK, example_from(head, first).count)};
}

// Tasks divide a row into sections of whole blocks. A section starts with the block that holds
// token section * ATTENTION_BLOCK, and is that block alone unless the row is packed.
SHARED int64_t section_start(const Head *head, int64_t section) {
    int64_t t = section * ATTENTION_BLOCK;
    if (t >= head->in->seq_len) return head->in->seq_len;
    return t - (t - example_start(head, t)) % ATTENTION_BLOCK;
}

SHARED int64_t keys_visible(Range keys, int64_t query) {
    return smaller(keys.count, query + 1 - keys.first);
}

SHARED int attention_threads(const AttentionInput *in) {
    return threads_for(in->rows * in->heads * in->seq_len * in->head_size);
}

// Packs some tokens of q, k or v as the right operand of a product.
static Panels head_pack(float *packed, const Head *head, HeadMatrix matrix, Range tokens) {
    Array first = array_of_floats(head_row(matrix, tokens.first));
    return panels_pack(packed, first, matrix.stride, tokens.count, head->size);
}

static Panels head_pack_transposed(float *packed, const Head *head, HeadMatrix matrix,
                                   Range tokens) {
    Array first = array_of_floats(head_row(matrix, tokens.first));
    return panels_pack_transposed(packed, first, matrix.stride, head->size, tokens.count);
}

// The dropout bits of a query's visible keys; NULL without dropout.
static const uint16_t *head_draw(RandomSpan *span, const Head *head, int64_t query, Range keys) {
    if (!head->in->dropout.threshold) return NULL;
    int64_t first = attention_dropout_element(head->in, head->row, head->number, query);
    return random_span(span, head->in->dropout.key, first + keys.first, keys_visible(keys, query));
}

// scores [rows, columns] = a [rows, D] b, in whole vectors.
static void head_score(float *scores, const Head *head, Strided a, Panels b, int64_t rows,
                       int64_t columns) {
    strip_multiply(&(Strip){scores, SCORE_STRIDE, a, b, .rows = rows,
                            .columns = round_up(columns, LANES), .depth = head->size});
}

// out [rows, D] = a [rows, depth] b, or += if `accumulate`.
static void head_combine(float *out, int64_t out_stride, bool accumulate, const Head *head,
                         Strided a, Panels b, int64_t rows, int64_t depth) {
    strip_multiply(&(Strip){out, out_stride, a, b, .terms = {{accumulate ? out : NULL, out_stride}},
                            .rows = rows, .columns = head->size, .depth = depth});
}

// A query's softmax so far.
typedef struct {
    float largest, sum;
} Softmax;

// Masks one query's scores up to `padded`. If they hold a new largest, rescales what came before.
SHARED void attention_find_largest(float *scores, float *out, Softmax *softmax, const Head *head,
                                   int64_t query, Range keys, int64_t padded) {
    int64_t visible = keys_visible(keys, query);
    Vector so_far = vector_of(-INFINITY);
    for (int64_t i = 0; i < padded; i += LANES) {
        Vector masked = vector_first(vector_load(scores + i), visible - i, -INFINITY);
        vector_store(scores + i, masked);
        so_far = vector_max(so_far, masked);
    }
    float largest = vector_largest(so_far);
    if (starts_example(head, keys)) {
        *softmax = (Softmax){largest, 0};
    } else if (largest > softmax->largest) {
        float shrink = vector_exp(vector_of((softmax->largest - largest) * head->scale))[0];
        *softmax = (Softmax){largest, softmax->sum * shrink};
        row_scale(out, head->size, shrink);
    }
}

static void attention_drop(float *weights, const Head *head, int64_t query, Range keys) {
    RandomSpan span;
    const uint16_t *random = head_draw(&span, head, query, keys);
    for (int64_t i = 0; random && i < keys_visible(keys, query); i += LANES) {
        Vector factor = vector_dropout_factor(&head->in->dropout, random + i);
        vector_store(weights + i, vector_load(weights + i) * factor);
    }
}

// Turns a strip's scores into weights. Each stage takes all its rows, whose latencies then overlap.
static void attention_weigh(float *scores, float *out, Softmax *softmax, const Head *head,
                            Range queries, Range keys) {
    int64_t padded = round_up(keys_visible(keys, queries.first + queries.count - 1), LANES);
    for (int64_t i = 0; i < queries.count; i++)
        attention_find_largest(scores + i * SCORE_STRIDE, out + i * head->width, &softmax[i], head,
                               queries.first + i, keys, padded);
    for (int64_t i = 0; i < queries.count; i++) {
        float *row = scores + i * SCORE_STRIDE;
        softmax[i].sum += row_exp(row, row, padded, softmax[i].largest, head->scale);
    }
    for (int64_t i = 0; head->in->dropout.threshold && i < queries.count; i++)
        attention_drop(scores + i * SCORE_STRIDE, head, queries.first + i, keys);
}

// Adds a block of keys to a block of queries.
static void attention_visit(float *out, Softmax *softmax, const Head *head, Range queries,
                            Range keys) {
    AttentionScratch *scratch = cpu_thread_workspace();
    float *scores = scratch->scores;
    Panels k_transposed = head_pack_transposed(scratch->k_transposed, head, head->k, keys);
    Panels v = head_pack(scratch->other, head, head->v, keys);
    for (int64_t at = 0; at < queries.count; at += TILE_ROWS) {
        int64_t query = queries.first + at;
        int64_t rows = smaller(TILE_ROWS, queries.count - at);
        int64_t visible = keys_visible(keys, query + rows - 1);
        Strided q = {head_row(head->q, query), head->q.stride, 1};
        head_score(scores, head, q, k_transposed, rows, visible);
        attention_weigh(scores, out + at * head->width, softmax + at, head, (Range){query, rows},
                        keys);
        head_combine(out + at * head->width, head->width, !starts_example(head, keys), head,
                     (Strided){scores, SCORE_STRIDE, 1}, v, rows, visible);
    }
}

// The same for a lone query, as in sampling. Packing would not pay: it reads k and v in place.
static void attention_visit_alone(float *out, Softmax *softmax, const Head *head, Range query,
                                  Range keys) {
    float scores[ATTENTION_BLOCK] = {0};
    float sums[LARGEST_HEAD];
    Array k = array_of_floats(head_row(head->k, keys.first));
    Array v = array_of_floats(head_row(head->v, keys.first));
    int64_t visible = keys_visible(keys, query.first);
    matvec_multiply(scores, head_row(head->q, query.first), k, head->k.stride, true, visible,
                    head->size);
    attention_weigh(scores, out, softmax, head, query, keys);
    memset(sums, 0, round_up(head->size, LANES) * sizeof(float));
    matvec_multiply(sums, scores, v, head->v.stride, false, visible, head->size);
    if (!starts_example(head, keys)) span_add(sums, array_of_floats(out), head->size);
    memcpy(out, sums, head->size * sizeof(float));
}

// One block of queries, or what the KV cache leaves of it.
static void attention_attend(const Attention *op, const Head *head, Range queries) {
    int64_t queried = op->in.seq_len - op->first_query;
    int64_t before = queries.first - op->first_query;
    float *out = (float *)op->out.data + (head->row * queried + before) * head->width +
                 head->number * head->size;
    float *log_sum_exp =
        op->log_sum_exp + (head->row * op->in.heads + head->number) * queried + before;

    Softmax softmax[ATTENTION_BLOCK];
    int64_t key = example_start(head, queries.first);
    do {
        (queries.count == 1 ? attention_visit_alone : attention_visit)(out, softmax, head, queries,
                                                                       block_from(head, key));
        key += ATTENTION_BLOCK;
    } while (key <= queries.first);
    for (int64_t i = 0; i < queries.count; i++) {
        row_scale(out + i * head->width, head->size, 1 / softmax[i].sum);
        log_sum_exp[i] = softmax[i].largest * head->scale + logf(softmax[i].sum);
    }
}

// The sections that hold queries.
SHARED int64_t attention_sections(const Attention *op) {
    return divide_up(op->in.seq_len, ATTENTION_BLOCK) - op->first_query / ATTENTION_BLOCK;
}

// A head's longest section comes first, so that a thread ends with a short one.
static void attention_task(const void *context, int64_t task) {
    const Attention *op = context;
    Head head = head_at(&op->in, task / attention_sections(op));
    int64_t section = (op->in.seq_len - 1) / ATTENTION_BLOCK - task % attention_sections(op);
    for (int64_t t = section_start(&head, section); t < section_start(&head, section + 1);) {
        int64_t first = larger(t, op->first_query);
        t += block_from(&head, t).count;
        if (first < t) attention_attend(op, &head, (Range){first, t - first});
    }
}

static void fast_attention(const Attention *op) {
    if (op->in.head_size > LARGEST_HEAD) {
        cpu_plain_attention(op);
        return;
    }
    int64_t tasks = op->in.rows * op->in.heads * attention_sections(op);
    team_for_if(attention_threads(&op->in) > 1, tasks, attention_task, op);
}

// A head, with the arrays of its backward pass.
typedef struct {
    Head head;
    HeadMatrix dq, dk, dv;
    bool is_first_of_group;   // it overwrites dk and dv, and the later heads add to them
    const float *d_out, *out; // [T, D], with rows head.width apart
    const float *log_sum_exp; // [T]
} HeadBackward;

static HeadBackward head_backward_at(const AttentionBackward *op, int64_t index) {
    Head head = head_at(&op->in, index);
    int64_t out_first = head.row * op->in.seq_len * head.width + head.number * head.size;
    return (HeadBackward){head,
                          .dq = head_matrix(op->d_qkv.q, &op->in, head.row, head.number),
                          .dk = head_matrix(op->d_qkv.k, &op->in, head.row, head.key_head),
                          .dv = head_matrix(op->d_qkv.v, &op->in, head.row, head.key_head),
                          .is_first_of_group = head.number % attention_group_size(&op->in) == 0,
                          .d_out = (const float *)op->d_out.data + out_first,
                          .out = (const float *)op->out.data + out_first,
                          .log_sum_exp = op->log_sum_exp + index * op->in.seq_len};
}

// Turns one query's q k^T into M * P and its d_out v^T into dS, with zeros up to `padded`.
static void attention_weigh_backward(float *scores, float *d_scores, const HeadBackward *pass,
                                     int64_t query, Range keys, int64_t padded) {
    const Head *head = &pass->head;
    int64_t visible = keys_visible(keys, query);
    float delta =
        row_dot(pass->d_out + query * head->width, pass->out + query * head->width, head->size);
    Vector scale = vector_of(head->scale);
    Vector shift = vector_of(-pass->log_sum_exp[query]);
    RandomSpan span;
    const uint16_t *random = head_draw(&span, head, query, keys);
    for (int64_t i = 0; i < padded; i += LANES) {
        Vector exponent = vector_fma(vector_load(scores + i), scale, shift);
        Vector p = vector_exp(vector_first(exponent, visible - i, -INFINITY));
        Vector factor = vector_of(1);
        if (random && i < visible) factor = vector_dropout_factor(&head->in->dropout, random + i);
        vector_store(scores + i, p * factor);
        vector_store(d_scores + i, p * scale * (vector_load(d_scores + i) * factor - delta));
    }
}

// d_keys += weights^T b, where weights is [queries, keys] and b is [queries, D].
static void attention_add_to_keys(HeadMatrix d_keys, const HeadBackward *pass, const float *weights,
                                  Panels b, Range queries, Range keys) {
    bool diagonal = queries.first == keys.first; // the head's first block to reach these keys
    bool accumulate = !(diagonal && pass->is_first_of_group);
    for (int64_t at = 0; at < keys.count; at += TILE_ROWS) {
        int64_t masked = diagonal ? at : 0; // queries that see none of this strip
        Strided a = {weights + masked * SCORE_STRIDE + at, 1, SCORE_STRIDE};
        Panels rest = {b.data + masked * TILE_COLUMNS, b.panel_stride};
        head_combine(head_row(d_keys, keys.first + at), d_keys.stride, accumulate, &pass->head, a,
                     rest, smaller(TILE_ROWS, keys.count - at), queries.count - masked);
    }
}

typedef enum { FOR_QUERIES = 1, FOR_KEYS = 2, FOR_BOTH = FOR_QUERIES | FOR_KEYS } Wanted;

// What one block of keys and some whole blocks of queries add to dq, to dk and dv, or to all three.
static void attention_visit_backward(const HeadBackward *pass, Range keys, Range all_queries,
                                     Wanted wanted) {
    AttentionScratch *scratch = cpu_thread_workspace();
    const Head *head = &pass->head;
    Panels k_transposed = head_pack_transposed(scratch->k_transposed, head, head->k, keys);
    Panels v_transposed = head_pack_transposed(scratch->v_transposed, head, head->v, keys);
    Panels k = head_pack(scratch->keys, head, head->k, keys);
    for (int64_t done = 0; done < all_queries.count; done += ATTENTION_BLOCK) {
        Range queries = block_from(head, all_queries.first + done);
        for (int64_t at = 0; at < queries.count; at += TILE_ROWS) {
            int64_t query = queries.first + at;
            int64_t rows = smaller(TILE_ROWS, queries.count - at);
            int64_t visible = keys_visible(keys, query + rows - 1);
            float *scores = scratch->scores + at * SCORE_STRIDE;
            float *d_scores = scratch->d_scores + at * SCORE_STRIDE;
            Strided q = {head_row(head->q, query), head->q.stride, 1};
            Strided d_out = {pass->d_out + query * head->width, head->width, 1};
            head_score(scores, head, q, k_transposed, rows, visible);
            head_score(d_scores, head, d_out, v_transposed, rows, visible);
            for (int64_t i = 0; i < rows; i++)
                attention_weigh_backward(scores + i * SCORE_STRIDE, d_scores + i * SCORE_STRIDE,
                                         pass, query + i, keys, visible);
            if (wanted & FOR_QUERIES)
                head_combine(head_row(pass->dq, query), pass->dq.stride,
                             !starts_example(head, keys), head,
                             (Strided){d_scores, SCORE_STRIDE, 1}, k, rows, visible);
        }
        if (!(wanted & FOR_KEYS)) continue;
        Panels b = head_pack(scratch->other, head, head->q, queries);
        attention_add_to_keys(pass->dk, pass, scratch->d_scores, b, queries, keys);
        b = panels_pack(scratch->other, array_of_floats(pass->d_out + queries.first * head->width),
                        head->width, queries.count, head->size);
        attention_add_to_keys(pass->dv, pass, scratch->scores, b, queries, keys);
    }
}

// A group of query heads in some sections: the dq of those queries, the dk and dv of those keys, or
// in a whole row both. That takes five products for each pair of blocks. Apart they take seven,
// since dS is computed twice, but add the same terms in the same order. The heads take turns, since
// they add to the same dk and dv.
static void attention_backward_task(const AttentionBackward *op, int64_t group, Range sections,
                                    Wanted wanted) {
    int64_t group_size = attention_group_size(&op->in);
    for (int64_t member = 0; member < group_size; member++) {
        HeadBackward pass = head_backward_at(op, group * group_size + member);
        const Head *head = &pass.head;
        int64_t end = section_start(head, sections.first + sections.count);
        for (int64_t t = section_start(head, sections.first); t < end;) {
            Range block = block_from(head, t);
            if (wanted & FOR_KEYS)
                attention_visit_backward(&pass, block, example_from(head, t), wanted);
            else
                for (int64_t key = example_start(head, t); key <= t; key += ATTENTION_BLOCK)
                    attention_visit_backward(&pass, block_from(head, key), block, wanted);
            t += block.count;
        }
    }
}

// A thread's share is `whole` groups, and then `pieces` of the groups that are split.
typedef struct {
    const AttentionBackward *op;
    int64_t threads, sections, split;
    int64_t whole, pieces;
} BackwardShares;

static void attention_backward_item(const void *context, int64_t item) {
    const BackwardShares *all = context;
    int64_t thread = item / (all->whole + all->pieces), nth = item % (all->whole + all->pieces);
    if (nth < all->whole) {
        attention_backward_task(all->op, all->split + thread * all->whole + nth,
                                (Range){0, all->sections}, FOR_BOTH);
        return;
    }
    int64_t piece = (nth - all->whole) * all->threads + thread;
    int64_t rank = piece / (2 * all->split); // the longest first: early keys and late queries
    if (rank >= all->sections) return;
    Range section = {piece % 2 ? all->sections - 1 - rank : rank, 1};
    attention_backward_task(all->op, piece / 2 % all->split, section,
                            piece % 2 ? FOR_QUERIES : FOR_KEYS);
}

// Each thread takes the same number of whole groups. Those left over are split among all the
// threads, if the two extra products cost less than the idle threads would.
static void fast_attention_backward(const AttentionBackward *op) {
    if (op->in.head_size > LARGEST_HEAD) {
        cpu_plain_attention_backward(op);
        return;
    }
    int64_t threads = attention_threads(&op->in);
    int64_t groups = op->in.rows * op->in.key_heads;
    int64_t sections = divide_up(op->in.seq_len, ATTENTION_BLOCK);
    int64_t left_over = groups % threads;
    BackwardShares all = {op, .threads = 1, .sections = sections, .whole = groups};
    if (sections > 1 && 7 * left_over < 5 * threads)
        all = (BackwardShares){op,
                               threads,
                               sections,
                               .split = left_over,
                               .whole = groups / threads,
                               .pieces = divide_up(2 * left_over * sections, threads)};
    team_for_if(threads > 1, all.threads * (all.whole + all.pieces), attention_backward_item, &all);
}

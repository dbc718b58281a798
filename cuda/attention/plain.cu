// Attention without tensor cores, for any format and head size. cuda/attention/attention.cuh has
// the plan.
//
// Everything is a product of two 64 x 64 tiles of fp32 in shared memory. A block owns 64 positions,
// and each of its 16 x 16 threads holds a 4 x 4 patch of a product, so sixteen lanes share a row.
// A head wider than 64 has a block for each 64 columns of its results, and each finds the scores.
#include "cuda/attention/attention.cuh"

constexpr int TILE = 64;
constexpr int PATCH = 4;
constexpr int ROW_LANES = TILE / PATCH;
constexpr int THREADS = ROW_LANES * ROW_LANES;

using Patch = float[PATCH][PATCH];
using Tile = float[TILE][TILE + 4]; // the padding puts neighbouring rows in different banks

struct PlainMemory {
    Tile left, right;
    KeptBits<TILE, TILE> kept;
};

DEVICE int patch_row(int i) {
    return static_cast<int>(threadIdx.x / ROW_LANES) * PATCH + i;
}

// The columns of a patch of scores are spread out, and those of a patch of results are together:
// either way, reading the right tile has no bank conflicts.
DEVICE int score_column(int j) {
    return static_cast<int>(threadIdx.x % ROW_LANES) + j * ROW_LANES;
}

DEVICE int result_column(int j) {
    return static_cast<int>(threadIdx.x % ROW_LANES) * PATCH + j;
}

DEVICE int first_result_column() {
    return static_cast<int>(blockIdx.y) * TILE;
}

// tile[t][d] = x[first + t][first_column + d], or zero where there is none.
DEVICE void tile_load(Tile &tile, Vectors x, int first, int first_column) {
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < TILE * TILE / PACK_SIZE; i += THREADS) {
        int t = static_cast<int>(i * PACK_SIZE / TILE);
        int d = static_cast<int>(i * PACK_SIZE % TILE);
        Pack pack = {};
        if (first + t < x.count && first_column + d < x.size)
            pack = pack_load(x.array, vector_start(x, first + t) + first_column + d,
                             x.size - first_column - d);
#pragma unroll
        for (int e = 0; e < PACK_SIZE; e++) tile[t][d + e] = pack.value[e];
    }
}

// sum += left right, or left right^T, over `depth` terms. Only the first `rows` are needed, which
// is what makes a single query cheap. Four terms at a time become 16-byte loads.
template <bool TRANSPOSED>
DEVICE void tiles_multiply(Patch &sum, const PlainMemory &shared, int rows, int depth) {
    if (patch_row(0) >= rows) return;
#pragma unroll 2
    for (int four = 0; four < TILE / 4 && 4 * four < depth; four++)
#pragma unroll
        for (int k = 0; k < 4; k++)
#pragma unroll
            for (int i = 0; i < PATCH; i++)
#pragma unroll
                for (int j = 0; j < PATCH; j++)
                    sum[i][j] += shared.left[patch_row(i)][4 * four + k] *
                                 (TRANSPOSED ? shared.right[score_column(j)][4 * four + k]
                                             : shared.right[4 * four + k][result_column(j)]);
}

// dots[i][j] += x[first_x + i] . y[first_y + j]
DEVICE void add_dots(Patch &dots, PlainMemory &shared, Vectors x, int first_x, Vectors y,
                     int first_y) {
    for (int column = 0; column < x.size; column += TILE) {
        tile_load(shared.left, x, first_x, column);
        tile_load(shared.right, y, first_y, column);
        __syncthreads();
        tiles_multiply<true>(dots, shared, x.count - first_x, x.size - column);
        __syncthreads();
    }
}

// results[i] += the sum over j of weights[i][j] y[first_y + j], for the first `rows` of i
DEVICE void add_weighted(Patch &results, PlainMemory &shared, const Patch &weights, int rows,
                         Vectors y, int first_y) {
#pragma unroll
    for (int i = 0; i < PATCH; i++)
#pragma unroll
        for (int j = 0; j < PATCH; j++) shared.left[patch_row(i)][score_column(j)] = weights[i][j];
    tile_load(shared.right, y, first_y, first_result_column());
    __syncthreads();
    tiles_multiply<false>(results, shared, rows, y.count - first_y);
    __syncthreads();
}

DEVICE void results_store(Vectors x, int first, const Patch &results) {
#pragma unroll
    for (int i = 0; i < PATCH; i++)
#pragma unroll
        for (int j = 0; j < PATCH; j++) {
            int t = first + patch_row(i);
            int d = first_result_column() + result_column(j);
            if (t < x.count && d < x.size)
                array_store(x.array, vector_start(x, t) + d, results[i][j]);
        }
}

DEVICE float mask_of(const PlainMemory &shared, const DropoutMask &dropout, int query, int key) {
    return dropout.threshold == 0 ? 1 : kept_factor(shared.kept, dropout, query, key);
}

// ---- Forward

// The online softmax of one query, whose sums are kept relative to the largest score so far.
// Turns scores into exp(score - largest). `sum` is this lane's share.
DEVICE void softmax_advance(float (&scores)[PATCH], float (&out)[PATCH], float &largest,
                            float &sum) {
    float before = largest;
#pragma unroll
    for (float score : scores) largest = fmaxf(largest, score);
    largest = lanes_maximum<ROW_LANES>(largest);
    float shrink = expf(before - largest);
    sum *= shrink;
#pragma unroll
    for (int j = 0; j < PATCH; j++) {
        out[j] *= shrink;
        scores[j] = expf(scores[j] - largest);
        sum += scores[j];
    }
}

static __global__ void __launch_bounds__(THREADS, 2)
    attention_plain_forward_kernel(Attention op, float scale) {
    PlainMemory &shared = *shared_memory<PlainMemory>();
    const AttentionInput &in = op.in;
    HeadTile at = place_of_block(in, OWNS_QUERIES);
    Vectors q = vectors_of_part(in.qkv, in, at, PART_Q);
    Vectors k = vectors_of_part(in.qkv, in, at, PART_K);
    Vectors v = vectors_of_part(in.qkv, in, at, PART_V);
    int first_query = static_cast<int>(op.first_query) + at.tile * TILE;

    Patch out = {};
    float largest[PATCH] = {NO_SCORE, NO_SCORE, NO_SCORE, NO_SCORE};
    float sum[PATCH] = {};
    for (int first_key = walk_start(in, at, first_query, TILE);
         first_key < first_query + TILE && first_key < k.count; first_key += TILE) {
        Patch p = {};
        kept_draw(shared.kept, in, at, first_query, first_key);
        add_dots(p, shared, q, first_query, k, first_key);
#pragma unroll
        for (int i = 0; i < PATCH; i++) {
#pragma unroll
            for (int j = 0; j < PATCH; j++) {
                bool is_seen =
                    query_sees(in, at, first_query + patch_row(i), first_key + score_column(j));
                p[i][j] = is_seen ? p[i][j] * scale : -INFINITY;
            }
            softmax_advance(p[i], out[i], largest[i], sum[i]);
#pragma unroll
            for (int j = 0; j < PATCH; j++)
                p[i][j] *= mask_of(shared, in.dropout, patch_row(i), score_column(j));
        }
        add_weighted(out, shared, p, q.count - first_query, v, first_key);
    }

    int64_t queries = in.seq_len - op.first_query;
#pragma unroll
    for (int i = 0; i < PATCH; i++) {
        float total = lanes_sum<ROW_LANES>(sum[i]);
#pragma unroll
        for (float &value : out[i]) value /= total;
        int query = at.tile * TILE + patch_row(i);
        if (query < queries && first_result_column() + result_column(0) == 0)
            op.log_sum_exp[statistic_index(in, at, queries, query)] = largest[i] + logf(total);
    }
    results_store(vectors_of_out(op.out, in, at, queries), at.tile * TILE, out);
}

// ---- Backward

// Turns q . k into p times the dropout mask, and d_out . v into the gradient of q . k. The rows of
// the patches are the positions that the block owns.
template <Owned OWNED>
DEVICE void softmax_backward(Patch &p, Patch &d_p, const PlainMemory &shared,
                             const AttentionBackward &op, HeadTile at, int first_query,
                             int first_key, float scale) {
#pragma unroll
    for (int i = 0; i < PATCH; i++)
#pragma unroll
        for (int j = 0; j < PATCH; j++) {
            int query = OWNED == OWNS_QUERIES ? patch_row(i) : score_column(j);
            int key = OWNED == OWNS_QUERIES ? score_column(j) : patch_row(i);
            Statistics known = statistics_load(op, at, first_query + query);
            bool is_seen = query_sees(op.in, at, first_query + query, first_key + key);
            float probability = is_seen ? expf(p[i][j] * scale - known.log_sum_exp) : 0;
            float mask = mask_of(shared, op.in.dropout, query, key);
            p[i][j] = probability * mask;
            d_p[i][j] = probability * (d_p[i][j] * mask - known.delta) * scale;
        }
}

template <Owned OWNED>
static __global__ void __launch_bounds__(THREADS, 2)
    attention_plain_backward_kernel(AttentionBackward op, float scale) {
    PlainMemory &shared = *shared_memory<PlainMemory>();
    const AttentionInput &in = op.in;
    HeadTile at = place_of_block(in, OWNED);
    Vectors k = vectors_of_part(in.qkv, in, at, PART_K);
    Vectors v = vectors_of_part(in.qkv, in, at, PART_V);
    int first = at.tile * TILE;

    if constexpr (OWNED == OWNS_QUERIES) {
        Vectors q = vectors_of_part(in.qkv, in, at, PART_Q);
        Vectors d_out = vectors_of_out(op.d_out, in, at, in.seq_len);
        Patch d_q = {};
        for (int first_key = walk_start(in, at, first, TILE); first_key <= first;
             first_key += TILE) {
            Patch p = {}, d_p = {};
            kept_draw(shared.kept, in, at, first, first_key);
            add_dots(p, shared, q, first, k, first_key);
            add_dots(d_p, shared, d_out, first, v, first_key);
            softmax_backward<OWNED>(p, d_p, shared, op, at, first, first_key, scale);
            add_weighted(d_q, shared, d_p, q.count - first, k, first_key);
        }
        results_store(vectors_of_part(op.d_qkv, in, at, PART_Q), first, d_q);
    } else {
        Patch d_k = {}, d_v = {};
        int end_query = walk_end(in, at, first + TILE - 1);
        for (int end_head = at.head + group_size(in); at.head < end_head; at.head++) {
            Vectors q = vectors_of_part(in.qkv, in, at, PART_Q);
            Vectors d_out = vectors_of_out(op.d_out, in, at, in.seq_len);
            for (int first_query = first; first_query < end_query; first_query += TILE) {
                Patch p = {}, d_p = {};
                kept_draw(shared.kept, in, at, first_query, first);
                add_dots(p, shared, k, first, q, first_query);
                add_dots(d_p, shared, v, first, d_out, first_query);
                softmax_backward<OWNED>(p, d_p, shared, op, at, first_query, first, scale);
                add_weighted(d_v, shared, p, k.count - first, d_out, first_query);
                add_weighted(d_k, shared, d_p, k.count - first, q, first_query);
            }
        }
        results_store(vectors_of_part(op.d_qkv, in, at, PART_K), first, d_k);
        results_store(vectors_of_part(op.d_qkv, in, at, PART_V), first, d_v);
    }
}

template <class Op>
static void launch_plain(const char *name, void (*kernel)(Op, float), const Op *op, Owned owned,
                         int64_t seq_len) {
    Grid grid = {attention_blocks(op->in, owned, seq_len, TILE), divide_up(op->in.head_size, TILE)};
    launch(name, kernel, grid, THREADS, sizeof(PlainMemory), *op, attention_scale(op->in));
}

void attention_plain(const Attention *op) {
    launch_plain("attention_plain_forward", attention_plain_forward_kernel, op, OWNS_QUERIES,
                 op->in.seq_len - op->first_query);
}

void attention_plain_backward(const AttentionBackward *op) {
    launch_plain("attention_plain_queries", attention_plain_backward_kernel<OWNS_QUERIES>, op,
                 OWNS_QUERIES, op->in.seq_len);
    launch_plain("attention_plain_keys", attention_plain_backward_kernel<OWNS_KEYS>, op, OWNS_KEYS,
                 op->in.seq_len);
}

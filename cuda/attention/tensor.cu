// Flash attention's forward pass on the tensor cores. Read cuda/attention/plain.cu first.
//
// A block owns 128 queries and a warp 32 of them; four lanes share a query. While the warps work on
// one tile of keys and values, the next is copied in. Scores are in units of log 2, so that each
// probability costs one multiply-add and one exp2.
#include "cuda/attention/tiles.cuh"

template <int D> struct ForwardMemory {
    static constexpr int SLICES = 2;
    static constexpr int OWNED = TENSOR_WARPS * SLICES * SLICE;
    static constexpr int STEP = D <= 64 ? 64 : 32; // keys at a time: what the registers hold
    TileRow<D> q[OWNED], k[2][STEP], v[2][STEP];
    int edges[OWNED];
    KeptBits<OWNED, STEP> kept[2];
};

// A query's online softmax, whose sums are kept relative to the largest score so far.
struct Softmax {
    float largest = NO_SCORE;
    float sum = 0; // this lane's share
};

// Turns q . k into 2^(q . k * scale - largest).
template <int SLICES, int STEP, int D>
DEVICE void softmax_advance(Fragments<SLICES, STEP> &p, Fragments<SLICES, D> &out,
                            Softmax (&softmax)[2 * SLICES], float scale) {
#pragma unroll
    for (int i = 0; i < p.LANE_ROWS; i++) {
        float largest = p.at(i, 0);
#pragma unroll
        for (int j = 1; j < p.LANE_COLUMNS; j++) largest = fmaxf(largest, p.at(i, j));
        largest = fmaxf(softmax[i].largest, lanes_maximum<FRAGMENT_ROW_LANES>(largest) * scale);
        float shrink = fast_exp2(softmax[i].largest - largest);
        float sum = softmax[i].sum * shrink;
#pragma unroll
        for (int j = 0; j < out.LANE_COLUMNS; j++) out.at(i, j) *= shrink;
#pragma unroll
        for (int j = 0; j < p.LANE_COLUMNS; j++) {
            p.at(i, j) = fast_exp2(fmaf(p.at(i, j), scale, -largest));
            sum += p.at(i, j);
        }
        softmax[i] = {largest, sum};
    }
}

// Divides a warp's results by their sums. `first` counts from op.first_query.
template <int SLICES, int D>
DEVICE void softmax_finish(Fragments<SLICES, D> &out, const Softmax (&softmax)[2 * SLICES],
                           const Attention &op, HeadTile at, int first) {
    int64_t queries = op.in.seq_len - op.first_query;
#pragma unroll
    for (int i = 0; i < out.LANE_ROWS; i++) {
        float sum = lanes_sum<FRAGMENT_ROW_LANES>(softmax[i].sum);
        float inverse = 1 / sum;
#pragma unroll
        for (int j = 0; j < out.LANE_COLUMNS; j++) out.at(i, j) *= inverse;
        int query = first + fragment_row(i);
        if (query < queries && fragment_column(0) == 0)
            op.log_sum_exp[statistic_index(op.in, at, queries, query)] =
                fmaf(softmax[i].largest, LN_2, logf(sum));
    }
}

template <class Half, int D>
static __global__ void __launch_bounds__(TENSOR_THREADS, 2)
    attention_tensor_forward_kernel(Attention op, float scale) {
    using Memory = ForwardMemory<D>;
    constexpr int SLICES = Memory::SLICES, STEP = Memory::STEP;
    Memory &shared = *shared_memory<Memory>();
    const AttentionInput &in = op.in;
    HeadTile at = place_of_block(in, OWNS_QUERIES);
    int block_query = static_cast<int>(op.first_query) + at.tile * Memory::OWNED;
    int warp_row = warp_number() * SLICES * SLICE;
    int warp_query = block_query + warp_row;
    int keys = static_cast<int>(smaller(block_query + Memory::OWNED, in.seq_len));

    tile_fetch(shared.q, vectors_of_part(in.qkv, in, at, PART_Q), block_query);
    edges_find<OWNS_QUERIES>(shared.edges, in, at, block_query);
    int first_key = walk_start(in, at, block_query, STEP);
    keys_fetch(shared, 0, in, at, block_query, first_key);

    Fragments<SLICES, D> out = {};
    Softmax softmax[2 * SLICES];
    for (int stage = 0; first_key < keys; first_key += STEP, stage ^= 1) {
        tiles_wait();
        if (first_key + STEP < keys)
            keys_fetch(shared, stage ^ 1, in, at, block_query, first_key + STEP);
        if (first_key >= warp_query + SLICES * SLICE || warp_query >= keys) continue;
        if (first_key + STEP <= shared.edges[warp_row]) continue; // of earlier examples

        Fragments<SLICES, STEP> p = {};
        add_dots<Half>(p, shared.q + warp_row, shared.k[stage]);
        mask_later_keys<OWNS_QUERIES>(p, warp_query, first_key);
        mask_other_examples<OWNS_QUERIES>(p, shared.edges + warp_row, first_key);
        softmax_advance(p, out, softmax, scale * LOG2_E);
        drop_out<OWNS_QUERIES>(p, shared.kept[stage], in.dropout, warp_row);
        add_weighted<Half>(out, p, shared.v[stage]);
    }
    if (warp_query >= keys) return;

    int first = at.tile * Memory::OWNED + warp_row;
    softmax_finish(out, softmax, op, at, first);
    results_store<Half>(vectors_of_out(op.out, in, at, in.seq_len - op.first_query), first, out,
                        shared.q + warp_row);
}

void attention_tensor(const Attention *op) {
    with_tensor_types(op->in, [op](auto half, auto size) {
        constexpr int D = decltype(size)::value;
        launch_tensor<ForwardMemory<D>>("attention_tensor_forward",
                                        attention_tensor_forward_kernel<decltype(half), D>, op,
                                        OWNS_QUERIES, op->in.seq_len - op->first_query);
    });
}

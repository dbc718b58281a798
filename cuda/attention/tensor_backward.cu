// Flash attention's backward pass on the tensor cores. Read cuda/attention/plain.cu first.
//
// One kernel owns d_q and another d_k and d_v. Each rebuilds the probabilities, which makes seven
// products where float atomics would need five, and the same bits on every run. A warp owns 32
// positions (16 if D is 128), and walks over the others 32 at a time while the next are copied in.
// The keys' kernel works on transposed scores, so that they too feed the next product as they lie.
#include "cuda/attention/tiles.cuh"

constexpr int STEP = WARP_SIZE;

template <int D> constexpr int BACKWARD_SLICES = D <= 64 ? 2 : 1; // what the registers hold

template <int D> struct QueriesMemory {
    static constexpr int OWNED = TENSOR_WARPS * BACKWARD_SLICES<D> * SLICE;
    TileRow<D> q[OWNED], d_out[OWNED], k[2][STEP], v[2][STEP];
    int edges[OWNED];
    KeptBits<OWNED, STEP> kept[2];
};

template <int D> struct KeysMemory {
    static constexpr int OWNED = QueriesMemory<D>::OWNED;
    TileRow<D> k[OWNED], v[OWNED], q[2][STEP], d_out[2][STEP];
    int edges[OWNED];
    KeptBits<STEP, OWNED> kept[2];
};

// Turns q . k into p, and d_p into the gradient of q . k. That is scaled before it is rounded to 16
// bits, which keeps it further from fp16's limit under loss scaling. Past the limit it becomes
// infinite, and the gradients show it.
DEVICE void softmax_backward(float &p, float &d_p, Statistics query, float scale) {
    p = fast_exp2(fmaf(p, scale * LOG2_E, -query.log_sum_exp * LOG2_E));
    d_p = p * fmaf(d_p, scale, -query.delta * scale);
}

template <class Half, int D>
static __global__ void __launch_bounds__(TENSOR_THREADS, 2)
    attention_tensor_queries_kernel(AttentionBackward op, float scale) {
    using Memory = QueriesMemory<D>;
    constexpr int SLICES = BACKWARD_SLICES<D>;
    Memory &shared = *shared_memory<Memory>();
    const AttentionInput &in = op.in;
    HeadTile at = place_of_block(in, OWNS_QUERIES);
    int block_query = at.tile * Memory::OWNED;
    int warp_row = warp_number() * SLICES * SLICE;
    int warp_query = block_query + warp_row;
    int keys = static_cast<int>(smaller(block_query + Memory::OWNED, in.seq_len));

    tile_fetch(shared.q, vectors_of_part(in.qkv, in, at, PART_Q), block_query);
    tile_fetch(shared.d_out, vectors_of_out(op.d_out, in, at, in.seq_len), block_query);
    edges_find<OWNS_QUERIES>(shared.edges, in, at, block_query);
    int first_key = walk_start(in, at, block_query, STEP);
    keys_fetch(shared, 0, in, at, block_query, first_key);
    Statistics queries[2 * SLICES];
#pragma unroll
    for (int i = 0; i < 2 * SLICES; i++)
        queries[i] = statistics_load(op, at, warp_query + fragment_row(i));

    Fragments<SLICES, D> d_q = {};
    for (int stage = 0; first_key < keys; first_key += STEP, stage ^= 1) {
        tiles_wait();
        if (first_key + STEP < keys)
            keys_fetch(shared, stage ^ 1, in, at, block_query, first_key + STEP);
        if (first_key >= warp_query + SLICES * SLICE || warp_query >= keys) continue;
        if (first_key + STEP <= shared.edges[warp_row]) continue; // of earlier examples

        Fragments<SLICES, STEP> p = {}, d_p = {};
        add_dots<Half>(p, shared.q + warp_row, shared.k[stage]);
        add_dots<Half>(d_p, shared.d_out + warp_row, shared.v[stage]);
        mask_later_keys<OWNS_QUERIES>(p, warp_query, first_key);
        mask_other_examples<OWNS_QUERIES>(p, shared.edges + warp_row, first_key);
        drop_out<OWNS_QUERIES>(d_p, shared.kept[stage], in.dropout, warp_row);
#pragma unroll
        for (int i = 0; i < p.LANE_ROWS; i++)
#pragma unroll
            for (int j = 0; j < p.LANE_COLUMNS; j++)
                softmax_backward(p.at(i, j), d_p.at(i, j), queries[i], scale);
        add_weighted<Half>(d_q, d_p, shared.k[stage]);
    }
    results_store<Half>(vectors_of_part(op.d_qkv, in, at, PART_Q), warp_query, d_q,
                        shared.q + warp_row);
}

template <class Half, int D>
static __global__ void __launch_bounds__(TENSOR_THREADS, 2)
    attention_tensor_keys_kernel(AttentionBackward op, float scale) {
    using Memory = KeysMemory<D>;
    constexpr int SLICES = BACKWARD_SLICES<D>;
    Memory &shared = *shared_memory<Memory>();
    const AttentionInput &in = op.in;
    HeadTile at = place_of_block(in, OWNS_KEYS);
    int block_key = at.tile * Memory::OWNED;
    // The shuffle shows the compiler that all lanes agree, without which sm_120 spills registers.
    int warp_row = __shfl_sync(WHOLE_WARP, warp_number(), 0) * SLICES * SLICE;
    int warp_key = block_key + warp_row;

    auto fetch = [&](int stage, int first_query) {
        tile_fetch(shared.q[stage], vectors_of_part(in.qkv, in, at, PART_Q), first_query);
        tile_fetch(shared.d_out[stage], vectors_of_out(op.d_out, in, at, in.seq_len), first_query);
        kept_draw(shared.kept[stage], in, at, first_query, block_key);
    };
    tile_fetch(shared.k, vectors_of_part(in.qkv, in, at, PART_K), block_key);
    tile_fetch(shared.v, vectors_of_part(in.qkv, in, at, PART_V), block_key);
    edges_find<OWNS_KEYS>(shared.edges, in, at, block_key);
    __syncthreads();
    const int &queries = shared.edges[Memory::OWNED - 1];

    Fragments<SLICES, D> d_k = {}, d_v = {};
    // The stages alternate across heads too: other warps may still be reading the last one.
    for (int end_head = at.head + group_size(in), stage = 0; at.head < end_head; at.head++) {
        fetch(stage, block_key);
        for (int first_query = block_key; first_query < queries; first_query += STEP, stage ^= 1) {
            tiles_wait();
            if (first_query + STEP < queries) fetch(stage ^ 1, first_query + STEP);
            if (first_query + STEP <= warp_key) continue;
            if (first_query >= shared.edges[warp_row + SLICES * SLICE - 1]) continue;

            // A lane loads one query's statistics, which arrive while the products run.
            Statistics mine = statistics_load(op, at, first_query + lane_number());
            Fragments<SLICES, STEP> p = {}, d_p = {};
            add_dots<Half>(p, shared.k + warp_row, shared.q[stage]);
            add_dots<Half>(d_p, shared.v + warp_row, shared.d_out[stage]);
            mask_later_keys<OWNS_KEYS>(p, first_query, warp_key);
            mask_other_examples<OWNS_KEYS>(p, shared.edges + warp_row, first_query);
            drop_out<OWNS_KEYS>(d_p, shared.kept[stage], in.dropout, warp_row);
#pragma unroll
            for (int j = 0; j < p.LANE_COLUMNS; j++) {
                Statistics query = {__shfl_sync(WHOLE_WARP, mine.log_sum_exp, fragment_column(j)),
                                    __shfl_sync(WHOLE_WARP, mine.delta, fragment_column(j))};
#pragma unroll
                for (int i = 0; i < p.LANE_ROWS; i++)
                    softmax_backward(p.at(i, j), d_p.at(i, j), query, scale);
            }
            add_weighted<Half>(d_k, d_p, shared.q[stage]);
            drop_out<OWNS_KEYS>(p, shared.kept[stage], in.dropout, warp_row);
            add_weighted<Half>(d_v, p, shared.d_out[stage]);
        }
    }
    results_store<Half>(vectors_of_part(op.d_qkv, in, at, PART_K), warp_key, d_k,
                        shared.k + warp_row);
    results_store<Half>(vectors_of_part(op.d_qkv, in, at, PART_V), warp_key, d_v,
                        shared.v + warp_row);
}

void attention_tensor_backward(const AttentionBackward *op) {
    with_tensor_types(op->in, [op](auto half, auto size) {
        using Half = decltype(half);
        constexpr int D = decltype(size)::value;
        launch_tensor<QueriesMemory<D>>("attention_tensor_queries",
                                        attention_tensor_queries_kernel<Half, D>, op, OWNS_QUERIES,
                                        op->in.seq_len);
        launch_tensor<KeysMemory<D>>("attention_tensor_keys", attention_tensor_keys_kernel<Half, D>,
                                     op, OWNS_KEYS, op->in.seq_len);
    });
}

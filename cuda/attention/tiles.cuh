// The tiles of the tensor-core attention kernels, and the two products that they are made of.
//
// A tile is some vectors of D 16-bit elements in shared memory. Each of a block's four warps owns
// one or two slices of 16 positions, and holds their scores and results as the accumulators of
// multiply_matrices. With two slices, each load of the other operand feeds twice the arithmetic.
#pragma once

#include "cuda/attention/attention.cuh"

constexpr int TENSOR_WARPS = 4;
constexpr int TENSOR_THREADS = TENSOR_WARPS * WARP_SIZE;
constexpr int SLICE = 16;
constexpr float LOG2_E = 1.44269504088896341F;
constexpr float LN_2 = 0.693147180559945309F;

template <class Half>
constexpr Format FORMAT_OF = std::is_same_v<Half, __half> ? FORMAT_FP16 : FORMAT_BF16;

// ---- Tiles in shared memory

// One vector of a tile, in chunks of eight elements.
template <int D> struct TileRow { uint4 chunk[D / PACK_SIZE]; };

// load_matrices reads the same chunk of eight rows at once. Swizzling the chunks by their row puts
// those in eight different groups of banks. The pattern repeats every eight rows.
template <int D> DEVICE uint4 *chunk_at(TileRow<D> *tile, unsigned row, unsigned chunk) {
    return &tile[row].chunk[chunk ^ (D == 32 ? row / 2 % 4 : row % 8)];
}

// The block starts to copy x[first], x[first + 1]... into a tile.
template <int ROWS, int D> DEVICE void tile_fetch(TileRow<D> (&tile)[ROWS], Vectors x, int first) {
    constexpr int CHUNKS = D / PACK_SIZE;
    constexpr int ROWS_AT_ONCE = TENSOR_THREADS / CHUNKS;
    static_assert(ROWS % ROWS_AT_ONCE == 0 && ROWS_AT_ONCE % 8 == 0);
    unsigned row = threadIdx.x / CHUNKS;
    unsigned chunk = threadIdx.x % CHUNKS;
    const uint16_t *column = static_cast<const uint16_t *>(x.array.data) + chunk * PACK_SIZE;
#pragma unroll
    for (int done = 0; done < ROWS; done += ROWS_AT_ONCE) {
        int t = first + done + static_cast<int>(row);
        copy_async(chunk_at(tile + done, row, chunk), column + vector_start(x, t < x.count ? t : 0),
                   t < x.count ? 16 : 0);
    }
}

// For a block that owns queries: starts to fill one of the two stages of its walk.
template <class Memory>
DEVICE void keys_fetch(Memory &shared, int stage, const AttentionInput &in, HeadTile at,
                       int first_query, int first_key) {
    tile_fetch(shared.k[stage], vectors_of_part(in.qkv, in, at, PART_K), first_key);
    tile_fetch(shared.v[stage], vectors_of_part(in.qkv, in, at, PART_V), first_key);
    kept_draw(shared.kept[stage], in, at, first_query, first_key);
}

// Waits for the tiles that were being fetched. Every warp has then also finished with the ones
// before, so their room can take the next.
DEVICE void tiles_wait() {
    copy_async_commit();
    copy_async_wait<0>();
    __syncthreads();
}

// ---- A warp's matrix of fp32, in registers

// A lane holds two rows of each slice, and of those rows two columns in every eight.
template <int SLICES, int COLUMNS> struct Fragments {
    static constexpr int LANE_ROWS = 2 * SLICES, LANE_COLUMNS = COLUMNS / 4;
    float value[SLICES][COLUMNS / 8][4];

    // The element at fragment_row(i) and fragment_column(j).
    __device__ __forceinline__ float &at(int i, int j) {
        return value[i / 2][j / 2][i % 2 * 2 + j % 2];
    }
};

constexpr int FRAGMENT_ROW_LANES = 4; // that share a row

DEVICE int fragment_row(int i) {
    return 8 * i + static_cast<int>(threadIdx.x % WARP_SIZE / FRAGMENT_ROW_LANES);
}

DEVICE int fragment_column(int j) {
    return j / 2 * 8 + j % 2 + static_cast<int>(threadIdx.x % FRAGMENT_ROW_LANES) * 2;
}

// Calls visit(element, row, column) on this lane's elements.
template <int SLICES, int COLUMNS, class Visit>
DEVICE void fragments_visit(Fragments<SLICES, COLUMNS> &x, Visit visit) {
#pragma unroll
    for (int i = 0; i < x.LANE_ROWS; i++)
#pragma unroll
        for (int j = 0; j < x.LANE_COLUMNS; j++)
            visit(x.at(i, j), fragment_row(i), fragment_column(j));
}

// Sets the scores of keys after their query to minus infinity. Only tiles on the diagonal have any.
template <Owned OWNED, int SLICES, int COLUMNS>
DEVICE void mask_later_keys(Fragments<SLICES, COLUMNS> &scores, int first_query, int first_key) {
    int keys = OWNED == OWNS_KEYS ? SLICES * SLICE : COLUMNS;
    if (first_key + keys - 1 <= first_query) return;
    fragments_visit(scores, [&](float &score, int row, int column) {
        int lead = OWNED == OWNS_KEYS ? row - column : column - row;
        if (lead > first_query - first_key) score = -INFINITY;
    });
}

// The edge of the example of each position that a block owns: a query's first key, or the end of a
// key's queries. They never fall along the row. There are no registers to spare for them, so they
// go to shared memory, and can be read after a barrier.
template <Owned OWNED, int COUNT>
DEVICE void edges_find(int (&edges)[COUNT], const AttentionInput &in, HeadTile at, int first) {
    static_assert(COUNT <= TENSOR_THREADS);
    int t = first + static_cast<int>(threadIdx.x);
    if (threadIdx.x < COUNT)
        edges[threadIdx.x] = OWNED == OWNS_KEYS ? walk_end(in, at, t) : first_seen_key(in, at, t);
}

// Sets the scores beyond the `edges` of a warp's rows to minus infinity. Only tiles in which an
// example starts or ends have any. The tile's columns are the positions from `first` on.
template <Owned OWNED, int SLICES, int COLUMNS>
DEVICE void mask_other_examples(Fragments<SLICES, COLUMNS> &scores, const int *edges, int first) {
    if (OWNED == OWNS_KEYS ? first + COLUMNS <= edges[0] : first >= edges[SLICES * SLICE - 1])
        return;
    fragments_visit(scores, [&](float &score, int row, int column) {
        int edge = edges[row] - first;
        if (OWNED == OWNS_KEYS ? column >= edge : column < edge) score = -INFINITY;
    });
}

// Applies dropout to the rows of a warp, which start at `warp_row` of those that the block owns.
template <Owned OWNED, int SLICES, int COLUMNS, class Kept>
DEVICE void drop_out(Fragments<SLICES, COLUMNS> &x, const Kept &kept, const DropoutMask &mask,
                     int warp_row) {
    if (mask.threshold == 0) return;
    fragments_visit(x, [&](float &value, int row, int column) {
        value *= OWNED == OWNS_KEYS ? kept_factor(kept, mask, column, warp_row + row)
                                    : kept_factor(kept, mask, warp_row + row, column);
    });
}

// ---- The products

// dots[i][j] += x[i] . y[j]
template <class Half, int SLICES, int COLUMNS, int D>
DEVICE void add_dots(Fragments<SLICES, COLUMNS> &dots, TileRow<D> *x, TileRow<D> *y) {
    unsigned lane = threadIdx.x % WARP_SIZE;
#pragma unroll
    for (int chunk = 0; chunk < D / PACK_SIZE; chunk += 2) {
        uint32_t a[SLICES][4];
#pragma unroll
        for (int s = 0; s < SLICES; s++)
            load_matrices<false>(a[s], chunk_at(x + s * SLICE, lane % 16, chunk + lane / 16));
#pragma unroll
        for (int n = 0; n < COLUMNS / 8; n += 2) {
            uint32_t b[4];
            load_matrices<false>(
                b, chunk_at(y + n * 8, lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
#pragma unroll
            for (int s = 0; s < SLICES; s++) {
                multiply_matrices<Half>(dots.value[s][n], a[s], b[0], b[1]);
                multiply_matrices<Half>(dots.value[s][n + 1], a[s], b[2], b[3]);
            }
        }
    }
}

// Rounds the elements (i, j) and (i, j + 1) of a lane into one word.
template <class Half, int SLICES, int COLUMNS>
DEVICE uint32_t fragments_pair(Fragments<SLICES, COLUMNS> &x, int i, int j) {
    return pair_from_floats(x.at(i, j), x.at(i, j + 1), FORMAT_OF<Half>);
}

// results[i] += the sum over j of weights[i][j] y[j]. Two accumulators side by side have the layout
// of a left operand, so the weights never leave their registers.
template <class Half, int SLICES, int COLUMNS, int D>
DEVICE void add_weighted(Fragments<SLICES, D> &results, Fragments<SLICES, COLUMNS> &weights,
                         TileRow<D> *y) {
    unsigned lane = threadIdx.x % WARP_SIZE;
#pragma unroll
    for (int k = 0; k < COLUMNS / 16; k++) {
        uint32_t a[SLICES][4];
#pragma unroll
        for (int s = 0; s < SLICES; s++)
#pragma unroll
            for (int r = 0; r < 4; r++)
                a[s][r] = fragments_pair<Half>(weights, 2 * s + r % 2, 4 * k + r / 2 * 2);
#pragma unroll
        for (int n = 0; n < D / 8; n += 2) {
            uint32_t b[4];
            load_matrices<true>(b, chunk_at(y + k * 16, lane % 16, n + lane / 16));
#pragma unroll
            for (int s = 0; s < SLICES; s++) {
                multiply_matrices<Half>(results.value[s][n], a[s], b[0], b[1]);
                multiply_matrices<Half>(results.value[s][n + 1], a[s], b[2], b[3]);
            }
        }
    }
}

// A warp writes x[first], x[first + 1]... by way of its own rows of a tile, so that each lane
// stores 16 bytes.
template <class Half, int SLICES, int D>
DEVICE void results_store(Vectors x, int first, Fragments<SLICES, D> &results, TileRow<D> *tile) {
    constexpr unsigned CHUNKS = D / PACK_SIZE;
    unsigned lane = threadIdx.x % WARP_SIZE;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < results.LANE_ROWS; i++)
#pragma unroll
        for (int j = 0; j < results.LANE_COLUMNS; j += 2) {
            auto *pairs = reinterpret_cast<uint32_t *>(chunk_at(tile, fragment_row(i), j / 2));
            pairs[lane % FRAGMENT_ROW_LANES] = fragments_pair<Half>(results, i, j);
        }
    __syncwarp();
    uint16_t *column = static_cast<uint16_t *>(x.array.data) + lane % CHUNKS * PACK_SIZE;
#pragma unroll
    for (int done = 0; done < SLICES * SLICE; done += WARP_SIZE / CHUNKS) {
        int row = done + static_cast<int>(lane / CHUNKS);
        if (first + row < x.count)
            *reinterpret_cast<uint4 *>(column + vector_start(x, first + row)) =
                *chunk_at(tile, row, lane % CHUNKS);
    }
}

// ---- Launching

// The bits of dropout come last in a kernel's shared memory, and take no room when it is off.
template <class Memory, class Op>
static void launch_tensor(const char *name, void (*kernel)(Op, float), const Op *op, Owned owned,
                          int64_t seq_len) {
    int64_t bytes = op->in.dropout.threshold == 0 ? offsetof(Memory, kept) : sizeof(Memory);
    launch(name, kernel, {attention_blocks(op->in, owned, seq_len, Memory::OWNED)}, TENSOR_THREADS,
           bytes, *op, attention_scale(op->in));
}

// Calls run(a Half, the head size as a constant), to choose an instance of a kernel.
template <class Run> static void with_tensor_types(const AttentionInput &in, Run run) {
    auto with_size = [&](auto half) {
        if (in.head_size == 32) run(half, std::integral_constant<int, 32>());
        if (in.head_size == 64) run(half, std::integral_constant<int, 64>());
        if (in.head_size == 128) run(half, std::integral_constant<int, 128>());
    };
    if (in.qkv.q.array.format == FORMAT_BF16)
        with_size(__nv_bfloat16());
    else
        with_size(__half());
}

// What the plain and the tensor-core attention kernels share. Both follow Dao, "FlashAttention-2"
// (2023), and cpu/plain/attention.c has the mathematics.
//
// A block owns a tile of positions in one head, keeps their results in registers, and walks over
// the other positions a tile at a time. No two blocks add to the same number:
//
//   kernel     owns       walks over          writes
//   forward    queries    the earlier keys    out and log_sum_exp
//   queries    queries    the earlier keys    d_q
//   keys       keys       the later queries   d_k and d_v
//
// A block that owns keys walks over each query head of their group in turn. In a packed row, a walk
// covers only the examples that the block has a part of.
//
// Vectors past the last position are read as zeros. Such a key is masked like any later key, and
// such a query has no gradient to add. As in any product of tiles, an infinity or a NaN in a masked
// vector is multiplied by zero, so it can spoil the other positions of its tile.
#pragma once

#include <cfloat>

#include "cuda/elements.cuh"

// The backward passes find each query's delta = d_out . out in op->scratch.
void attention_plain(const Attention *op);
void attention_plain_backward(const AttentionBackward *op);
void attention_tensor(const Attention *op);
void attention_tensor_backward(const AttentionBackward *op);

static inline float attention_scale(const AttentionInput &in) {
    return 1 / sqrtf(static_cast<float>(in.head_size));
}

// ---- Which tile a block owns

struct HeadTile {
    int row, head, key_head, tile; // for a block that owns keys, `head` starts as the group's first
};

enum Owned { OWNS_QUERIES, OWNS_KEYS };

// A block owns a tile of a query head, or of a key head.
SHARED int64_t heads_in_row(const AttentionInput &in, Owned owned) {
    return owned == OWNS_KEYS ? in.key_heads : in.heads;
}

static inline int64_t attention_blocks(const AttentionInput &in, Owned owned, int64_t seq_len,
                                       int tile_size) {
    return in.rows * heads_in_row(in, owned) * divide_up(seq_len, tile_size);
}

// attention_group_size, without a 64-bit division.
DEVICE int group_size(const AttentionInput &in) {
    return static_cast<int>(static_cast<unsigned>(in.heads) / static_cast<unsigned>(in.key_heads));
}

// Blocks start in order. Heads go in waves, so that what is being read stays in the L2 cache, and
// a wave starts with its longest walks: those of the last queries, or of the first keys.
DEVICE HeadTile place_of_block(const AttentionInput &in, Owned owned) {
    constexpr unsigned WAVE = 32;
    auto row_heads = static_cast<unsigned>(heads_in_row(in, owned));
    unsigned heads = static_cast<unsigned>(in.rows) * row_heads;
    unsigned tiles = gridDim.x / heads;
    unsigned first_head = blockIdx.x / tiles / WAVE * WAVE;
    unsigned wave_size = heads - first_head < WAVE ? heads - first_head : WAVE;
    unsigned turn = blockIdx.x - first_head * tiles;
    unsigned index = first_head + turn % wave_size;
    unsigned rank = turn / wave_size;
    int row = static_cast<int>(index / row_heads);
    int head = static_cast<int>(index % row_heads);
    if (owned == OWNS_KEYS) return {row, head * group_size(in), head, static_cast<int>(rank)};
    // head / group_size, but with the divisor above: another one makes sm_120 spill registers.
    unsigned key_head = index % row_heads * static_cast<unsigned>(in.key_heads) / row_heads;
    return {row, head, static_cast<int>(key_head), static_cast<int>(tiles - 1 - rank)};
}

// ---- Packed rows. A position past the row's end counts as part of its last example.

DEVICE int first_seen_key(const AttentionInput &in, HeadTile at, int query) {
    int last = static_cast<int>(in.seq_len) - 1;
    return static_cast<int>(attention_example_start(&in, at.row, query < last ? query : last));
}

DEVICE bool query_sees(const AttentionInput &in, HeadTile at, int query, int key) {
    return key <= query && key >= first_seen_key(in, at, query);
}

// Where the walk of a block that owns queries starts: on a whole step.
DEVICE int walk_start(const AttentionInput &in, HeadTile at, int first_query, int step) {
    return first_seen_key(in, at, first_query) / step * step;
}

// Where the walk of a block that owns keys ends.
DEVICE int walk_end(const AttentionInput &in, HeadTile at, int last_key) {
    return static_cast<int>(attention_example_end(&in, at.row, last_key));
}

// A query's largest score before it has seen any. It may see no key of its first tiles, and with
// minus infinity here their weights would be exp(-inf + inf).
constexpr float NO_SCORE = -FLT_MAX;

// ---- One head's part of an array

// `count` vectors of `size` elements, in an array with a token every `stride` elements.
struct Vectors {
    Array array;
    int first_token, first_column, stride, count, size;
};

enum QkvPart { PART_Q, PART_K, PART_V };

// Of out or its gradient, which has `queries` in a row.
DEVICE Vectors vectors_of_out(Array out, const AttentionInput &in, HeadTile at, int64_t queries) {
    int count = static_cast<int>(queries);
    int size = static_cast<int>(in.head_size);
    return {out, at.row * count, at.head * size, static_cast<int>(in.heads) * size, count, size};
}

// Of qkv or its gradient.
DEVICE Vectors vectors_of_part(const Qkv &qkv, const AttentionInput &in, HeadTile at,
                               QkvPart part) {
    View view = part == PART_Q ? qkv.q : part == PART_K ? qkv.k : qkv.v;
    int head = part == PART_Q ? at.head : at.key_head;
    int count = static_cast<int>(in.seq_len);
    int size = static_cast<int>(in.head_size);
    return {view.array, at.row * count, head * size, static_cast<int>(view.stride), count, size};
}

DEVICE int64_t vector_start(Vectors x, int t) {
    return static_cast<int64_t>(x.first_token + t) * x.stride + x.first_column;
}

// Where a query's number lies in log_sum_exp or scratch.
DEVICE int64_t statistic_index(const AttentionInput &in, HeadTile at, int64_t queries, int query) {
    int head = at.row * static_cast<int>(in.heads) + at.head;
    return static_cast<int64_t>(head) * static_cast<int>(queries) + query;
}

// What the backward pass knows of a query.
struct Statistics {
    float log_sum_exp, delta;
};

DEVICE Statistics statistics_load(const AttentionBackward &op, HeadTile at, int query) {
    if (query >= op.in.seq_len) return {0, 0};
    int64_t index = statistic_index(op.in, at, op.in.seq_len, query);
    return {op.log_sum_exp[index], op.scratch[index]};
}

// ---- Sums and maxima over groups of LANES neighbouring lanes, which share a query

template <int LANES> DEVICE float lanes_sum(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

template <int LANES> DEVICE float lanes_maximum(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        value = fmaxf(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

// ---- Dropout

// One bit for each score of a tile, set if it is kept. A Philox call serves eight keys of a query,
// which several threads hold, so the block draws the bits together into shared memory.
template <int QUERIES, int KEYS> struct KeptBits { uint32_t word[QUERIES][KEYS / 32]; };

// They can be read after a barrier. first_key is a multiple of eight.
template <int QUERIES, int KEYS>
DEVICE void kept_draw(KeptBits<QUERIES, KEYS> &kept, const AttentionInput &in, HeadTile at,
                      int first_query, int first_key) {
    constexpr unsigned WORDS = KEYS / 32;
    if (in.dropout.threshold == 0) return;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < QUERIES * WORDS; i += blockDim.x) {
        int64_t element = attention_dropout_element(&in, at.row, at.head, first_query + i / WORDS) +
                          first_key + i % WORDS * 32;
        uint32_t word = 0;
#pragma unroll 1
        for (int call = 0; call < 32 / PACK_SIZE; call++) {
            RandomBits bits = curand_bits(in.dropout.key, element / PACK_SIZE + call);
            uint32_t byte = 0;
#pragma unroll
            for (int half = 0; half < PACK_SIZE; half++)
                if (random_half(bits, half) >= in.dropout.threshold) byte |= 1U << half;
            word |= byte << (call * PACK_SIZE);
        }
        kept.word[i / WORDS][i % WORDS] = word;
    }
}

// Only with dropout on. The query and the key count from the tile's corner.
template <int QUERIES, int KEYS>
DEVICE float kept_factor(const KeptBits<QUERIES, KEYS> &kept, const DropoutMask &mask,
                         unsigned query, unsigned key) {
    return (kept.word[query][key / 32] >> (key % 32) & 1U) != 0 ? mask.scale : 0;
}

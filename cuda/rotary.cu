// Rotary positions, which core/rotary.h explains. A pass makes its table of cosines and sines once,
// so that turning q and k in each layer is only a trip through memory.
#include "cuda/elements.cuh"
#include "cuda/operations.cuh"

constexpr int TABLE_THREADS = 128;
constexpr int TABLE_TOKENS_EACH = 8; // for a thread, to spread the cost of its pow in fp64

// An angle may pass 100,000 radians, where sincosf takes a slow path. Its whole turns are taken off
// in fp64 instead, which keeps the rest exact to fp32.
DEVICE float2 cosine_and_sine(float angle) {
    double turns = static_cast<double>(angle) * (0.5 * M_1_PI);
    float2 result;
    sincospif(2 * static_cast<float>(turns - rint(turns)), &result.y, &result.x);
    return result;
}

// A thread owns one pair of a few tokens.
static __global__ void rotary_table_kernel(RotaryTable op) {
    int64_t pairs = op.head_size / 2;
    int64_t pair = thread_number() % pairs;
    int64_t first_token = thread_number() / pairs * TABLE_TOKENS_EACH;
    int64_t end_token = smaller(first_token + TABLE_TOKENS_EACH, op.tokens);
    auto frequency = static_cast<float>(rotary_frequency(op.frequencies, pair, op.head_size));
    for (int64_t token = first_token; token < end_token; token++) {
        float2 turn = cosine_and_sine(static_cast<float>(op.positions[token]) * frequency);
        op.table[token * op.head_size + pair] = turn.x;
        op.table[token * op.head_size + pairs + pair] = turn.y;
    }
}

void cuda_rotary_table(const RotaryTable *op) {
    int64_t threads = divide_up(op->tokens, TABLE_TOKENS_EACH) * (op->head_size / 2);
    launch("rotary_table", rotary_table_kernel, {divide_up(threads, TABLE_THREADS)}, TABLE_THREADS,
           0, *op);
}

// A thread owns eight pairs: a pack in each half of one head. A token's heads are neighbours, so
// they find its row of the table in the L1 cache.
static __global__ void rotate_kernel(Rotate op) {
    Array table = {const_cast<float *>(op.table), FORMAT_FP32};
    int64_t pairs = op.head_size / 2;
    RowPack at = row_pack(pairs);
    if (at.row >= op.tokens * op.heads) return;
    int64_t first = at.row * op.head_size + at.column;
    int64_t in_table = at.row / op.heads * op.head_size + at.column;
    Pack a = pack_load(op.x, first, at.available);
    Pack b = pack_load(op.x, first + pairs, at.available);
    Pack cosines = pack_load(table, in_table, at.available);
    Pack sines = pack_load(table, in_table + pairs, at.available);
    Pack turned_a;
    Pack turned_b;
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) {
        float sine = op.is_backward ? -sines.value[i] : sines.value[i];
        turned_a.value[i] = a.value[i] * cosines.value[i] - b.value[i] * sine;
        turned_b.value[i] = b.value[i] * cosines.value[i] + a.value[i] * sine;
    }
    pack_store(op.x, first, at.available, turned_a);
    pack_store(op.x, first + pairs, at.available, turned_b);
}

void cuda_rotate(const Rotate *op) {
    launch("rotate", rotate_kernel, grid_of_packs(op->tokens * op->heads, op->head_size / 2),
           ROW_PACK_THREADS, 0, *op);
}

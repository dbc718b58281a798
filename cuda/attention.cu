// Attention's two entries: they choose between the tensor-core kernels and their plain twins.
#include "cuda/attention.cuh"
#include "cuda/operations.cuh"

constexpr int DELTA_THREADS = 256;
constexpr int DELTA_LANES = 8;

// scratch = d_out . out, which is the sum of p d_p over a query's keys. Eight lanes own a query.
static __global__ void attention_delta_kernel(AttentionBackward op) {
    const AttentionInput &in = op.in;
    int64_t vector = thread_number() / DELTA_LANES;
    int64_t token = vector / in.heads;
    int lane = lane_number() % DELTA_LANES;
    int64_t size = token < in.rows * in.positions ? in.head_size : 0;
    float sum = 0;
    for (int d = lane * PACK_SIZE; d < size; d += DELTA_LANES * PACK_SIZE) {
        Pack d_out = pack_load(op.d_out, vector * size + d, size - d);
        Pack out = pack_load(op.out, vector * size + d, size - d);
#pragma unroll
        for (int i = 0; i < PACK_SIZE; i++) sum += d_out.value[i] * out.value[i];
    }
    sum = lanes_sum<DELTA_LANES>(sum);
    Place at = {static_cast<int>(token / in.positions), static_cast<int>(vector % in.heads), 0};
    int query = static_cast<int>(token % in.positions);
    if (size > 0 && lane == 0) op.scratch[statistic_index(in, at, in.positions, query)] = sum;
}

static bool is_aligned(Array array) {
    return reinterpret_cast<uintptr_t>(array.data) % 16 == 0;
}

static bool suits_tensor_cores(const AttentionInput &in) {
    return gpu.has_tensor_cores && in.qkv.format != FORMAT_FP32 && is_aligned(in.qkv) &&
           (in.head_size == 32 || in.head_size == 64 || in.head_size == 128);
}

void cuda_attention(const Attention *op) {
    if (suits_tensor_cores(op->in) && is_aligned(op->out))
        attention_tensor(op);
    else
        attention_plain(op);
}

void cuda_attention_backward(const AttentionBackward *op) {
    int64_t lanes = op->in.rows * op->in.positions * op->in.heads * DELTA_LANES;
    launch("attention_delta", attention_delta_kernel, {divide_up(lanes, DELTA_THREADS)},
           DELTA_THREADS, 0, *op);
    if (suits_tensor_cores(op->in) && is_aligned(op->d_out) && is_aligned(op->d_qkv))
        attention_tensor_backward(op);
    else
        attention_plain_backward(op);
}

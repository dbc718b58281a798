// SwiGLU, the gate of Llama's MLP. A thread owns a pack, and reads all of it before it writes, so a
// result may replace an input. The backward pass finds the sigmoid again.
#include "cuda/elements.cuh"
#include "cuda/operations.cuh"

constexpr int SWIGLU_THREADS = 128;

// Far below zero the exponential overflows, and the quotient is rightly 0.
DEVICE float sigmoid(float z) {
    return __fdividef(1, 1 + fast_exp2(z * static_cast<float>(-M_LOG2E)));
}

static __global__ void swiglu_kernel(Swiglu op) {
    int64_t first = thread_number() * PACK_SIZE;
    int64_t available = op.count - first;
    if (available <= 0) return;
    Pack gate = pack_load(op.gate, first, available);
    Pack out = pack_load(op.up, first, available);
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) out.value[i] *= gate.value[i] * sigmoid(gate.value[i]);
    pack_store(op.out, first, available, out);
}

void cuda_swiglu(const Swiglu *op) {
    launch("swiglu", swiglu_kernel, {divide_up(op->count, SWIGLU_THREADS * PACK_SIZE)},
           SWIGLU_THREADS, 0, *op);
}

static __global__ void swiglu_backward_kernel(SwigluBackward op) {
    int64_t first = thread_number() * PACK_SIZE;
    int64_t available = op.count - first;
    if (available <= 0) return;
    Pack d_out = pack_load(op.d_out, first, available);
    Pack gate = pack_load(op.gate, first, available);
    Pack up = pack_load(op.up, first, available);
    Pack d_gate;
    Pack d_up;
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) {
        float z = gate.value[i];
        float s = sigmoid(z);
        d_gate.value[i] = d_out.value[i] * up.value[i] * (s * (1 + z * (1 - s)));
        d_up.value[i] = d_out.value[i] * (z * s);
    }
    pack_store(op.d_gate, first, available, d_gate);
    pack_store(op.d_up, first, available, d_up);
}

void cuda_swiglu_backward(const SwigluBackward *op) {
    launch("swiglu_backward", swiglu_backward_kernel,
           {divide_up(op->count, SWIGLU_THREADS * PACK_SIZE)}, SWIGLU_THREADS, 0, *op);
}

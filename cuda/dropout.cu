// Dropout, with the residual stream added. A thread owns a pack, whose eight random numbers are one
// call of Philox. The mask is never stored: the backward pass draws it again.
#include "cuda/elements.cuh"
#include "cuda/operations.cuh"

constexpr int DROPOUT_THREADS = 128;

static __global__ void dropout_kernel(Dropout op) {
    int64_t first = thread_number() * PACK_SIZE;
    int64_t available = op.count - first;
    if (available <= 0) return;
    Pack pack = pack_load(op.in, first, available);
    uint32_t random[PACK_SIZE];
    curand_for_pack(random, op.mask.key, op.first_element + first);
#pragma unroll
    for (int i = 0; i < PACK_SIZE; i++) pack.value[i] *= dropout_factor(op.mask, random[i]);
    if (op.addend.data != nullptr) pack_add(pack, pack_load(op.addend, first, available));
    pack_store(op.out, first, available, pack);
}

void cuda_dropout(const Dropout *op) {
    launch("dropout", dropout_kernel, {divide_up(op->count, DROPOUT_THREADS * PACK_SIZE)},
           DROPOUT_THREADS, 0, *op);
}

// Two ranks call the double of NCCL, with the mistake that the argument names, or with none.
#include <nccl.h>

#include <string>

extern "C" {
#include "core/error.h"
#include "core/ranks.h"
}

constexpr size_t SHARE = 4, WHOLE = 2 * SHARE;

static void check(ncclResult_t status) {
    if (status != ncclSuccess) fail("%s", ncclGetLastError(nullptr));
}

static ncclComm_t join(int card) {
    cudaSetDevice(card);
    ncclUniqueId id;
    ncclComm_t communicator = nullptr;
    check(ncclGetUniqueId(&id));
    check(ncclCommInitRank(&communicator, ranks().count, id, ranks().number));
    return communicator;
}

static ncclResult_t exchange(const std::string &mistake, float *values, ncclComm_t communicator,
                             cudaStream_t stream) {
    float *share = values + (mistake == "offset" ? 0 : ranks().number * SHARE);
    if (mistake == "kind")
        return ncclAllGather(share, values, SHARE, ncclFloat32, communicator, stream);
    ncclDataType_t type = mistake == "type" ? ncclFloat16 : ncclFloat32;
    size_t count = mistake == "count" ? SHARE / 2 : SHARE;
    if (type != ncclFloat32 || count != SHARE) share = values + SHARE / 2; // still in place
    return ncclReduceScatter(values, share, count, type, ncclSum, communicator, stream);
}

int main(int argc, char **argv) {
    ranks_open();
    std::string mistake = argc > 1 && !ranks_is_first() ? argv[1] : "";
    ncclComm_t communicator = join(mistake == "card" ? 0 : ranks().number);
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    float *host = nullptr;
    float *device = nullptr;
    cudaMallocHost(reinterpret_cast<void **>(&host), WHOLE * sizeof(float));
    cudaMalloc(&device, WHOLE * sizeof(float));
    for (size_t i = 0; i < WHOLE; i++) host[i] = static_cast<float>(10 * i + ranks().number);

    cudaMemcpyAsync(device, host, WHOLE * sizeof(float), cudaMemcpyDefault, stream);
    check(exchange(mistake, mistake == "host" ? host : device, communicator, stream));
    cudaMemcpyAsync(host, device, WHOLE * sizeof(float), cudaMemcpyDefault, stream);
    // One rank waits for the card first, and the other for MPI: real NCCL does not hang at that.
    if (ranks_is_first()) cudaStreamSynchronize(stream);
    float nothing = 0;
    ranks_all_reduce(&nothing, 1, SUM_OF_FLOATS);
    cudaStreamSynchronize(stream);

    for (size_t i = ranks().number * SHARE; i < (ranks().number + 1) * SHARE; i++)
        if (host[i] != static_cast<float>(20 * i + 1)) fail("sum %zu is wrong", i);
    check(ncclCommDestroy(communicator));
    ranks_close();
}

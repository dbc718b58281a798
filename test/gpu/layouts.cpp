// The emulator and a kernel could share one mistake about which lane holds which element. This
// runs the probes through the emulator, and places every element by CuTe's traits alone.
#include <cute/tensor.hpp>

#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "test/gpu/probes.cu" // NOLINT(bugprone-suspicious-include)

constexpr int LANES = 32;

static void require(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "layouts: %s\n", cudaGetErrorString(status));
    exit(EXIT_FAILURE);
}

template <class T> static void *upload(const std::vector<T> &host) {
    void *device = nullptr;
    require(cudaMalloc(&device, host.size() * sizeof(T)));
    require(cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyDefault));
    return device;
}

// Runs one warp on copies of the vectors, and brings the first one back.
template <class Out, class... In, class Result, class... Input>
static void run_warp(void (*kernel)(Out *, const In *...), std::vector<Result> &result,
                     const std::vector<Input> &...inputs) {
    std::vector<void *> device = {upload(result)};
    auto launch = [&](const In *...arguments) {
        require(cudaDeviceSynchronize());
        require(launch_on(nullptr, "probe", kernel, dim3(1), dim3(LANES), LANES * sizeof(uint4),
                          static_cast<Out *>(device[0]), arguments...));
    };
    launch(static_cast<const In *>(device.emplace_back(upload(inputs)))...);
    require(cudaDeviceSynchronize());
    require(
        cudaMemcpy(result.data(), device[0], result.size() * sizeof(Result), cudaMemcpyDefault));
    for (void *memory : device) require(cudaFree(memory));
}

static bool report(const char *name, int wrong) {
    printf("%-4s %s: %d elements differ from CuTe's\n", wrong == 0 ? "ok" : "FAIL", name, wrong);
    return wrong == 0;
}

// CuTe's copy layouts map a lane and one of its bits to a bit of the whole. Each element is given
// its own place in the whole as its value.
template <class Atom, bool TRANSPOSED> static bool load_agrees(const char *name) {
    typename cute::Copy_Traits<Atom>::SrcLayout source;
    typename cute::Copy_Traits<Atom>::DstLayout destination;
    std::vector<uint16_t> rows(LANES * 8);
    std::vector<uint16_t> found(LANES * 8);
    for (int i = 0; i < LANES * 8; i++) rows[i] = static_cast<uint16_t>(source(i / 8, i % 8 * 16));
    run_warp(probe_load<TRANSPOSED>, found, rows);
    int wrong = 0;
    for (int i = 0; i < LANES * 8; i++) wrong += found[i] != destination(i / 8, i % 8 * 16);
    return report(name, wrong);
}

// Small integers, so that every product and sum is exact.
static std::vector<float> random_matrix(int count) {
    static std::minstd_rand generator;
    std::vector<float> matrix(count);
    for (float &value : matrix) value = static_cast<float>(generator() % 61) - 30;
    return matrix;
}

// CuTe's mma layouts map a lane and one of its values to an element of a column-major matrix.
template <class T, class Layout>
static std::vector<T> fragments(const std::vector<float> &matrix, Layout layout) {
    int each = static_cast<int>(matrix.size()) / LANES;
    std::vector<T> values(matrix.size());
    for (int i = 0; i < LANES * each; i++) values[i] = T(matrix[layout(i / each, i % each)]);
    return values;
}

template <class Atom, class Half> static bool multiply_agrees(const char *name) {
    using Traits = cute::MMA_Traits<Atom>;
    constexpr int M = 16, N = 8, K = 16;
    std::vector<float> a = random_matrix(M * K);
    std::vector<float> b = random_matrix(N * K);
    std::vector<float> sum = random_matrix(M * N);
    std::vector<float> found = fragments<float>(sum, typename Traits::CLayout{});
    run_warp(probe_multiply<Half>, found, fragments<Half>(a, typename Traits::ALayout{}),
             fragments<Half>(b, typename Traits::BLayout{}));
    for (int i = 0; i < M * N; i++)
        for (int k = 0; k < K; k++) sum[i] += a[i % M + M * k] * b[i / M + N * k];
    std::vector<float> wanted = fragments<float>(sum, typename Traits::CLayout{});
    int wrong = 0;
    for (int i = 0; i < M * N; i++) wrong += found[i] != wanted[i];
    return report(name, wrong);
}

int main() {
    bool agrees = load_agrees<cute::SM75_U32x4_LDSM_N, false>("ldmatrix");
    agrees &= load_agrees<cute::SM75_U16x8_LDSM_T, true>("ldmatrix.trans");
    agrees &= multiply_agrees<cute::SM80_16x8x16_F32BF16BF16F32_TN, __nv_bfloat16>("mma in bf16");
    agrees &= multiply_agrees<cute::SM80_16x8x16_F32F16F16F32_TN, __half>("mma in fp16");
    return agrees ? EXIT_SUCCESS : EXIT_FAILURE;
}

// The CUDA back end's table: the device, its memory, streams and events. Every call is checked.
#include <cstdio>

#include "cuda/nccl.cuh"
#include "cuda/operations.cuh"

Gpu gpu;

void cuda_check(cudaError_t status, const char *what) {
    if (status != cudaSuccess) fail("CUDA: %s: %s", what, cudaGetErrorString(status));
}

dim3 launch_prepare(const char *name, const void *kernel, Grid grid, int64_t shared_bytes) {
    if (grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX)
        fail("CUDA: %s needs %lld x %lld x %lld blocks, more than a GPU can launch; lower --batch",
             name, static_cast<long long>(grid.x), static_cast<long long>(grid.y),
             static_cast<long long>(grid.z));
    if (shared_bytes > 48 * KIB)
        cuda_check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        static_cast<int>(shared_bytes)),
                   name);
    return {static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y),
            static_cast<unsigned>(grid.z)};
}

// ---- Memory

static void *allocate(Space space, int64_t bytes) {
    void *memory = nullptr;
    size_t size = static_cast<size_t>(larger(bytes, 1));
    if (space == SPACE_HOST) return posix_memalign(&memory, 4 * KIB, size) == 0 ? memory : nullptr;
    cudaError_t status =
        space == SPACE_DEVICE ? cudaMalloc(&memory, size) : cudaMallocHost(&memory, size);
    if (status == cudaErrorMemoryAllocation) {
        (void)cudaGetLastError(); // the caller reports it, so it must not come back later
        return nullptr;
    }
    cuda_check(status, "allocating memory");
    return memory;
}

static void release(Space space, void *memory, int64_t /*bytes*/) {
    if (space == SPACE_DEVICE) CUDA_CHECK(cudaFree(memory));
    if (space == SPACE_PINNED) CUDA_CHECK(cudaFreeHost(memory));
    if (space == SPACE_HOST) free(memory);
}

static void zero(void *device, int64_t bytes) {
    if (bytes > 0) CUDA_CHECK(cudaMemsetAsync(device, 0, bytes, gpu.streams[STREAM_COMPUTE]));
}

int64_t cuda_free_bytes() {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    return static_cast<int64_t>(free_bytes);
}

// ---- Streams and events

static void synchronize() {
    CUDA_CHECK(cudaDeviceSynchronize());
}

static void copy(void *to, const void *from, int64_t bytes, Stream stream) {
    if (bytes > 0)
        CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu.streams[stream]));
}

// From pageable memory, cudaMemcpy may return while the last bytes are still on their way, and our
// streams do not wait for it. Hence the second wait.
static void copy_now(void *to, const void *from, int64_t bytes) {
    synchronize();
    if (bytes > 0) CUDA_CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    synchronize();
}

static cudaEvent_t handle_of(Event *event) {
    return reinterpret_cast<cudaEvent_t>(event);
}

static Event *event_create() {
    cudaEvent_t event = nullptr;
    CUDA_CHECK(cudaEventCreate(&event));
    return reinterpret_cast<Event *>(event);
}

static void event_destroy(Event *event) {
    CUDA_CHECK(cudaEventDestroy(handle_of(event)));
}

static void record(Event *event, Stream stream) {
    CUDA_CHECK(cudaEventRecord(handle_of(event), gpu.streams[stream]));
}

static void stream_wait(Stream stream, Event *event) {
    CUDA_CHECK(cudaStreamWaitEvent(gpu.streams[stream], handle_of(event), 0));
}

static void host_wait(Event *event) {
    CUDA_CHECK(cudaEventSynchronize(handle_of(event)));
}

static double elapsed_ms(Event *start, Event *end) {
    float milliseconds = 0;
    CUDA_CHECK(cudaEventElapsedTime(&milliseconds, handle_of(start), handle_of(end)));
    return static_cast<double>(milliseconds);
}

// ---- The device

bool cuda_is_built_in() {
    return true;
}

int cuda_device_count(Error *error) {
    int count = 0; // with no driver, the call leaves it unwritten
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) return count;
    int driver = 0;
    if (status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver) == cudaSuccess &&
        driver == 0)
        error_set(error, "no NVIDIA driver is installed");
    else
        error_set(error, "%s",
                  cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
    return 0;
}

// It is never launched. What it was compiled for, every kernel was.
static __global__ void probe_kernel(int /*unused*/) {}

static bool succeeded(cudaError_t status, int index, Error *error) {
    if (status == cudaSuccess) return true;
    (void)cudaGetLastError();
    return error_set(error, "GPU %d cannot be used: %s", index, cudaGetErrorString(status));
}

static bool describe_device(Backend *table, CudaOptions options, Error *error) {
    int count = cuda_device_count(error);
    if (count == 0) return false;
    if (options.index >= count)
        return error_set(error, "there is no GPU %d: this machine has %d, numbered from 0",
                         options.index, count);
    cudaDeviceProp card;
    if (!succeeded(cudaSetDevice(options.index), options.index, error) ||
        !succeeded(cudaGetDeviceProperties(&card, options.index), options.index, error))
        return false;
    cudaFuncAttributes code;
    if (!succeeded(cudaFuncGetAttributes(&code, reinterpret_cast<const void *>(probe_kernel)),
                   options.index, error))
        return error_set(error, "%s; build for it with make CUDA_ARCH=sm_%d%d", error->message,
                         card.major, card.minor);
    gpu.multiprocessors = card.multiProcessorCount;
    gpu.most_shared_bytes = static_cast<int64_t>(card.sharedMemPerBlockOptin);
    gpu.has_tensor_cores = code.ptxVersion >= 80 && !options.plain;
    snprintf(table->name, sizeof table->name, "%.60s (sm_%d%d%s)", card.name, card.major % 100,
             card.minor % 10, gpu.has_tensor_cores ? "" : ", plain kernels");
    return true;
}

static void close_device() {
    synchronize();
    nccl_close();
    cublas_close();
    release(SPACE_DEVICE, gpu.workspace, CUDA_WORKSPACE_BYTES);
    for (cudaStream_t stream : gpu.streams) CUDA_CHECK(cudaStreamDestroy(stream));
    gpu = {};
}

static void install_entries(Backend *table, CudaMatmul matmul) {
    table->traits = device_traits(DEVICE_CUDA, 0);
    table->close = close_device;
    table->allocate = allocate;
    table->release = release;
    table->zero = zero;
    table->copy = copy;
    table->copy_now = copy_now;
    table->event_create = event_create;
    table->event_destroy = event_destroy;
    table->record = record;
    table->stream_wait = stream_wait;
    table->host_wait = host_wait;
    table->elapsed_ms = elapsed_ms;
    table->synchronize = synchronize;
    table->embed = cuda_embed;
    table->embed_backward = cuda_embed_backward;
    table->layer_norm = cuda_layer_norm;
    table->layer_norm_backward = cuda_layer_norm_backward;
    table->matmul = matmul == CUDA_MATMUL_CUBLAS ? cublas_matmul : cuda_matmul;
    table->bias_backward = cuda_bias_backward;
    table->attention = cuda_attention;
    table->attention_backward = cuda_attention_backward;
    table->dropout = cuda_dropout;
    table->cross_entropy = cuda_cross_entropy;
    table->adamw = &cuda_adamw;
}

static bool open_card(Backend *table, CudaOptions options, Error *error) {
    if (!describe_device(table, options, error) ||
        !succeeded(cudaMalloc(&gpu.workspace, CUDA_WORKSPACE_BYTES), options.index, error))
        return false;
    for (cudaStream_t &stream : gpu.streams)
        CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (options.matmul == CUDA_MATMUL_CUBLAS && !cublas_open(error)) {
        close_device();
        return false;
    }
    install_entries(table, options.matmul);
    return true;
}

const Backend *cuda_open(CudaOptions options, Error *error) {
    static Backend table;
    if (ranks().count == 1) return open_card(&table, options, error) ? &table : nullptr;
    if (cuda_device_count(error) == 0) return nullptr;
    if (!open_card(&table, options, error)) fail("%s", error->message);
    nccl_open(&table);
    return &table;
}

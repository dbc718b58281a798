// The CUDA back end's table: memory, streams, events and the plain kernels. Every call is checked.
#include "cuda/operations.cuh"

Gpu gpu;

// The process cannot use the card after one of these.
static bool is_kernel_fault(cudaError_t status) {
    return status == cudaErrorIllegalAddress || status == cudaErrorMisalignedAddress ||
           status == cudaErrorIllegalInstruction || status == cudaErrorLaunchFailure;
}

void cuda_check(cudaError_t status, const char *what) {
    if (status == cudaSuccess) return;
    fail("CUDA: %s: %s%s", what, cudaGetErrorString(status),
         is_kernel_fault(status) ? "; a kernel crashed: try --plain-kernels, and report what "
                                   "'train check' prints"
                                 : "");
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
    // A system that will not lock so many pages has several ways to say so.
    bool is_refused = space == SPACE_PINNED &&
                      (status == cudaErrorOperatingSystem || status == cudaErrorInvalidValue);
    if (status == cudaErrorMemoryAllocation || is_refused) {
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

// ---- The table

void cuda_install(Backend *table) {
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
    table->rms_norm = cuda_rms_norm;
    table->rms_norm_backward = cuda_rms_norm_backward;
    table->rotary_table = cuda_rotary_table;
    table->rotate = cuda_rotate;
    table->swiglu = cuda_swiglu;
    table->swiglu_backward = cuda_swiglu_backward;
    table->matmul = cuda_plain_matmul;
    table->bias_backward = cuda_bias_backward;
    table->attention = cuda_plain_attention;
    table->attention_backward = cuda_plain_attention_backward;
    table->dropout = cuda_dropout;
    table->gather = cuda_gather;
    table->cross_entropy = cuda_cross_entropy;
    table->adamw = &cuda_adamw;
}

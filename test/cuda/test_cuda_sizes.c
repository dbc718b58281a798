// The small kernels at the widths and vocabularies of large models, with only a few tokens.
#include "cli/check/check_operations.h"
#include "cpu/cpu.h"
#include "model/gpt2.h"
#include "model/llama.h"
#include "test/support/program_gpu.h"

static const Backend *open_gpu(void) {
    need_gpu();
    Error error;
    const Backend *gpu = cuda_open((CudaOptions){0}, &error);
    CHECK_THAT(gpu, "%s", error.message);
    return gpu;
}

static void expect_pass(void *context, const CheckResult *result) {
    CHECK_THAT(check_has_passed(result), "%s is off by %g", result->name, result->error);
    ++*(int *)context;
}

static void check_against_cpu(const Backend *gpu, ModelShape shape) {
    int count = 0;
    const Backend *cpu = cpu_open(cpu_best_isa(), 1);
    Checker checker = {gpu, cpu_plain_twin(), {shape, .rows = 1}, expect_pass, &count};
    check_small_operations(&checker, FORMAT_BF16);
    check_small_operations(&checker, FORMAT_FP32);
    CHECK(count > 0);
    cpu->close();
}

// Either side of where a row leaves a warp for a block, and a block for strips.
TEST(cuda_rms_norm_at_every_kind_of_width) {
    static const int64_t widths[] = {256, 257, 8192, 8201};
    const Backend *gpu = open_gpu();
    for (int i = 0; i < LENGTH(widths); i++) {
        test_note("width %d", (int)widths[i]);
        check_against_cpu(gpu,
                          (ModelShape){1, 3, widths[i], .context = 19, .vocab = 5, &llama_family,
                                       .head_size = 64, .mlp_width = 9, .rotary.theta = 1e4});
    }
    gpu->close();
}

TEST(cuda_embedding_and_loss_with_the_vocabulary_of_qwen) {
    const Backend *gpu = open_gpu();
    check_against_cpu(gpu, (ModelShape){1, 1, 8, .context = 6, .vocab = 151936, &gpt2_family});
    gpu->close();
}

// The last row lies past element 2^31 of the table. It gets a gradient, and is then looked up.
FULL_TEST(cuda_embedding_of_a_huge_table) {
    enum { WIDTH = 8192, LAST = 1 << 18 };
    const Backend *gpu = open_gpu();
    int64_t table_bytes = (LAST + 1) * (int64_t)WIDTH * 2;
    Array table = {gpu->allocate(SPACE_DEVICE, table_bytes), FORMAT_BF16};
    if (!table.data) test_skip("needs a GPU with more than 4 GiB");
    Array row = {gpu->allocate(SPACE_DEVICE, 2 * WIDTH), FORMAT_BF16};
    int32_t *token = gpu->allocate(SPACE_DEVICE, sizeof *token);
    uint16_t given[WIDTH], found[WIDTH];
    for (int i = 0; i < WIDTH; i++) given[i] = bf16_from_float((float)(1 + i % 251));
    gpu->copy_now(token, &(int32_t){LAST}, sizeof *token);
    gpu->copy_now(row.data, given, sizeof given);
    gpu->zero(array_from(table, LAST * (int64_t)WIDTH).data, sizeof given);

    gpu->embed_backward(&(EmbedBackward){
        {.array = table}, .d_out = row, .tokens = token, .rows = 1, .seq_len = 1, .width = WIDTH});
    gpu->zero(row.data, sizeof given);
    gpu->embed(&(Embed){row, token, .token_table = table, .rows = 1, .seq_len = 1, .width = WIDTH});
    gpu->copy_now(found, row.data, sizeof found);
    CHECK(memcmp(found, given, sizeof given) == 0);

    gpu->release(SPACE_DEVICE, token, sizeof *token);
    gpu->release(SPACE_DEVICE, row.data, sizeof given);
    gpu->release(SPACE_DEVICE, table.data, table_bytes);
    gpu->close();
}

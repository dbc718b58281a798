#include "cli/check/check_twins.h"

#include "cli/check/check_operations.h"
#include "cli/machine/job.h"

enum { MOST_GROUP = 8 }; // of query heads: more would only take longer

// The model's family and groups of heads, in a smaller layer. A race may show only when the whole
// GPU is busy, so the matmuls have a few hundred tiles. The emulator needs only more than one tile,
// and a vocabulary long enough to be sliced.
static CheckSize size_for(const ModelShape *model, int64_t head_size) {
    bool is_fast = cuda_card().is_fast;
    int64_t group = smaller(model->heads / shape_key_heads(model), MOST_GROUP);
    ModelShape shape = *model;
    shape.width = is_fast ? 512 : head_size;
    shape.head_size = head_size;
    shape.key_heads = divide_up(shape.width, group * head_size);
    shape.heads = group * shape.key_heads;
    shape.mlp_width = 3 * shape.width; // GPT-2 does not read it
    shape.context = is_fast ? 1024 : 140;
    shape.vocab = 1283;
    return (CheckSize){shape, .rows = is_fast ? 2 : 1, .logit_tokens = is_fast ? 0 : 12};
}

static void keep_first_failure(void *context, const CheckResult *result) {
    CheckResult *kept = context;
    if (check_has_passed(kept)) *kept = *result;
}

// Returns a passing result if no check fails.
static CheckResult first_failure(void (*check)(const Checker *checker, Format precision),
                                 Checker checker, Format precision) {
    CheckResult failure = {0};
    checker.report = keep_first_failure;
    checker.context = &failure;
    check(&checker, precision);
    return failure;
}

// Two kernels that differ do not say which is wrong, so the plain ones are compared with the CPU.
static void verify_plain_kernels(CheckSize size, Format precision) {
    Checker checker = {cuda_plain_twin(), cpu_plain_twin(), .size = size};
    CheckResult failure = first_failure(check_products, checker, precision);
    if (check_has_passed(&failure)) failure = first_failure(check_attention, checker, precision);
    if (!check_has_passed(&failure))
        fail("%s computes wrongly: %s differs from the CPU's by %.2g, where %.2g is allowed; use "
             "--device cpu, and report what 'train check' prints",
             checker.subject->name, failure.name, failure.error, failure.limit);
}

void check_twins(const Machine *machine, const Settings *settings) {
    if (machine->device == machine->host) return;
    Format precision = settings->optimizer.variant.precision;
    int64_t head_size = shape_head_size(&settings->shape);
    CudaOptions options = cuda_card().options;
    bool multiplies = !options.plain && precision != FORMAT_FP32;
    bool attends = multiplies && cuda_head_suits_tensor_cores(head_size);
    bool has_cublas = options.matmul == CUDA_MATMUL_CUBLAS;
    Checker checker = {machine->device, cuda_plain_twin(),
                       .size = size_for(&settings->shape, attends ? head_size : 32)};

    CheckResult product = {0}, attention = {0};
    if (multiplies || has_cublas) product = first_failure(check_products, checker, precision);
    if (attends) attention = first_failure(check_attention, checker, precision);
    const CheckResult *failure = check_has_passed(&product) ? &attention : &product;
    if (!check_has_passed(failure)) verify_plain_kernels(checker.size, precision);
    if (!job_any(!check_has_passed(failure))) return;

    bool keeps_cublas = !job_any(!check_has_passed(&product)) && has_cublas;
    cuda_fall_back(keeps_cublas ? CUDA_MATMUL_CUBLAS : CUDA_MATMUL_OWN);
    const char *outcome = "falling back on the plain kernels, which are slower; please report what "
                          "'train check' prints";
    if (check_has_passed(failure))
        warning("on another rank, a tensor-core kernel differs from its plain twin: %s", outcome);
    else
        warning("the tensor-core kernel of %s%s differs from its plain twin by %.2g, where %.2g is "
                "allowed: %s",
                has_cublas && failure == &product ? "cuBLAS's " : "", failure->name, failure->error,
                failure->limit, outcome);
}

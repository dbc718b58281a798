#include "cli/check/check_twins.h"

#include "cli/check/check_operations.h"
#include "cli/machine/job.h"
#include "model/gpt2.h"

// A race may show only when the whole GPU is busy, so the matmuls have a few hundred tiles. The
// emulator needs only more than one tile, and a vocabulary long enough to be sliced.
static CheckSize size_for(int64_t head_size) {
    if (cuda_card().is_fast)
        return (CheckSize){{1, 512 / head_size, 512, 1024, 1283, .family = &gpt2_family},
                           .rows = 2};
    return (CheckSize){
        {1, 1, head_size, 140, 1283, .family = &gpt2_family}, .rows = 1, .logit_tokens = 12};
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
    int64_t head_size = settings->shape.width / settings->shape.heads;
    CudaOptions options = cuda_card().options;
    bool multiplies = !options.plain && precision != FORMAT_FP32;
    bool attends = multiplies && cuda_head_suits_tensor_cores(head_size);
    bool has_cublas = options.matmul == CUDA_MATMUL_CUBLAS;
    Checker checker = {machine->device, cuda_plain_twin(),
                       .size = size_for(attends ? head_size : 32)};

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

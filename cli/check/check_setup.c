#include "cli/check/check_setup.h"

#include <stdio.h>

#include "model/activations.h"

Setup setup_for(const Checker *checker, Format precision) {
    DeviceTraits device = checker->subject->traits;
    Setup setup = {.weights = precision,
                   .activations = device.narrow_activations ? precision : FORMAT_FP32,
                   .shape = checker->size.shape,
                   .is_llama = shape_is_rotary(&checker->size.shape),
                   .rows = checker->size.rows,
                   .tokens = checker->size.rows * checker->size.shape.context,
                   .logit_stride = activations_logit_stride(checker->size.shape.vocab)};
    setup.logit_tokens = smaller(
        setup.tokens, activations_logit_tokens(setup.shape.vocab, setup.activations, device));
    if (checker->size.logit_tokens > 0) setup.logit_tokens = checker->size.logit_tokens;
    return setup;
}

CheckResult setup_result(const Setup *setup, const char *operation, const char *detail,
                         int64_t work, WorkUnit unit) {
    CheckResult result = {.work = work, .unit = unit};
    snprintf(result.name, sizeof result.name, "%s%s%s, %s", operation, *detail ? " " : "", detail,
             format_name(setup->weights));
    return result;
}

Matrix setup_matrix(const Setup *setup, int64_t rows, int64_t columns) {
    return (Matrix){rows, columns, columns == setup->shape.vocab ? setup->logit_stride : columns};
}

#include "cli/flags/patterns.h"

#include <fnmatch.h>

static const char *after_prefix(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

// transformers shows the same names with a prefix and without, and people paste either.
static bool matches(const char *pattern, const Model *model, const Tensor *tensor) {
    const char *prefix = model->shape.family->name_prefix;
    const char *name = after_prefix(tensor->name, prefix);
    bool is_head = model->shape.family->keeps_prefix && name == tensor->name;
    return fnmatch(pattern, tensor->name, 0) == 0 ||
           (!is_head && fnmatch(after_prefix(pattern, prefix), name, 0) == 0);
}

static bool matches_any(const TextList *patterns, const Model *model, const Tensor *tensor) {
    for (int i = 0; i < patterns->count; i++)
        if (matches(patterns->items[i], model, tensor)) return true;
    return false;
}

static bool check_used(const char *flag, const TextList *patterns, const Model *model,
                       Error *error) {
    for (int p = 0; p < patterns->count; p++) {
        int matched = 0;
        for (int i = 0; i < model->tensor_count; i++)
            matched += matches(patterns->items[p], model, &model->tensors[i]);
        if (matched == 0)
            return error_set(
                error, "--%s '%s' matches no tensor; a pattern covers a whole name, such as %s",
                flag, patterns->items[p], model->shape.family->pattern_examples);
    }
    return true;
}

bool patterns_apply(Model *model, const TextList *freeze, const TextList *keep_fp32, Error *error) {
    int trained = 0;
    for (Tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count; tensor++) {
        tensor->frozen = matches_any(freeze, model, tensor);
        tensor->keeps_fp32 = matches_any(keep_fp32, model, tensor);
        trained += !tensor->frozen;
    }
    return check_used("freeze", freeze, model, error) &&
           check_used("keep-fp32", keep_fp32, model, error) &&
           (trained > 0 ||
            error_set(error, "--freeze matches every tensor, so nothing would train"));
}

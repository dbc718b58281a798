#include "data/checkpoint/tensor_names.h"

#include <string.h>

// These may wrap any layer: torch.compile, DistributedDataParallel, FSDP and checkpointing.
static const char *const wrappers[] = {
    "_orig_mod", "module", "_fsdp_wrapped_module", "_fpw_module", "_checkpoint_wrapped_module",
    NULL};

// Each reads the language model's last hidden state, and so cannot change its answer.
static const char *const other_heads[] = {
    "v_head", "value_head", "multiple_choice_head", "score", "classifier", "qa_outputs", NULL};

static const char *const language_head[] = {LANGUAGE_HEAD, NULL};

// The one of `modules` that `part` begins with, followed by a dot; or NULL.
static const char *leading_module(const char *part, const char *const *modules) {
    for (; *modules; modules++)
        if (strncmp(part, *modules, strlen(*modules)) == 0 && part[strlen(*modules)] == '.')
            return *modules;
    return NULL;
}

// The length of a name's first part, with its dot.
static size_t part_bytes(const char *name) {
    size_t bytes = strcspn(name, ".");
    return bytes + (name[bytes] == '.');
}

// Anything may stand before the model's first module, since a Lightning module or a trainer of
// one's own holds the model under a name of its choice.
const char *tensor_name_unwrap(char *name, const Family *family) {
    const char *other_head = NULL;
    bool is_inside = false;
    char *out = name;
    for (const char *part = name, *next; *part; part = next) {
        next = part + part_bytes(part);
        if (leading_module(part, wrappers)) continue;
        if (!is_inside &&
            (leading_module(part, family->top_modules) || leading_module(part, language_head))) {
            is_inside = true;
            out = name;
        }
        if (!other_head) other_head = leading_module(part, other_heads);
        out = (char *)memmove(out, part, next - part) + (next - part);
    }
    *out = '\0';
    return is_inside ? NULL : other_head;
}

void tensor_name_add_prefix(char name[TENSOR_NAME_BYTES], const Family *family) {
    size_t prefix_bytes = strlen(family->name_prefix), bytes = strlen(name) + 1;
    if (!family->keeps_prefix || !leading_module(name, family->top_modules) ||
        prefix_bytes + bytes > TENSOR_NAME_BYTES)
        return;
    memmove(name + prefix_bytes, name, bytes);
    memcpy(name, family->name_prefix, prefix_bytes);
}

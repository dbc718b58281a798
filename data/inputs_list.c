// A list of inputs once it has been selected: finding a file in it, and leaving files out.
#include <stdlib.h>

#include "core/heap.h"
#include "data/inputs.h"

static int compare_identities(FileIdentity a, FileIdentity b) {
    if (a.device != b.device) return a.device < b.device ? -1 : 1;
    return (a.inode > b.inode) - (a.inode < b.inode);
}

static int compare_files(const void *a, const void *b) {
    const Input *first = *(const Input *const *)a, *second = *(const Input *const *)b;
    int order = compare_identities(first->identity, second->identity);
    return order ? order : (first > second) - (first < second);
}

const Input **inputs_by_identity(const Inputs *inputs) {
    const Input **sorted = heap_allocate(inputs->count + 1, sizeof(Input *));
    for (int64_t i = 0; i < inputs->count; i++) sorted[i] = &inputs->files[i];
    qsort(sorted, (size_t)inputs->count, sizeof(Input *), compare_files);
    return sorted;
}

static int compare_with_file(const void *identity, const void *file) {
    return compare_identities(*(const FileIdentity *)identity,
                              (*(const Input *const *)file)->identity);
}

const Input *inputs_look_up(const Input *const *sorted, int64_t count, FileIdentity identity) {
    const Input *const *found =
        bsearch(&identity, sorted, (size_t)count, sizeof(Input *), compare_with_file);
    return found ? *found : NULL;
}

void inputs_leave_out(Inputs *inputs, const bool *is_gone, const char *reason) {
    LeftOut gone = {0};
    int64_t kept = 0;
    const char *first = "";
    for (int64_t i = 0; i < inputs->count; i++) {
        Input file = inputs->files[i];
        if (is_gone[i]) {
            left_out_add(&gone, file.path);
            free(file.path);
            continue;
        }
        if (kept == 0) first = file.path;
        inputs->files[kept++] = file;
    }
    left_out_report(&gone, reason);
    inputs->count = kept;
    free(inputs->name);
    inputs->name = inputs_name_several(first, kept);
}

void inputs_leave_out_repeats(Inputs *inputs) {
    const Input **sorted = inputs_by_identity(inputs);
    bool *is_repeat = heap_allocate(inputs->count, sizeof(bool));
    for (int64_t i = 1; i < inputs->count; i++)
        is_repeat[sorted[i] - inputs->files] =
            compare_identities(sorted[i]->identity, sorted[i - 1]->identity) == 0;
    inputs_leave_out(inputs, is_repeat, "reached twice, and read once");
    free(is_repeat);
    free(sorted);
}

void inputs_free(Inputs *inputs) {
    for (int64_t i = 0; i < inputs->count; i++) free(inputs->files[i].path);
    free(inputs->files);
    free(inputs->name);
    *inputs = (Inputs){0};
}

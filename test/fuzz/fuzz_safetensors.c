// The input is a safetensors file. If it opens, every tensor must be readable and can be saved.
#include "data/checkpoint/safetensors.h"
#include "data/checkpoint/tensor_names.h"
#include "model/gpt2.h"
#include "test/fuzz/fuzz.h"

static void try_file(Bytes contents) {
    TensorSource source, copy;
    fuzz_write_file("input", contents);
    if (!fuzz_accepted(safetensors_open(&source, "input", NULL, &fuzz_error))) return;
    int64_t bytes = fuzz_read_tensors(&source);
    DEMAND(bytes < contents.bytes);
    for (int i = 0; i < source.count; i++) {
        char *name = heap_format("%s", source.tensors[i].name);
        tensor_name_unwrap(name, &gpt2_family);
        DEMAND(strlen(name) <= strlen(source.tensors[i].name));
        free(name);
    }
    uint32_t crc = 0;
    if (fuzz_accepted(safetensors_check_writable(&source, &fuzz_error))) {
        DEMAND(safetensors_write(&crc, "copy", &source, &fuzz_error));
        DEMAND(safetensors_open(&copy, "copy", NULL, &fuzz_error));
        DEMAND(copy.count == source.count && fuzz_read_tensors(&copy) == bytes);
        safetensors_close(&copy);
    }
    safetensors_close(&source);
}

// Few changes to a header keep its length, so the input is tried again with the length mended: the
// header then ends at its first NUL.
void fuzz_one(Bytes input) {
    try_file(input);
    int64_t length = 0, length_bytes = sizeof length;
    if (input.bytes < length_bytes) return;
    length = (int64_t)strnlen(input.start + length_bytes, input.bytes - length_bytes);
    char *mended = memcpy(heap_allocate(input.bytes, 1), input.start, input.bytes);
    memcpy(mended, &length, sizeof length);
    if (memcmp(mended, input.start, sizeof length) != 0) try_file((Bytes){mended, input.bytes});
    free(mended);
}

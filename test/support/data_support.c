#include "test/support/data_support.h"

void write_text(const char *path, const char *text) {
    test_write_file(path, text, (int64_t)strlen(text));
}

const char *names_in(const char *folder) {
    return test_shell("LC_ALL=C ls -A '%s' | tr '\\n' ' '", folder).out;
}

static bool read_pattern(void *out, const TensorSource *source, int tensor, int64_t offset,
                         int64_t bytes, Error *error) {
    (void)error;
    int salt = *(const int *)source->context;
    for (int64_t i = 0; i < bytes; i++)
        ((uint8_t *)out)[i] = (uint8_t)((offset + i) % 251 + tensor + salt);
    return true;
}

TensorSource patterned_source(const SourceTensor *tensors, int count, int *salt) {
    return (TensorSource){"the pattern", tensors, count, read_pattern, salt};
}

void check_sources_equal(const TensorSource *found, const TensorSource *wanted) {
    Error error;
    CHECK_EQUAL(found->count, wanted->count);
    for (int i = 0; i < found->count; i++) {
        const SourceTensor *a = &found->tensors[i];
        const SourceTensor *b = &wanted->tensors[i];
        test_note("the tensor %s", b->name);
        CHECK(strcmp(a->name, b->name) == 0 && strcmp(a->encoding, b->encoding) == 0);
        CHECK(a->type == b->type && a->rank == b->rank);
        CHECK(a->rows == b->rows && a->columns == b->columns);
        int64_t bytes = source_tensor_bytes(a);
        char *both = test_allocate(2 * bytes, 1);
        CHECK_SUCCEEDS(found->read(both, found, i, 0, bytes, &error));
        CHECK_SUCCEEDS(wanted->read(both + bytes, wanted, i, 0, bytes, &error));
        CHECK(memcmp(both, both + bytes, bytes) == 0);
    }
}

void write_safetensors_by_hand(const char *path, const char *header, int data_bytes) {
    int64_t length = (int64_t)strlen(header);
    char *file = test_allocate(8 + length + data_bytes + 1, 1);
    memcpy(file, &length, 8);
    memcpy(file + 8, header, length + 1);
    for (int i = 0; i < data_bytes; i++) file[8 + length + i] = (char)i;
    test_write_file(path, file, 8 + length + data_bytes);
}

bool open_corpus(Corpus *corpus, const char *path, DataFormat format, const Tokenizer *tokenizer,
                 int64_t vocab, Error *error) {
    Inputs inputs = {0};
    CorpusOptions options = {tokenizer, vocab, "text", .scratch_folder = "."};
    bool ok = (!path || inputs_find(&inputs, &path, 1, format, error)) &&
              corpus_open(corpus, &inputs, &options, error);
    inputs_free(&inputs);
    return ok;
}

bool shapes_equal(ModelShape a, ModelShape b) {
    return a.family == b.family && a.layers == b.layers && a.heads == b.heads &&
           a.width == b.width && a.context == b.context && a.vocab == b.vocab &&
           a.key_heads == b.key_heads && a.head_size == b.head_size && a.mlp_width == b.mlp_width;
}

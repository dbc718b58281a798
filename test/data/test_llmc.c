// llm.c's model files, written here element by element in llm.c's order.
#include "data/checkpoint/llmc.h"
#include "data/checkpoint/model_folder.h"
#include "model/gpt2.h"
#include "model/model.h"
#include "test/support/data_support.h"

enum { PADDING_ROWS = 3 };
static const ModelShape small = {
    .layers = 2, .heads = 2, .width = 6, .context = 5, .vocab = 256, .family = &gpt2_family};

// The bits of an element, from its place in our own layout. A bf16 has the lower two bytes.
static uint32_t bits_of(int64_t tensor, int64_t element) {
    return (uint32_t)(element * 31 + tensor * 1009);
}

static void write_tensor(FILE *file, const Model *model, int64_t index, bool as_out_by_in) {
    const Tensor *tensor = &model->tensors[index];
    for (int64_t i = 0; i < tensor_size(tensor); i++) {
        int64_t ours = as_out_by_in ? i % tensor->rows * tensor->columns + i / tensor->rows : i;
        uint32_t bits = bits_of(index, ours);
        fwrite(&bits, (size_t)format_bytes(model->precision), 1, file);
    }
}

static Model write_model(const char *path, ModelShape shape, Format format) {
    Model model = model_create(shape, format);
    int32_t header[256] = {20240326,           format == FORMAT_FP32 ? 3 : 5,
                           (int)shape.context, (int)shape.vocab,
                           (int)shape.layers,  (int)shape.heads,
                           (int)shape.width,   (int)shape.vocab + PADDING_ROWS};
    FILE *file = fopen(path, "wb");
    CHECK(file);
    fwrite(header, sizeof header, 1, file);
    write_tensor(file, &model, 0, false);
    for (int64_t i = 0; i < PADDING_ROWS * shape.width * format_bytes(format); i++)
        fputc(255, file);
    write_tensor(file, &model, 1, false);
    for (int kind = 0; kind < 12; kind++)
        for (int64_t layer = 0; layer < shape.layers; layer++)
            write_tensor(file, &model, 2 + 12 * layer + kind, true);
    write_tensor(file, &model, model.tensor_count - 2, false);
    write_tensor(file, &model, model.tensor_count - 1, false);
    CHECK(fclose(file) == 0);
    return model;
}

// Reads pieces that straddle rows, and the last piece first.
static void check_model(ModelShape shape, Format format, int64_t piece) {
    Error error;
    Model model = write_model("model.bin", shape, format);
    ModelFolder folder;
    CHECK_SUCCEEDS(model_folder_open(&folder, "model.bin", &error));
    const TensorSource *source = &folder.weights;
    CHECK(shapes_equal(folder.shape, shape));
    CHECK_SUCCEEDS(model_check_source(&model, source, &error));
    int64_t width = format_bytes(format);
    char *found = test_allocate(piece, (size_t)width);
    for (int t = 0; t < model.tensor_count; t++) {
        test_note("the tensor %s", model.tensors[t].name);
        int index = source_find(source, model.tensors[t].name);
        CHECK_EQUAL(source->tensors[index].type, format);
        int64_t size = tensor_size(&model.tensors[t]);
        int64_t pieces = (size + piece - 1) / piece;
        for (int64_t turn = 0; turn < pieces; turn++) {
            int64_t first = (turn + pieces - 1) % pieces * piece;
            int64_t count = smaller(piece, size - first);
            CHECK_SUCCEEDS(
                source->read(found, source, index, first * width, count * width, &error));
            for (int64_t i = 0; i < count; i++) {
                uint32_t wanted = bits_of(t, first + i);
                CHECK(memcmp(found + i * width, &wanted, (size_t)width) == 0);
            }
        }
        CHECK_REFUSES(source->read(found, source, index, size * width, width, &error), "has no");
    }
    model_folder_close(&folder);
    model_destroy(&model);
}

QUICK_TEST(llmc_is_transposed_and_loses_its_padding) {
    check_model(small, FORMAT_FP32, 7);
    check_model(small, FORMAT_BF16, 11);
}

TEST(llmc_reads_matrices_larger_than_its_buffer) {
    check_model((ModelShape){1, 2, 520, 3, 4, .family = &gpt2_family}, FORMAT_FP32, 100003);
}

QUICK_TEST(llmc_refuses_bad_headers) {
    static const struct {
        int word;
        int32_t value;
        const char *message;
    } faults[] = {
        {0, 20240520, "is no llm.c model file"},
        {1, 4, "of version 4"},
        {2, 0, "the context is 0"},
        {3, -1, "the vocabulary is -1"},
        {4, 1025, "layers is 1025"},
        {5, 0, "heads is 0"},
        {5, 3, "3 heads do not divide the width of 2"},
        {6, INT32_MAX, "the width is 2147483647"},
        {6, 1 << 20, "is cut short"},
        {7, 2, "the padded vocabulary is 2, but must be from 3"},
        {1, 5, "is too long"},
    };
    const int32_t good[LLMC_HEADER_WORDS] = {20240326, 3, 1, 3, 1024, 1, 2, 4};
    const int64_t bytes = 1024 + 4 * (8 + 2 + 1024 * (12 * 4 + 13 * 2) + 4);
    Error error;
    LlmcHeader header;
    CHECK_SUCCEEDS(llmc_parse_header(&header, good, bytes, "m.bin", &error));
    for (int i = 0; i < LENGTH(faults); i++) {
        int32_t words[LLMC_HEADER_WORDS];
        memcpy(words, good, sizeof words);
        words[faults[i].word] = faults[i].value;
        CHECK_REFUSES(llmc_parse_header(&header, words, bytes, "m.bin", &error), faults[i].message);
    }
    ModelFolder model;
    write_text("empty", "");
    CHECK_REFUSES(model_folder_open(&model, "empty", &error), "empty: is no llm.c model file");
    test_write_file("short", good, 32);
    CHECK_REFUSES(model_folder_open(&model, "short", &error), "short: is cut short");
}

static void check_has_tokenizer(bool wanted) {
    Error error;
    ModelFolder model;
    CHECK_SUCCEEDS(model_folder_open(&model, "./model.bin", &error));
    CHECK_EQUAL(tokenizer_is_in(model.path), wanted);
    model_folder_close(&model);
}

QUICK_TEST(llmc_takes_only_a_tokenizer_that_belongs) {
    Error error;
    Model model = write_model("model.bin", small, FORMAT_FP32);
    model_destroy(&model);
    check_has_tokenizer(false);
    Tokenizer bytes = tokenizer_of_bytes();
    CHECK_SUCCEEDS(tokenizer_save(&bytes, ".", &error));
    check_has_tokenizer(true);
    write_text("config.json", "{\"vocab_size\":256}");
    check_has_tokenizer(true);
    write_text("config.json", "{\"vocab_size\":257}");
    check_has_tokenizer(false);
}

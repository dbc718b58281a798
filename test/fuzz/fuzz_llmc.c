// The input describes a model: it is read as config.json, and as an llm.c model file.
#include <unistd.h>

#include "data/checkpoint/llmc.h"
#include "data/checkpoint/model_config.h"
#include "test/fuzz/fuzz.h"

enum { MAX_MENDED_BYTES = 1 << 14 };

static void demand_sound(ModelShape shape) {
    DEMAND(shape.layers >= 1 && shape.layers <= MODEL_MAX_LAYERS);
    DEMAND(shape.heads >= 1 && shape.heads % shape_key_heads(&shape) == 0);
    if (shape_is_rotary(&shape))
        DEMAND(shape.head_size >= 2 && shape.head_size % 2 == 0 && shape.mlp_width >= 1);
    else
        DEMAND(shape.width % shape.heads == 0);
    DEMAND(smaller(shape.width, smaller(shape.context, shape.vocab)) >= 1);
    DEMAND(larger(shape.width, larger(shape.context, shape.vocab)) <= MODEL_MAX_DIMENSION);
}

static void try_config(Bytes input) {
    Json config;
    ModelShape shape;
    if (!fuzz_accepted(json_parse(&config, input.start, input.bytes, "input", &fuzz_error))) return;
    if (fuzz_accepted(model_config_parse(&shape, &config, &fuzz_error))) demand_sound(shape);
    json_free(&config);
}

static void try_model(int64_t file_bytes) {
    TensorSource source;
    ModelShape shape;
    if (!fuzz_accepted(llmc_open(&source, &shape, "input", &fuzz_error))) return;
    demand_sound(shape);
    DEMAND(fuzz_read_tensors(&source) < file_bytes);
    llmc_close(&source);
}

// The size of the file that the header describes, in a double so that nothing overflows.
static double described_bytes(Bytes input) {
    int32_t words[LLMC_HEADER_WORDS] = {0};
    memcpy(words, input.start, smaller(input.bytes, sizeof words));
    double context = words[2], layers = words[4], width = words[6], rows = words[7];
    double elements = (rows + context + 2) * width + layers * (12 * width + 13) * width;
    return sizeof words + elements * (words[1] == 3 ? 4 : 2);
}

// Few changes to a header keep the file's size, so a small model is tried again at the right one.
void fuzz_one(Bytes input) {
    try_config(input);
    fuzz_write_file("input", input);
    try_model(input.bytes);
    double bytes = described_bytes(input);
    if (bytes < 0 || bytes > MAX_MENDED_BYTES || (int64_t)bytes == input.bytes) return;
    DEMAND(truncate("input", (int64_t)bytes) == 0);
    try_model((int64_t)bytes);
}

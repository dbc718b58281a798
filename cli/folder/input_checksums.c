#include "cli/folder/input_checksums.h"

#include <stdlib.h>

#include "core/heap.h"
#include "core/io/crc32.h"

#define INPUTS_KEY "inputs"

static const struct {
    const char *key, *flag;
} names[INPUT_COUNT] = {[INPUT_TOKENIZER] = {"tokenizer", "--tokenizer"},
                        [INPUT_DATA] = {"data", "--data"},
                        [INPUT_VAL_DATA] = {"val_data", "--val-data"},
                        [INPUT_INIT] = {"init", "--init"}};

// A palette is learnt from the data, or comes with the weights, so their checksums cover it.
static uint32_t of_vocabulary(const Tokenizer *tokenizer) {
    uint32_t crc = 0;
    for (int32_t id = 0; tokenizer->kind == TOKENIZER_BPE && id < tokenizer->vocab; id++) {
        Span token = tokenizer_token(tokenizer, id);
        crc = crc32_extend(crc, token.start, token.bytes);
        crc = crc32_extend(crc, &token.bytes, sizeof token.bytes);
    }
    return crc;
}

static uint32_t of_corpus(const Corpus *corpus) {
    if (corpus->tokens == 0) return 0;
    return crc32_extend(corpus_checksum(corpus), &corpus->tokens, sizeof corpus->tokens);
}

// A sum over the tensors, so that their order in the files does not matter.
static uint32_t of_weights(const TensorSource *weights) {
    char *piece = heap_allocate(MIB, 1);
    uint32_t sum = 0;
    for (int i = 0; i < weights->count; i++) {
        const SourceTensor *tensor = &weights->tensors[i];
        uint32_t crc = crc32_extend(0, tensor->name, (int64_t)strlen(tensor->name));
        for (int64_t done = 0; done < source_tensor_bytes(tensor); done += MIB) {
            int64_t bytes = smaller(MIB, source_tensor_bytes(tensor) - done);
            Error error;
            if (!weights->read(piece, weights, i, done, bytes, &error)) fail("%s", error.message);
            crc = crc32_extend(crc, piece, bytes);
        }
        sum += crc;
    }
    free(piece);
    return sum;
}

InputChecksums input_checksums_take(const TrainingText *text, const Tokenizer *tokenizer,
                                    const ModelFolder *init) {
    return (InputChecksums){{[INPUT_TOKENIZER] = of_vocabulary(tokenizer),
                             [INPUT_DATA] = of_corpus(&text->corpus),
                             [INPUT_VAL_DATA] = of_corpus(&text->validation_corpus),
                             [INPUT_INIT] = init ? of_weights(&init->weights) : 0}};
}

void input_checksums_write(JsonWriter *writer, const InputChecksums *checksums) {
    json_begin_object(writer, INPUTS_KEY);
    for (int i = 0; i < INPUT_COUNT; i++)
        if (checksums->of[i] != CHECKSUM_UNKNOWN)
            json_write_integer(writer, names[i].key, checksums->of[i]);
    json_end_object(writer);
}

InputChecksums input_checksums_read(const Json *saved) {
    const Json *inputs = json_find(saved, INPUTS_KEY);
    InputChecksums checksums;
    Error ignored;
    for (int i = 0; i < INPUT_COUNT; i++)
        if (!inputs ||
            !json_get_integer(&checksums.of[i], inputs, names[i].key, 0, UINT32_MAX, &ignored))
            checksums.of[i] = CHECKSUM_UNKNOWN;
    return checksums;
}

const char *input_checksums_compare(const InputChecksums *a, const InputChecksums *b) {
    for (int i = 0; i < INPUT_COUNT; i++)
        if (a->of[i] != b->of[i] && a->of[i] != CHECKSUM_UNKNOWN && b->of[i] != CHECKSUM_UNKNOWN)
            return names[i].flag;
    return NULL;
}

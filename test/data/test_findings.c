// Files that look almost right, and that a parser could take for something they are not.
#include "data/checkpoint/llmc.h"
#include "data/checkpoint/model_config.h"
#include "data/checkpoint/safetensors.h"
#include "data/tokenizer/bpe.h"
#include "test/support/data_support.h"

#define ONE_BYTE "{\"dtype\": \"U8\", \"shape\": [1], \"data_offsets\": [0, 1]}"

static void check_header_refused(const char *header, const char *reason) {
    Error error;
    TensorSource source;
    test_note("%s", header);
    write_safetensors_by_hand("f.safetensors", header, 1);
    CHECK_REFUSES(safetensors_open(&source, "f.safetensors", NULL, &error), reason);
}

QUICK_TEST(findings_a_name_does_not_end_at_a_nul) {
    check_header_refused("{\"wte.weight\\u0000.old\": " ONE_BYTE "}", "the name holds \\u0000");

    Error error;
    ModelShape shape;
    write_text(MODEL_CONFIG_FILE, "{\"model_type\": \"gpt2\\u0000x\"}");
    CHECK_REFUSES(model_config_load(&shape, ".", &error), "model_type");

    Tokenizer tokenizer;
    write_text("vocab.json", "{}");
    write_text("added_tokens.json", "{\"" END_OF_TEXT "\\u0000x\": 256}");
    CHECK_REFUSES(tokenizer_load(&tokenizer, ".", &error), "adds the token");
}

QUICK_TEST(findings_metadata_is_no_tensor) {
    check_header_refused("{\"__metadata__\": " ONE_BYTE ", \"__metadata__\": {}}", "twice");
}

QUICK_TEST(findings_an_encoding_is_read_whole_or_refused) {
    check_header_refused("{\"__metadata__\": {\"m\": \"4bit\\u0000x\"}, \"m\": " ONE_BYTE "}",
                         "free of \\u0000");
}

QUICK_TEST(findings_a_git_lfs_pointer_is_named) {
    Error error;
    Json root;
    ModelShape shape;
    TensorSource source;
    write_text("f", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 548105171\n");
    CHECK_REFUSES(safetensors_open(&source, "f", NULL, &error), "f: is a Git LFS pointer");
    CHECK_REFUSES(llmc_open(&source, &shape, "f", &error), "f: is a Git LFS pointer");
    CHECK_REFUSES(json_load(&root, "f", &error), "f: is a Git LFS pointer");
}

// Comparing every name with every other would be two billion comparisons here.
TEST(findings_the_longest_list_of_tensors_is_checked_to_its_end) {
    enum { COUNT = SAFETENSORS_MAX_TENSORS };
    SourceTensor *tensors = test_allocate(COUNT, sizeof *tensors);
    for (int i = 0; i < COUNT; i++) {
        tensors[i] = (SourceTensor){.type = ELEMENT_BYTE, .rank = 1, .rows = 1};
        snprintf(tensors[i].name, sizeof tensors[i].name, "h.%d.weight", i);
        snprintf(tensors[i].encoding, sizeof tensors[i].encoding, "%d", i);
    }
    Error error;
    int salt = 0;
    uint32_t crc = 0;
    TensorSource read, written = patterned_source(tensors, COUNT, &salt);
    CHECK_SUCCEEDS(safetensors_write(&crc, "f.safetensors", &written, &error));
    CHECK_SUCCEEDS(safetensors_open(&read, "f.safetensors", NULL, &error));
    CHECK_EQUAL(read.count, COUNT);
    for (int i = 0; i < COUNT; i++)
        CHECK(strcmp(read.tensors[i].encoding, tensors[i].encoding) == 0);
    safetensors_close(&read);
    tensors[COUNT - 1] = tensors[0];
    CHECK_SUCCEEDS(safetensors_write(&crc, "f.safetensors", &written, &error));
    CHECK_REFUSES(safetensors_open(&read, "f.safetensors", NULL, &error), "twice");
}

// vocab.json has the bytes alone, and added_tokens.json gives the end of text this id.
static bool load_with_added_id(Tokenizer *tokenizer, const char *id, Error *error) {
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    for (int value = 0; value < BYTE_VALUES; value++) {
        char byte = (char)value, spelling[BPE_SPELLING_BYTES];
        bpe_spell(spelling, &byte, 1);
        json_write_integer(&writer, spelling, value);
    }
    json_end_object(&writer);
    CHECK(json_save_and_free(&writer, "vocab.json", error));
    write_text("merges.txt", "#version: 0.2\n");
    char added[64];
    snprintf(added, sizeof added, "{\"" END_OF_TEXT "\": %s}", id);
    write_text("added_tokens.json", added);
    return tokenizer_load(tokenizer, ".", error);
}

QUICK_TEST(findings_an_added_end_of_text_gets_its_id) {
    Error error;
    Tokenizer tokenizer;
    CHECK_SUCCEEDS(load_with_added_id(&tokenizer, "256", &error));
    CHECK_EQUAL(tokenizer.vocab, 257);
    TokenList tokens = tokenizer_encode_prompt(&tokenizer, END_OF_TEXT);
    CHECK(tokens.count == 1 && tokens.ids[0] == 256);
    free(tokens.ids);
    tokenizer_free(&tokenizer);
    CHECK_REFUSES(load_with_added_id(&tokenizer, "300", &error), "is added as id 300");
    CHECK_REFUSES(load_with_added_id(&tokenizer, "null", &error), "added_tokens.json");
}

// Hugging Face folders and their tokenizers.
#include "core/heap.h"
#include "data/file.h"
#include "data/model_folder.h"
#include "test/data_support.h"

// `members` come last, so that they override.
static void write_config(const char *members) {
    char *text = heap_format("{\"n_layer\":1,\"n_head\":2,\"n_embd\":4,\"n_positions\":8,"
                             "\"vocab_size\":9,\"n_inner\":null,%s}",
                             members);
    write_text("config.json", text);
    free(text);
}

QUICK_TEST(model_folder_drops_the_prefix_and_the_masks) {
    write_config("\"layer_norm_epsilon\":1e-05,\"n_inner\":16,\"pruned_heads\":{}");
    write_safetensors_by_hand(
        "model.safetensors",
        "{\"transformer.h.10.attn.c_attn.bias\":{\"dtype\":\"F16\",\"shape\":[2],"
        "\"data_offsets\":[9,13]},"
        "\"transformer.h.10.attn.bias\":{\"dtype\":\"BOOL\",\"shape\":[1,1,1,1],"
        "\"data_offsets\":[0,1]},"
        "\"h.0.attn.masked_bias\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[1,5]},"
        "\"h.1.attn.bias\":{\"dtype\":\"U8\",\"shape\":[1,2,2],\"data_offsets\":[5,9]}}",
        13);
    Error error;
    ModelFolder model;
    CHECK_SUCCEEDS(model_folder_open(&model, ".", &error));
    CHECK(memcmp(&model.shape, &(GptShape){1, 2, 4, 8, 9}, sizeof(GptShape)) == 0);
    const SourceTensor bias = {"h.10.attn.c_attn.bias", ELEMENT_FP16, 1, 1, 2, ""};
    int first_byte = 9;
    TensorSource wanted = patterned_source(&bias, 1, &first_byte);
    check_sources_equal(&model.weights, &wanted);
    model_folder_close(&model);
}

QUICK_TEST(model_folder_refuses_what_is_not_computed) {
    static const char *const members[][2] = {
        {"\"model_type\":\"llama\"", "\"model_type\" is \"llama\""},
        {"\"activation_function\":\"gelu\"", "\"activation_function\" is \"gelu\""},
        {"\"layer_norm_epsilon\":1e-6", "\"layer_norm_epsilon\" is 1e-6"},
        {"\"tie_word_embeddings\":false", "\"tie_word_embeddings\" is false, but must be true"},
        {"\"scale_attn_by_inverse_layer_idx\":true", "layer_idx\" is true"},
        {"\"pruned_heads\":{\"0\":[1]}", "\"pruned_heads\" is an object"},
        {"\"n_inner\":8", "\"n_inner\" is 8"},
        {"\"n_head\":3", "\"n_head\" is 3, but must be a divisor"},
        {"\"n_head\":0", "\"n_head\" is 0"},
        {"\"n_layer\":2", "model.safetensors: cannot open"},
    };
    Error error;
    ModelFolder model;
    CHECK_REFUSES(model_folder_open(&model, "none", &error), "none: there is no such folder");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "holds neither a checkpoint");
    for (int i = 0; i < LENGTH(members); i++) {
        write_config(members[i][0]);
        CHECK_REFUSES(model_folder_open(&model, ".", &error), members[i][1]);
    }
}

QUICK_TEST(tokenizer_of_bytes_round_trips) {
    Tokenizer bytes = tokenizer_of_bytes();
    int32_t ids[3];
    CHECK_EQUAL(tokenizer_encode(ids, &bytes, "A\0\xff", 3), 3);
    CHECK(ids[0] == 65 && ids[1] == 0 && ids[2] == 255);
    int64_t length = 0;
    CHECK(*tokenizer_decode(&length, &bytes, 255) == '\xff' && length == 1);
    tokenizer_decode(&length, &bytes, 256);
    CHECK_EQUAL(length, 0);

    Error error;
    Tokenizer loaded;
    CHECK(!tokenizer_is_in("."));
    CHECK_SUCCEEDS(tokenizer_save(&bytes, ".", &error) && tokenizer_load(&loaded, ".", &error));
    CHECK(tokenizer_is_in(".") && tokenizer_equal(&loaded, &bytes));
    const char *saved = test_read_file(NULL, "tokenizer.json");
    CHECK_CONTAINS(saved, "\"\xc4\xa0\": 32,");  // GPT-2 spells a space as U+0120
    CHECK_CONTAINS(saved, "\"\xc5\x83\": 173,"); // and a soft hyphen as U+0143
}

QUICK_TEST(tokenizer_refuses_any_other) {
    Error error;
    Tokenizer tokenizer = tokenizer_of_bytes();
    CHECK_SUCCEEDS(folder_create("bpe", &error) && tokenizer_save(&tokenizer, ".", &error));
    write_text("bpe/vocab.json", "{}");
    CHECK_REFUSES(tokenizer_load(&tokenizer, "bpe", &error), "bpe: holds a tokenizer other than");
    test_shell("sed 's/\"A\": 65/\"A\": 66/' tokenizer.json > bpe/tokenizer.json");
    CHECK_REFUSES(tokenizer_load(&tokenizer, "bpe", &error), "bpe: holds a tokenizer other than");
}

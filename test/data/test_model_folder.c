// Hugging Face folders and their tokenizers.
#include "core/heap.h"
#include "core/io/file.h"
#include "data/checkpoint/model_folder.h"
#include "data/checkpoint/safetensors.h"
#include "data/checkpoint/tensor_names.h"
#include "model/gpt2.h"
#include "test/support/tokenizer_checks.h"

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
    CHECK(shapes_equal(model.shape, (ModelShape){1, 2, 4, 8, 9, .family = &gpt2_family}));
    const SourceTensor bias = {"h.10.attn.c_attn.bias", ELEMENT_FP16, 1, 1, 2, ""};
    int first_byte = 9;
    TensorSource wanted = patterned_source(&bias, 1, &first_byte);
    check_sources_equal(&model.weights, &wanted);
    model_folder_close(&model);
}

QUICK_TEST(model_folder_refuses_what_is_not_computed) {
    static const char *const members[][2] = {
        {"\"model_type\":\"t5\"", "\"model_type\" is \"t5\""},
        {"\"activation_function\":\"gelu\"", "\"activation_function\" is \"gelu\""},
        {"\"layer_norm_epsilon\":1e-6", "\"layer_norm_epsilon\" is 1e-6"},
        {"\"tie_word_embeddings\":false", "\"tie_word_embeddings\" is false, but must be true"},
        {"\"scale_attn_by_inverse_layer_idx\":true", "layer_idx\" is true"},
        {"\"pruned_heads\":{\"0\":[1]}", "\"pruned_heads\" is an object"},
        {"\"quantization_config\":{}", "quantized weights are not read"},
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

QUICK_TEST(model_folder_reads_sizes_as_transformers_does) {
    Error error;
    ModelShape shape;
    write_text("config.json", "{\"n_ctx\":7,\"reorder_and_upcast_attn\":true}");
    CHECK_SUCCEEDS(model_config_load(&shape, ".", &error));
    CHECK(shapes_equal(shape, (ModelShape){12, 12, 768, 1024, 50257, .family = &gpt2_family}));
    write_config("\"num_hidden_layers\":3,\"num_attention_heads\":5,\"hidden_size\":10,"
                 "\"max_position_embeddings\":6");
    CHECK_SUCCEEDS(model_config_load(&shape, ".", &error));
    CHECK(shapes_equal(shape, (ModelShape){3, 5, 10, 6, 9, .family = &gpt2_family}));
}

enum { TABLE_ROWS = 20000 }; // enough to be compared in more than one piece

static bool read_sevens(void *out, const TensorSource *source, int tensor, int64_t offset,
                        int64_t bytes, Error *error) {
    (void)source, (void)tensor, (void)offset, (void)error;
    memset(out, 7, (size_t)bytes);
    return true;
}

static void write_table(const char *path, const char *name, int64_t rows) {
    Error error;
    uint32_t crc = 0;
    SourceTensor tensor = {"", ELEMENT_BF16, 2, rows, 4, ""};
    snprintf(tensor.name, sizeof tensor.name, "%s", name);
    TensorSource source = {"sevens", &tensor, 1, read_sevens, NULL};
    CHECK_SUCCEEDS(safetensors_write(&crc, path, &source, &error));
}

static void write_two_files(const char *first, const char *second) {
    write_config("\"n_ctx\":8");
    write_table("model-1-of-2.safetensors", first, TABLE_ROWS);
    write_table("model-2-of-2.safetensors", second, TABLE_ROWS);
    write_text(MODEL_INDEX_FILE,
               "{\"weight_map\":{\"a\":\"model-1-of-2.safetensors\","
               "\"b\":\"model-2-of-2.safetensors\",\"c\":\"model-1-of-2.safetensors\"}}");
}

static void check_opens(const char *path, const char *folder, int tensors) {
    Error error;
    ModelFolder model;
    test_note("opening %s", path);
    CHECK_SUCCEEDS(model_folder_open(&model, path, &error));
    CHECK_THAT(strcmp(model.path, folder) == 0, "the folder is %s", model.path);
    CHECK_EQUAL(model.weights.count, tensors);
    CHECK(source_find(&model.weights, "wte.weight") >= 0);
    model_folder_close(&model);
}

QUICK_TEST(model_folder_joins_several_files) {
    Error error;
    ModelFolder model;
    write_two_files("transformer.wte.weight", "wpe.weight");
    check_opens(".", ".", 2);
    check_opens(MODEL_INDEX_FILE, ".", 2);
    check_opens("model-2-of-2.safetensors", ".", 2);
    write_two_files("transformer.wte.weight", "wte.weight");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "wte.weight is in another");
    CHECK(remove("model-2-of-2.safetensors") == 0);
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "2-of-2.safetensors: cannot open");
    write_text(MODEL_INDEX_FILE, "{\"weight_map\":{\"a\":\"../model.safetensors\"}}");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "a file in this folder");
    write_text(MODEL_INDEX_FILE, "{}");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "weight_map");
    CHECK(remove(MODEL_INDEX_FILE) == 0);
    CHECK_REFUSES(model_folder_open(&model, ".", &error),
                  "several files, but no " MODEL_INDEX_FILE);
}

QUICK_TEST(model_folder_ties_the_head) {
    Error error;
    ModelFolder model;
    write_two_files("lm_head.weight", "wpe.weight");
    check_opens(".", ".", 2);
    write_two_files("lm_head.weight", "wte.weight");
    check_opens(".", ".", 1);
    int64_t bytes = 0;
    char *head = test_read_file(&bytes, "model-1-of-2.safetensors");
    head[bytes - 2] ^= 1;
    test_write_file("model-1-of-2.safetensors", head, bytes);
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "lm_head.weight differs from wte");
    write_table("model-1-of-2.safetensors", "lm_head.weight", TABLE_ROWS - 1);
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "lm_head.weight differs from wte");
}

QUICK_TEST(model_folder_unwraps_names) {
    static const char *const cases[][3] = {
        {"_orig_mod.transformer.wte.weight", "wte.weight"},
        {"module._orig_mod.lm_head.weight", "lm_head.weight"},
        {"base_model.model.pretrained_model.transformer.ln_f.bias", "ln_f.bias"},
        {"_forward_module.my_net.h.0._fsdp_wrapped_module._orig_mod.ln_1.bias", "h.0.ln_1.bias"},
        {"classifier.transformer.wpe.weight", "wpe.weight"},
        {"transformer.h.0.score.weight", "h.0.score.weight"},
        {"transformer.h.0.crossattention.q_attn.bias", "h.0.crossattention.q_attn.bias"},
        {"prompt_encoder.embedding.weight", "prompt_encoder.embedding.weight"},
        {"scores.weight", "scores.weight"},
        {"module.v_head.summary.bias", "v_head.summary.bias", "v_head"},
        {"model.score.weight", "model.score.weight", "score"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        test_note("%s", cases[i][0]);
        char *name = heap_format("%s", cases[i][0]);
        const char *head = tensor_name_unwrap(name, &gpt2_family);
        CHECK(strcmp(name, cases[i][1]) == 0);
        CHECK(cases[i][2] ? head && strcmp(head, cases[i][2]) == 0 : !head);
        free(name);
    }
}

QUICK_TEST(model_folder_passes_over_heads_but_not_adapters) {
    Error error;
    ModelFolder model;
    write_two_files("module.transformer.wte._orig_mod.weight", "module.v_head.summary.weight");
    check_opens(".", ".", 1);
    write_two_files("student.wte.weight", "teacher.wte.weight");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "wte.weight is in another");
    write_two_files("wte.weight", "base_model.model.transformer.h.0.attn.c_attn.lora_A.weight");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "c_attn.lora_A.weight belongs to a LoRA");
    CHECK_EQUAL(test_shell("mkdir lora && echo {} > lora/adapter_config.json").status, 0);
    CHECK_REFUSES(model_folder_open(&model, "lora", &error), "merge_and_unload");
}

QUICK_TEST(model_folder_follows_the_cache) {
    Error error;
    ModelFolder model;
    write_config("\"n_ctx\":8");
    write_table("weights.safetensors", "wte.weight", 9);
    check_opens("weights.safetensors", ".", 1);
    CHECK_EQUAL(test_shell("mkdir models--a--b && cd models--a--b && "
                           "mkdir -p blobs refs snapshots/0f snapshots/c3 && "
                           "mv ../config.json blobs/1 && mv ../weights.safetensors blobs/2 && "
                           "ln -s ../../blobs/1 snapshots/c3/config.json && "
                           "ln -s ../../blobs/2 snapshots/c3/model.safetensors")
                    .status,
                0);
    CHECK_REFUSES(model_folder_open(&model, "models--a--b", &error), "has no refs/main");
    write_text("models--a--b/refs/main", "../c3");
    CHECK_REFUSES(model_folder_open(&model, "models--a--b", &error), "no commit's hash");
    write_text("models--a--b/refs/main", "c3\n");
    const char *snapshot = "models--a--b/snapshots/c3";
    check_opens("models--a--b", snapshot, 1);
    check_opens(snapshot, snapshot, 1);
    check_opens("models--a--b/snapshots/c3/model.safetensors", snapshot, 1);
}

QUICK_TEST(model_folder_says_how_to_get_a_model) {
    Error error;
    ModelFolder model;
    CHECK_REFUSES(model_folder_open(&model, "gpt2", &error), "`make gpt2`");
    CHECK_REFUSES(model_folder_open(&model, "./gpt2/", &error), "`make gpt2`");
    write_config("\"n_ctx\":8");
    write_text("pytorch_model.bin", "PK");
    CHECK_REFUSES(model_folder_open(&model, ".", &error), "save_pretrained");
    CHECK_REFUSES(model_folder_open(&model, "pytorch_model.bin", &error), "save_pretrained");
    write_table(MODEL_WEIGHTS_FILE, "wte.weight", 9);
    check_opens(".", ".", 1);
}

QUICK_TEST(tokenizer_of_bytes_round_trips) {
    Tokenizer bytes = tokenizer_of_bytes();
    check_ids(encode_whole(&bytes, "A\0\xff", 3), (const int32_t[]){65, 0, 255}, 3);
    CHECK(span_equal(tokenizer_token(&bytes, 255), span_of("\xff")));
    CHECK_EQUAL(tokenizer_token(&bytes, 256).bytes, 0);

    Error error;
    Tokenizer loaded;
    CHECK(!tokenizer_is_in("."));
    CHECK_SUCCEEDS(tokenizer_save(&bytes, ".", &error) && tokenizer_load(&loaded, ".", &error));
    CHECK(tokenizer_is_in(".") && tokenizer_equal(&loaded, &bytes));
    tokenizer_free(&loaded);
    const char *saved = test_read_file(NULL, "tokenizer.json");
    CHECK_CONTAINS(saved, "\"\xc4\xa0\": 32,");  // GPT-2 spells a space as U+0120
    CHECK_CONTAINS(saved, "\"\xc5\x83\": 173,"); // and a soft hyphen as U+0143
}

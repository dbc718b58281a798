// config.json of the Llama-style families: both generations, the defaults, and what is refused.
#include "data/checkpoint/model_config.h"
#include "model/llama.h"
#include "test/support/data_support.h"

#define LLAMA3                                                                                     \
    "'rope_type': 'llama3', 'factor': 32.0, 'low_freq_factor': 1.0, 'high_freq_factor': 4.0"

// `members` has ' for each ".
static bool parse(ModelShape *shape, const char *type, const char *members, Error *error) {
    char text[1024];
    snprintf(text, sizeof text, "{'model_type': '%s'%s%s}", type, members[0] ? ", " : "", members);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    test_note("%s", text);
    test_write_file(MODEL_CONFIG_FILE, text, (int64_t)strlen(text));
    return model_config_load(shape, ".", error);
}

static ModelShape parsed(const char *type, const char *members) {
    ModelShape shape;
    Error error;
    CHECK_THAT(parse(&shape, type, members, &error), "%s", error.message);
    return shape;
}

QUICK_TEST(llama_config_takes_each_familys_defaults) {
    ModelShape shape = parsed("llama", "'num_attention_heads': 16");
    CHECK(shape.family == &llama_family && shape.is_untied && shape.norm_epsilon == 1e-6F);
    CHECK(shape.key_heads == 16 && shape.head_size == 256 && shape.rotary.theta == 1e4);
    CHECK(!shape.has_qkv_bias && !shape.has_qk_norm && !shape.has_padding);
    shape = parsed("qwen2", "'attention_bias': false, 'mlp_bias': true");
    CHECK(shape.has_qkv_bias && !shape.has_attention_out_bias && !shape.has_mlp_bias);
    shape = parsed("qwen3", "'hidden_size': 1024, 'attention_bias': true");
    CHECK(shape.head_size == 128 && shape.has_qk_norm && shape.has_attention_out_bias);
    CHECK_EQUAL(parsed("mistral", "").key_heads, 8);
    CHECK_EQUAL(parsed("mistral", "'num_key_value_heads': null, 'head_dim': null").key_heads, 32);
    CHECK_EQUAL(parsed("llama", "'pad_token_id': -1").padding_token, 31999);
    CHECK_EQUAL(parsed("llama", "'max_position_embeddings': 4000000000").context, 1 << 20);
}

QUICK_TEST(llama_config_reads_the_rotary_keys_of_both_generations) {
    const char *same[] = {
        "'rope_theta': 500000, 'rope_scaling': {" LLAMA3 "}",
        "'rope_parameters': {'rope_theta': 5e5, " LLAMA3 "}, 'rope_scaling': null",
        "'rope_parameters': {'rope_theta': 5e5, " LLAMA3 "}, 'rope_scaling': {}, 'rope_theta': 1",
        "'rope_parameters': {'rope_theta': 1}, 'rope_scaling': {'rope_theta': 5e5, " LLAMA3 "}",
    };
    for (int i = 0; i < LENGTH(same); i++) {
        RotaryFrequencies rotary = parsed("llama", same[i]).rotary;
        CHECK(rotary.theta == 5e5 && rotary.scaling == ROTARY_LLAMA3 && rotary.factor == 32);
        CHECK(rotary.few_turns == 1 && rotary.many_turns == 4 && rotary.original_context == 2048);
    }
    CHECK_EQUAL(parsed("qwen2", "'rope_scaling': {'type': 'linear', 'factor': 2}").rotary.scaling,
                ROTARY_LINEAR);
}

QUICK_TEST(llama_config_makes_a_sliding_window_the_context) {
    static const struct {
        const char *type, *members;
        int64_t context;
    } cases[] = {
        {"mistral", "", 4096},
        {"mistral", "'sliding_window': null", 131072},
        {"mistral", "'sliding_window': 9, 'max_position_embeddings': 8", 8},
        {"llama", "'sliding_window': 9", 2048},
        {"qwen2", "'sliding_window': 9", 32768},
        {"qwen2", "'sliding_window': 9, 'use_sliding_window': true", 9},
        {"qwen2", "'use_sliding_window': true, 'max_window_layers': 32", 32768},
        {"qwen3", "'use_sliding_window': true, 'layer_types': ['full_attention']", 32768},
        {"qwen3", "'sliding_window': 9, 'layer_types': ['sliding_attention', 'full_attention']", 9},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        CHECK_EQUAL(parsed(cases[i].type, cases[i].members).context, cases[i].context);
}

QUICK_TEST(llama_config_refuses_by_name_what_would_change_the_answer) {
    const char *cases[][2] = {
        {"'hidden_act': 'gelu'", "hidden_act"},
        {"'rope_scaling': {'type': 'dynamic', 'factor': 2}", "dynamic"},
        {"'rope_parameters': {'rope_type': 'yarn', 'factor': 4}", "rope_parameters"},
        {"'rope_scaling': {'rope_type': 'llama3', 'factor': 8}", "low_freq_factor"},
        {"'rope_scaling': {" LLAMA3 ", 'high_freq_factor': 1}", "high_freq_factor"},
        {"'rope_scaling': {" LLAMA3 "}, 'rope_parameters': {'rope_theta': 5e5}", "rope_theta"},
        {"'rope_scaling': 'linear'", "rope_scaling"},
        {"'rope_parameters': {'full_attention': {'rope_theta': 5}}", "rope_parameters"},
        {"'rope_theta': null", "rope_theta"},
        {"'rope_theta': 0", "rope_theta"},
        {"'rope_theta': '1e6'", "rope_theta"},
        {"'partial_rotary_factor': 0.5", "partial_rotary_factor"},
        {"'rope_parameters': {'partial_rotary_factor': 0.25}", "partial_rotary_factor"},
        {"'rope_interleaved': true", "rope_interleaved"},
        {"'is_causal': false", "is_causal"},
        {"'per_layer_config': {'1': {'hidden_size': 8}}", "per_layer_config"},
        {"'quantization_config': {'bits': 4}", "quantization_config"},
        {"'layer_types': ['linear_attention']", "layer_types"},
        {"'num_key_value_heads': 5", "num_key_value_heads"},
        {"'head_dim': 7", "head_dim"},
        {"'rms_norm_eps': -1", "rms_norm_eps"},
        {"'tie_word_embeddings': 'yes'", "tie_word_embeddings"},
        {"'model_type': 'gemma2'", "\"qwen3\" or \"mistral\""},
        {"'model_type': null, 'intermediate_size': 8", "model_type"},
    };
    ModelShape shape;
    Error error;
    for (int i = 0; i < LENGTH(cases); i++) {
        CHECK(!parse(&shape, "qwen3", cases[i][0], &error));
        CHECK_CONTAINS(error.message, cases[i][1]);
    }
}

QUICK_TEST(llama_config_of_each_named_shape_reads_back_as_it_was) {
    for (int i = 1; i < llama_family.shape_count; i++) {
        ModelShape shape = llama_family.shapes[i].shape, read;
        Error error;
        CHECK(model_config_save(".", shape, 0, NULL, &error));
        CHECK(model_config_load(&read, ".", &error));
        CHECK(read.family == shape.family && read.context == shape.context);
        CHECK(read.head_size == shape_head_size(&shape) && read.key_heads == shape.key_heads);
        CHECK(read.norm_epsilon == shape.norm_epsilon && read.is_untied == shape.is_untied);
        for (int64_t pair = 0; pair < 32; pair++)
            CHECK(rotary_frequency(read.rotary, pair, 64) ==
                  rotary_frequency(shape.rotary, pair, 64));
        CHECK_CONTAINS(test_read_file(NULL, MODEL_CONFIG_FILE), "0000.0,");
    }
}

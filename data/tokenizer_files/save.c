// A tokenizer that came in files is saved as those files. The two that did not are written as
// Hugging Face would describe them: the byte tokenizer is a byte-level BPE with no merges, and a
// palette's ids are words that spell their own numbers: "12 7 200".
#include <stdio.h>

#include "data/tokenizer/stages.h"
#include "data/tokenizer/tokenizer.h"

static void write_added_tokens(JsonWriter *writer, int32_t end_of_text) {
    static const char *const rules[] = {"single_word", "lstrip", "rstrip", "normalized"};
    json_begin_array(writer, "added_tokens");
    if (end_of_text != TOKEN_NONE) {
        json_begin_object(writer, NULL);
        json_write_integer(writer, "id", end_of_text);
        json_write_string(writer, "content", END_OF_TEXT);
        json_write_bool(writer, "special", true);
        for (int i = 0; i < LENGTH(rules); i++) json_write_bool(writer, rules[i], false);
        json_end_object(writer);
    }
    json_end_array(writer);
}

static void write_byte_level(JsonWriter *writer, const char *key) {
    json_begin_object(writer, key);
    json_write_string(writer, "type", "ByteLevel");
    json_write_bool(writer, "add_prefix_space", false);
    json_write_bool(writer, "trim_offsets", false);
    json_write_bool(writer, "use_regex", false);
    json_end_object(writer);
}

static void write_bytes(JsonWriter *writer) {
    write_byte_level(writer, "pre_tokenizer");
    write_byte_level(writer, "decoder");
    json_begin_object(writer, "model");
    json_write_string(writer, "type", "BPE");
    json_begin_object(writer, "vocab");
    for (int id = 0; id < BYTE_VALUES; id++) {
        char spelling[UTF8_MAX_BYTES + 1];
        bpe_spell(spelling, &(char){(char)id}, 1);
        json_write_integer(writer, spelling, id);
    }
    json_end_object(writer);
    json_begin_array(writer, "merges");
    json_end_array(writer);
    json_end_object(writer);
}

static void write_numbers(JsonWriter *writer, const Palette *palette) {
    json_begin_object(writer, "pre_tokenizer");
    json_write_string(writer, "type", "WhitespaceSplit");
    json_end_object(writer);
    json_begin_object(writer, "model");
    json_write_string(writer, "type", "WordLevel");
    json_write_string(writer, "unk_token", END_OF_TEXT);
    json_begin_object(writer, "vocab");
    for (int id = 0; id < palette->count; id++) {
        char number[16];
        snprintf(number, sizeof number, "%d", id);
        json_write_integer(writer, number, id);
    }
    json_write_integer(writer, END_OF_TEXT, palette_start_token(palette));
    json_end_object(writer);
    json_end_object(writer);
}

static bool save_description(const Tokenizer *tokenizer, const char *folder, Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "version", "1.0");
    write_added_tokens(&writer, tokenizer->end_of_text);
    if (tokenizer->kind == TOKENIZER_PALETTE)
        write_numbers(&writer, &tokenizer->palette);
    else
        write_bytes(&writer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, TOKENIZER_FILE, error);
}

// Naming a token that is not an added one would make it one.
static void write_role(JsonWriter *writer, const char *role, const Tokenizer *tokenizer,
                       int32_t id) {
    if (id == TOKEN_NONE) return;
    const AddedToken *token =
        tokenizer->stages ? added_with_id(&tokenizer->stages->added, id) : NULL;
    if (token || tokenizer->kind == TOKENIZER_PALETTE)
        json_write_string(writer, role, token ? token->text : END_OF_TEXT);
}

// Without this file, AutoTokenizer would choose GPT-2's class, which adds an end-of-text token.
static bool save_class(const Tokenizer *tokenizer, const char *folder, Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "tokenizer_class", TOKENIZER_PLAIN_CLASS);
    json_write_bool(&writer, "clean_up_tokenization_spaces", false);
    int32_t begin = tokenizer_specials(tokenizer).begin, end = tokenizer->end_of_text;
    write_role(&writer, "bos_token", tokenizer, begin != TOKEN_NONE ? begin : end);
    write_role(&writer, "eos_token", tokenizer, end);
    json_begin_array(&writer, "model_input_names");
    json_write_string(&writer, NULL, "input_ids");
    json_write_string(&writer, NULL, "attention_mask");
    json_end_array(&writer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, TOKENIZER_CONFIG_FILE, error);
}

bool tokenizer_save(const Tokenizer *tokenizer, const char *folder, Error *error) {
    if (tokenizer->files.count > 0)
        return file_copies_write(&tokenizer->files, folder, error) &&
               (!tokenizer->needs_class || save_class(tokenizer, folder, error));
    if (tokenizer->kind == TOKENIZER_PALETTE && !palette_save(&tokenizer->palette, folder, error))
        return false;
    return save_description(tokenizer, folder, error) && save_class(tokenizer, folder, error);
}

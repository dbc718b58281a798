#include "test/chat/chat_rig.h"

#include "core/io/file.h"
#include "data/tokenizer/stages.h"

static void write_vocabulary(JsonWriter *writer) {
    json_begin_object(writer, NULL);
    for (int id = 0; id < BYTE_VALUES; id++) {
        char spelling[UTF8_MAX_BYTES + 1];
        bpe_spell(spelling, &(char){(char)id}, 1);
        json_write_integer(writer, spelling, id);
    }
    json_write_integer(writer, "ĊĊ", TWO_NEWLINES);
    json_write_integer(writer, "Ġy", SPACE_Y);
    json_end_object(writer);
}

static void write_added_tokens(JsonWriter *writer) {
    static const char *const spellings[] = {"<s>", "</s>", "<|im_start|>", "<|im_end|>", "<think>"};
    json_begin_array(writer, NULL);
    for (int id = BEGIN; id < CHAT_VOCAB; id++) {
        json_begin_object(writer, NULL);
        json_write_integer(writer, "id", id);
        json_write_string(writer, "content", spellings[id - BEGIN]);
        json_write_bool(writer, "special", id != THINK);
        json_write_bool(writer, "normalized", false);
        json_end_object(writer);
    }
    json_end_array(writer);
}

void chat_rig_write_tokenizer(const char *folder, const char *template) {
    JsonWriter vocabulary = {0}, added = {0}, config = {0};
    write_vocabulary(&vocabulary);
    write_added_tokens(&added);
    char *description = heap_format(
        "{\"added_tokens\": %s, \"decoder\": {\"type\": \"ByteLevel\"},"
        "\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
        "\"post_processor\": {\"type\": \"TemplateProcessing\","
        "  \"single\": [{\"SpecialToken\": {\"id\": \"<s>\"}}, {\"Sequence\": {\"id\": \"A\"}}],"
        "  \"special_tokens\": {\"<s>\": {\"ids\": [%d]}}},"
        "\"model\": {\"type\": \"BPE\", \"vocab\": %s, \"merges\": [\"Ċ Ċ\", \"Ġ y\"]}}",
        added.text, BEGIN, vocabulary.text);
    json_begin_object(&config, NULL);
    json_write_string(&config, "tokenizer_class", TOKENIZER_PLAIN_CLASS);
    json_write_string(&config, "bos_token", "<s>");
    json_write_string(&config, "eos_token", "</s>");
    json_write_string(&config, "pad_token", "<|im_end|>");
    if (template) json_write_string(&config, "chat_template", template);
    json_end_object(&config);
    Error error;
    CHECK_SUCCEEDS(folder_create(folder, &error) &&
                   json_save_in_and_free(&config, folder, TOKENIZER_CONFIG_FILE, &error));
    char *path = path_join(folder, TOKENIZER_FILE);
    write_text(path, description);
    free(path), free(description);
    json_writer_free(&vocabulary), json_writer_free(&added);
}

void chat_rig_write_chats(const char *path, int count) {
    FILE *file = fopen(path, "w");
    CHECK(file);
    for (int i = 0; i < count; i++) {
        fputs("{\"messages\": [", file);
        for (int turn = 0; turn <= (i % 3 == 2); turn++)
            fprintf(file,
                    "%s{\"role\": \"user\", \"content\": \"%d%.*s\"}, "
                    "{\"role\": \"assistant\", \"content\": \"%.*s\"}",
                    turn ? ", " : "", i, i % 5, "?????", 1 + (7 * i + turn) % 20,
                    &"abcdefghijklmnopqrstuvwxyz"[i % 6]);
        fputs("]}\n", file);
    }
    CHECK(fclose(file) == 0);
}

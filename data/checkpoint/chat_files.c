#include "data/checkpoint/chat_files.h"

#include <stdlib.h>

#include "core/io/file.h"
#include "data/chat/template_files.h"
#include "data/checkpoint/side_files.h"

#define TEMPLATE_KEY "chat_template"
#define STOPS_KEY "eos_token_id"

// Opens an object with the file's members, less two. Returns whether the file has the first. A file
// that cannot be read has been warned of, and counts as empty.
static bool copy_without(JsonWriter *writer, const char *folder, const char *name, const char *key,
                         const char *other_key) {
    Json root = {0};
    Error ignored;
    json_load_in(&root, folder, name, &ignored);
    json_begin_object(writer, NULL);
    for (int64_t i = 0; root.type == JSON_OBJECT && i < root.count; i++)
        if (!json_has_key(&root.items[i], key) && !json_has_key(&root.items[i], other_key))
            json_write_copy(writer, root.items[i].key, &root.items[i]);
    bool has_key = json_find(&root, key) != NULL;
    json_free(&root);
    return has_key;
}

static bool is_own_template(const ChatFormat *format) {
    char *own;
    Error ignored;
    chat_templates_read_default(&own, &format->tokenizer->files, &ignored);
    bool is_own = own && strcmp(own, format->source) == 0;
    free(own);
    return is_own;
}

// Some programs look in the older places first, so the former template goes from those.
static bool replace_template(const char *folder, const char *source, Error *error) {
    char *path = path_join(folder, CHAT_TEMPLATE_FILE);
    char *older = path_join(folder, "chat_template.json");
    JsonWriter writer = {.indented = true};
    bool is_in_config =
        copy_without(&writer, folder, TOKENIZER_CONFIG_FILE, TEMPLATE_KEY, TEMPLATE_KEY);
    json_end_object(&writer);
    bool ok =
        file_replace(path, source, (int64_t)strlen(source), error) && file_remove(older, error) &&
        (!is_in_config || json_save_in_and_free(&writer, folder, TOKENIZER_CONFIG_FILE, error));
    json_writer_free(&writer);
    free(older);
    free(path);
    return ok;
}

static bool is_stop_already(const ChatFormat *format) {
    const Tokenizer *tokenizer = format->tokenizer;
    for (int i = 0; i < tokenizer->stop_count; i++)
        if (tokenizer->stops[i] == format->end_token) return true;
    return format->end_token == TOKEN_NONE;
}

// With "_from_model_config", transformers may take config.json's ids in place of these.
static bool add_stop(const char *folder, const ChatFormat *format, Error *error) {
    const Tokenizer *tokenizer = format->tokenizer;
    JsonWriter writer = {.indented = true};
    copy_without(&writer, folder, GENERATION_FILE, STOPS_KEY, "_from_model_config");
    json_begin_array(&writer, STOPS_KEY);
    for (int i = 0; i < smaller(tokenizer->stop_count, TOKENIZER_MAX_STOPS - 1); i++)
        json_write_integer(&writer, NULL, tokenizer->stops[i]);
    int32_t end_of_text = tokenizer->end_of_text;
    if (tokenizer->stop_count == 0 && end_of_text != TOKEN_NONE && end_of_text != format->end_token)
        json_write_integer(&writer, NULL, end_of_text);
    json_write_integer(&writer, NULL, format->end_token);
    json_end_array(&writer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, GENERATION_FILE, error);
}

bool chat_files_save(const char *folder, const ChatFormat *format, Error *error) {
    return (is_own_template(format) || replace_template(folder, format->source, error)) &&
           (is_stop_already(format) || add_stop(folder, format, error));
}

// To Hugging Face, the byte tokenizer is GPT-2's byte-level BPE with no merges.
#include "data/tokenizer.h"

#include <string.h>

#include "data/file.h"
#include "data/json.h"
#include "data/utf8.h"

#define TOKENIZER_FILE "tokenizer.json"
enum { BYTE_VALUES = 256 };

Tokenizer tokenizer_of_bytes(void) {
    return (Tokenizer){.vocab = BYTE_VALUES, .end_of_text = TOKEN_NONE};
}

bool tokenizer_equal(const Tokenizer *a, const Tokenizer *b) {
    return a->vocab == b->vocab && a->end_of_text == b->end_of_text;
}

int64_t tokenizer_encode(int32_t *ids, const Tokenizer *tokenizer, const char *text,
                         int64_t bytes) {
    (void)tokenizer;
    for (int64_t i = 0; i < bytes; i++) ids[i] = (unsigned char)text[i];
    return bytes;
}

const char *tokenizer_decode(int64_t *bytes, const Tokenizer *tokenizer, int32_t id) {
    static char every_byte[BYTE_VALUES];
    *bytes = id >= 0 && id < tokenizer->vocab;
    if (*bytes == 0) return "";
    every_byte[id] = (char)id;
    return &every_byte[id];
}

static bool is_visible_in_latin1(int byte) {
    return (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
}

// How GPT-2's vocabulary spells a byte: a visible one as its Latin-1 character, and the others, in
// order, as the characters from U+0100 on.
static void spell_byte(char spelling[UTF8_MAX_BYTES + 1], int byte) {
    uint32_t stand_in = 0x100;
    for (int earlier = 0; earlier < byte; earlier++) stand_in += !is_visible_in_latin1(earlier);
    spelling[utf8_encode(spelling, is_visible_in_latin1(byte) ? (uint32_t)byte : stand_in)] = '\0';
}

static bool describes_bytes(const Json *root) {
    const Json *model = json_find(root, "model");
    const Json *vocab = json_find(model, "vocab");
    const Json *merges = json_find(model, "merges");
    const Json *added = json_find(root, "added_tokens");
    if (!vocab || vocab->count != BYTE_VALUES) return false;
    if ((merges && merges->count > 0) || (added && added->count > 0)) return false;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        char spelling[UTF8_MAX_BYTES + 1];
        spell_byte(spelling, byte);
        int64_t id = 0;
        Error ignored;
        if (!json_get_integer(&id, vocab, spelling, byte, byte, &ignored)) return false;
    }
    return true;
}

bool tokenizer_is_in(const char *folder) {
    return file_exists_in(folder, TOKENIZER_FILE) || file_exists_in(folder, "vocab.json") ||
           file_exists_in(folder, "merges.txt") || file_exists_in(folder, "tokenizer.model");
}

bool tokenizer_load(Tokenizer *tokenizer, const char *folder, Error *error) {
    *tokenizer = tokenizer_of_bytes();
    if (!file_is_folder(folder)) return error_set(error, "%s: there is no such folder", folder);
    if (!tokenizer_is_in(folder)) return true;
    Json root = {0};
    if (file_exists_in(folder, TOKENIZER_FILE) &&
        !json_load_in(&root, folder, TOKENIZER_FILE, error))
        return false;
    bool is_bytes = describes_bytes(&root);
    json_free(&root);
    return is_bytes || error_set(error,
                                 "%s: holds a tokenizer other than the byte tokenizer, which is "
                                 "the only one that this version reads",
                                 folder);
}

static void write_byte_level(JsonWriter *writer, const char *key) {
    json_begin_object(writer, key);
    json_write_string(writer, "type", "ByteLevel");
    json_write_bool(writer, "add_prefix_space", false);
    json_write_bool(writer, "trim_offsets", false);
    json_write_bool(writer, "use_regex", false);
    json_end_object(writer);
}

static bool save_vocabulary(const Tokenizer *tokenizer, const char *folder, Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "version", "1.0");
    json_begin_array(&writer, "added_tokens");
    json_end_array(&writer);
    write_byte_level(&writer, "pre_tokenizer");
    write_byte_level(&writer, "decoder");
    json_begin_object(&writer, "model");
    json_write_string(&writer, "type", "BPE");
    json_begin_object(&writer, "vocab");
    for (int id = 0; id < tokenizer->vocab; id++) {
        char spelling[UTF8_MAX_BYTES + 1];
        spell_byte(spelling, id);
        json_write_integer(&writer, spelling, id);
    }
    json_end_object(&writer);
    json_begin_array(&writer, "merges");
    json_end_array(&writer);
    json_end_object(&writer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, TOKENIZER_FILE, error);
}

// Without this file, AutoTokenizer would choose GPT-2's class, which adds an end-of-text token.
static bool save_class(const char *folder, Error *error) {
    JsonWriter writer = {.indented = true};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "tokenizer_class", "PreTrainedTokenizerFast");
    json_write_bool(&writer, "clean_up_tokenization_spaces", false);
    json_begin_array(&writer, "model_input_names");
    json_write_string(&writer, NULL, "input_ids");
    json_write_string(&writer, NULL, "attention_mask");
    json_end_array(&writer);
    json_end_object(&writer);
    return json_save_in_and_free(&writer, folder, "tokenizer_config.json", error);
}

bool tokenizer_save(const Tokenizer *tokenizer, const char *folder, Error *error) {
    return save_vocabulary(tokenizer, folder, error) && save_class(folder, error);
}

Tokenizer tokenizer_of_palette(const Palette *palette) {
    int32_t start = palette_start_token(palette);
    return (Tokenizer){
        .kind = TOKENIZER_PALETTE, .vocab = start + 1, .end_of_text = start, .palette = *palette};
}

void tokenizer_free(Tokenizer *tokenizer) {
    *tokenizer = (Tokenizer){0};
}

int64_t tokenizer_safe_cut(const Tokenizer *tokenizer, const char *text, int64_t bytes) {
    (void)tokenizer, (void)text;
    return bytes;
}

// Reads Hugging Face's tokenizer files. They can describe many tokenizers, so much of this file
// refuses, by name, each setting under which transformers would give other ids than we do.
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/file.h"
#include "data/tokenizer/added_load.h"
#include "data/tokenizer/bpe.h"
#include "data/tokenizer/tokenizer.h"

#define VOCAB_FILE "vocab.json"
#define MERGES_FILE "merges.txt"
#define ADDED_FILE "added_tokens.json"
#define SPECIALS_FILE "special_tokens_map.json"
#define TEMPLATES_FOLDER "additional_chat_templates"
#define SENTENCEPIECE_FILE "tokenizer.model"

static bool refuse(const Json *value, const char *wanted, Error *error) {
    json_refuse(value, wanted, error);
    return error_set(error, "%s: only GPT-2's byte-level BPE is supported", error->message);
}

// Whether a setting asks for nothing: it is missing, null, false, zero or empty.
static bool is_off(const Json *value) {
    if (!value || value->type == JSON_NULL) return true;
    if (value->type == JSON_BOOL) return json_is(value, "false");
    if (value->type == JSON_NUMBER) return strtod(value->text, NULL) == 0;
    return value->type == JSON_STRING ? value->text_bytes == 0 : value->count == 0;
}

static bool check_off(const Json *parent, const char *key, Error *error) {
    const Json *value = json_find(parent, key);
    return is_off(value) || refuse(value, value->type == JSON_BOOL ? "false" : "null", error);
}

static bool refuse_stage(const Json *root, const char *key, const char *wanted, Error *error) {
    const Json *type = json_find(json_find(root, key), "type");
    Json shown = {.type = JSON_NULL, .origin = root->origin, .key = heap_format("%s", key)};
    if (type) shown.type = type->type, shown.text = type->text;
    refuse(&shown, wanted, error);
    free(shown.key);
    return false;
}

static bool stage_is(const Json *root, const char *key, const char *type) {
    return json_is(json_find(json_find(root, key), "type"), type);
}

// ByteLevel only moves offsets here, and a template of one piece is the text alone.
static bool adds_no_tokens(const Json *root) {
    const Json *stage = json_find(root, "post_processor"), *single = json_find(stage, "single");
    return is_off(stage) || stage_is(root, "post_processor", "ByteLevel") ||
           (stage_is(root, "post_processor", "TemplateProcessing") && single &&
            single->count == 1 && json_find(single->items, "Sequence"));
}

static bool splits_digits(const Json *root) {
    const Json *steps = json_find(json_find(root, "pre_tokenizer"), "pretokenizers");
    return steps && steps->count == 2 &&
           json_is(json_find(steps->items, "individual_digits"), "true") &&
           json_is(json_find(&steps->items[1], "type"), "ByteLevel");
}

static bool check_stages(const Json *root, Error *error) {
    const Json *model = json_find(root, "model");
    if (json_find(model, "type") && !stage_is(root, "model", "BPE"))
        return refuse_stage(root, "model", "\"BPE\"", error);
    if (!is_off(json_find(root, "normalizer")))
        return refuse_stage(root, "normalizer", "null", error);
    if (!stage_is(root, "pre_tokenizer", "ByteLevel") && !splits_digits(root))
        return refuse_stage(root, "pre_tokenizer", "\"ByteLevel\"", error);
    if (!adds_no_tokens(root))
        return refuse_stage(root, "post_processor", "one that adds no tokens", error);
    if (!is_off(json_find(root, "decoder")) && !stage_is(root, "decoder", "ByteLevel"))
        return refuse_stage(root, "decoder", "\"ByteLevel\"", error);

    const Json *splitter = json_find(root, "pre_tokenizer");
    const Json *use_regex = json_find(splitter, "use_regex"); // it matters only to merges
    if (use_regex && is_off(use_regex) && !is_off(json_find(model, "merges")))
        return refuse(use_regex, "true", error);
    return check_off(splitter, "add_prefix_space", error) && check_off(model, "dropout", error) &&
           check_off(model, "continuing_subword_prefix", error) &&
           check_off(model, "end_of_word_suffix", error) &&
           check_off(model, "ignore_merges", error);
}

static bool is_named(const Json *name, const char *one, const char *other) {
    return json_is(name, one) || json_is(name, other);
}

// This class takes tokenizer.json as it is, where GPT-2's has special tokens of its own.
static bool is_plain_class(const Json *name) {
    return is_named(name, "PreTrainedTokenizerFast", "TokenizersBackend");
}

static bool check_settings(const Json *root, Error *error) {
    static const char *const switches[] = {"add_prefix_space", "add_bos_token", "add_eos_token",
                                           "split_special_tokens"};
    for (int i = 0; i < LENGTH(switches); i++)
        if (!check_off(root, switches[i], error)) return false;
    const Json *name = json_find(root, "tokenizer_class");
    return is_off(name) || is_plain_class(name) ||
           is_named(name, "GPT2Tokenizer", "GPT2TokenizerFast") ||
           refuse(name, "\"GPT2Tokenizer\" or \"PreTrainedTokenizerFast\"", error);
}

static bool load_object(Json *root, const char *folder, const char *name, Error *error) {
    const Json *object = NULL;
    return !file_exists_in(folder, name) || (json_load_in(root, folder, name, error) &&
                                             json_get(&object, root, NULL, JSON_OBJECT, error));
}

static bool read_description(Bpe *bpe, const Json *root, Error *error) {
    const Json *model = NULL, *vocab = NULL, *merges = NULL;
    bpe->splits_digits = splits_digits(root);
    return json_get(&model, root, "model", JSON_OBJECT, error) && check_stages(root, error) &&
           json_get(&vocab, model, "vocab", JSON_OBJECT, error) &&
           json_get(&merges, model, "merges", JSON_ARRAY, error) &&
           bpe_read_vocab(bpe, vocab, error) && bpe_read_merges(bpe, merges, error);
}

static bool read_pair(Bpe *bpe, const char *folder, Error *error) {
    if (!file_exists_in(folder, VOCAB_FILE) && !file_exists_in(folder, MERGES_FILE))
        return error_set(error,
                         "%s: %s is SentencePiece, but only GPT-2's byte-level BPE is supported",
                         folder, SENTENCEPIECE_FILE);
    Json vocab = {0};
    char *merges = NULL, *path = path_join(folder, MERGES_FILE);
    int64_t bytes = 0;
    bool ok = json_load_in(&vocab, folder, VOCAB_FILE, error) &&
              file_read_all(&merges, &bytes, path, JSON_MAX_BYTES, error) &&
              bpe_read_vocab(bpe, &vocab, error) &&
              bpe_read_merge_lines(bpe, merges, bytes, path, error);
    json_free(&vocab);
    free(merges);
    free(path);
    return ok;
}

// To Hugging Face, the byte tokenizer is a byte-level BPE with no merges.
static bool is_bytes(const Bpe *bpe) {
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        if (bpe->byte_ids[byte] != byte) return false;
    return bpe->vocab == BYTE_VALUES && bpe->added.count == 0;
}

// The eos_token, or else END_OF_TEXT if there is such a token.
static int32_t find_end_of_text(const Bpe *bpe, const AddedFiles *files) {
    const char *text = added_files_eos(files);
    const AddedToken *token = added_find(&bpe->added, text, (int64_t)strlen(text));
    return token ? token->id : bpe_find(bpe, text);
}

static bool load_bpe(Tokenizer *tokenizer, AddedFiles *files, const char *folder, Error *error) {
    if (!load_object(&files->settings, folder, TOKENIZER_CONFIG_FILE, error) ||
        !check_settings(&files->settings, error) ||
        !load_object(&files->specials, folder, SPECIALS_FILE, error) ||
        !load_object(&files->ids, folder, ADDED_FILE, error) ||
        !load_object(&files->description, folder, TOKENIZER_FILE, error))
        return false;
    bool is_described = files->description.type == JSON_OBJECT;
    tokenizer->needs_class = is_described && files->settings.type != JSON_OBJECT &&
                             files->specials.type != JSON_OBJECT &&
                             !file_exists_in(folder, "config.json");
    files->has_gpt2_defaults =
        !tokenizer->needs_class && !is_plain_class(json_find(&files->settings, "tokenizer_class"));

    Bpe *bpe = tokenizer->bpe = heap_allocate(1, sizeof *bpe);
    if (!added_load(&bpe->added, files, error) ||
        !(is_described ? read_description(bpe, &files->description, error)
                       : read_pair(bpe, folder, error)))
        return false;
    tokenizer->vocab = bpe->vocab;
    tokenizer->end_of_text = find_end_of_text(bpe, files);
    if (tokenizer->end_of_text != TOKEN_NONE) {
        if (tokenizer->needs_class)
            added_put_plain(&bpe->added, END_OF_TEXT, ADDED_RAW, tokenizer->end_of_text);
        added_put_plain(&bpe->added, DOCUMENT_BREAK, ADDED_BREAK, tokenizer->end_of_text);
    }
    if (is_bytes(bpe)) {
        bpe_free(bpe);
        tokenizer->bpe = NULL;
    } else {
        tokenizer->kind = TOKENIZER_BPE;
    }
    return true;
}

static bool read_templates(FileCopies *files, const char *folder, Error *error) {
    char *path = path_join(folder, TEMPLATES_FOLDER);
    Listing listing = {0};
    bool ok = !file_is_folder(path) || folder_list(&listing, path, error);
    for (int64_t i = 0; ok && i < listing.count; i++) {
        char *name = path_join(TEMPLATES_FOLDER, listing.names[i]);
        ok = fnmatch("*.jinja", name, 0) != 0 || file_copies_add(files, folder, name, error);
        free(name);
    }
    listing_free(&listing);
    free(path);
    return ok;
}

bool tokenizer_read_files(FileCopies *files, const char *folder, Error *error) {
    static const char *const names[] = {
        TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, VOCAB_FILE,           MERGES_FILE,       ADDED_FILE,
        SPECIALS_FILE,  "chat_template.jinja", "chat_template.json", SENTENCEPIECE_FILE};
    for (int i = 0; i < LENGTH(names); i++)
        if (file_exists_in(folder, names[i]) && !file_copies_add(files, folder, names[i], error))
            return false;
    return read_templates(files, folder, error);
}

bool tokenizer_is_in(const char *folder) {
    return file_exists_in(folder, TOKENIZER_FILE) || file_exists_in(folder, VOCAB_FILE) ||
           file_exists_in(folder, MERGES_FILE) || file_exists_in(folder, SENTENCEPIECE_FILE) ||
           palette_is_in(folder);
}

bool tokenizer_load(Tokenizer *tokenizer, const char *folder, Error *error) {
    *tokenizer = tokenizer_of_bytes();
    if (!file_is_folder(folder)) return error_set(error, "%s: there is no such folder", folder);
    if (!tokenizer_is_in(folder)) return true;
    if (palette_is_in(folder)) {
        Palette palette;
        if (!palette_load(&palette, folder, error)) return false;
        *tokenizer = tokenizer_of_palette(&palette);
        return true;
    }
    AddedFiles files = {0};
    bool ok = load_bpe(tokenizer, &files, folder, error) &&
              tokenizer_read_files(&tokenizer->files, folder, error);
    added_files_free(&files);
    if (!ok) tokenizer_free(tokenizer);
    return ok;
}

// Reads a folder's tokenizer. tokenizer.json alone decides the ids, and the other files only say
// which token has which role. GPT-2's tokenizer is older than that rule, and transformers also
// takes added tokens from the other files, or builds it from vocab.json and merges.txt.
#include <fnmatch.h>
#include <stdlib.h>

#include "core/io/file.h"
#include "data/tokenizer/stages.h"
#include "data/tokenizer/tokenizer.h"
#include "data/tokenizer_files/added_load.h"
#include "data/tokenizer_files/bpe_load.h"

#define VOCAB_FILE "vocab.json"
#define MERGES_FILE "merges.txt"
#define ADDED_FILE "added_tokens.json"
#define SPECIALS_FILE "special_tokens_map.json"
#define TEMPLATES_FOLDER "additional_chat_templates"
#define SENTENCEPIECE_FILE "tokenizer.model"
#define CONFIG_FILE "config.json"

static bool load_object(Json *root, const char *folder, const char *name, Error *error) {
    const Json *object = NULL;
    return !file_exists_in(folder, name) || (json_load_in(root, folder, name, error) &&
                                             json_get(&object, root, NULL, JSON_OBJECT, error));
}

static bool load_files(AddedFiles *files, const char *folder, Error *error) {
    return load_object(&files->settings, folder, TOKENIZER_CONFIG_FILE, error) &&
           setting_check_off(&files->settings, "split_special_tokens", error) &&
           load_object(&files->specials, folder, SPECIALS_FILE, error) &&
           load_object(&files->ids, folder, ADDED_FILE, error) &&
           load_object(&files->description, folder, TOKENIZER_FILE, error);
}

// ---- The stages

// A missing class counts too: beside GPT-2's config.json, transformers takes GPT-2's.
static bool has_gpt2_class(const AddedFiles *files) {
    const Json *name = json_find(&files->settings, "tokenizer_class");
    return setting_is_off(name) || json_is(name, "GPT2Tokenizer") ||
           json_is(name, "GPT2TokenizerFast");
}

static bool check_specials(const Stages *stages, const char *origin, Error *error) {
    int64_t id = larger(stages->specials.begin, stages->specials.end);
    return id < stages->bpe.vocab ||
           error_set(error, "%s: \"post_processor\" adds the id %d, but there are %d tokens",
                     origin, (int)id, stages->bpe.vocab);
}

static bool read_description(Stages *stages, AddedFiles *files, Error *error) {
    const Json *root = &files->description;
    if (!bpe_check_model(root, error) || !normalizer_read(&stages->normalizer, root, error) ||
        !splitter_read(&stages->splitter, root, error) ||
        !specials_read(&stages->specials, root, error))
        return false;
    stages->bpe.is_byte_level = splitter_is_byte_level(&stages->splitter);
    bool is_gpt2 = stages_are_gpt2(stages);
    files->has_gpt2_defaults &= is_gpt2;
    return decoder_read(&stages->decoder, root, stages->bpe.is_byte_level, error) &&
           added_load(&stages->added, is_gpt2 ? files : &(AddedFiles){.description = *root},
                      error) &&
           bpe_read_model(&stages->bpe, &stages->added, json_find(root, "model"), error) &&
           check_specials(stages, root->origin, error);
}

#define HOW_TO_GET_FILE                                                                            \
    "; copy " TOKENIZER_FILE " from the model's page, or write it with transformers: "             \
    "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"

// Without tokenizer.json, only a class's code says what the stages are.
static bool check_pair(const AddedFiles *files, const char *folder, Error *error) {
    if (!file_exists_in(folder, VOCAB_FILE) && !file_exists_in(folder, MERGES_FILE))
        return error_set(error,
                         "%s: has no " TOKENIZER_FILE ", and SentencePiece's " SENTENCEPIECE_FILE
                         " is not read" HOW_TO_GET_FILE,
                         folder);
    const Json *name = json_find(&files->settings, "tokenizer_class");
    if (has_gpt2_class(files) || json_is(name, TOKENIZER_PLAIN_CLASS) ||
        json_is(name, "TokenizersBackend"))
        return setting_check_off(&files->settings, "add_bos_token", error) &&
               setting_check_off(&files->settings, "add_eos_token", error);
    return error_set(error,
                     "%s: has no " TOKENIZER_FILE ", and " VOCAB_FILE " is enough only for GPT-2's "
                     "\"tokenizer_class\", not for \"%.100s\"" HOW_TO_GET_FILE,
                     folder, name->text ? name->text : "this one");
}

static bool read_pair(Stages *stages, const AddedFiles *files, const char *folder, Error *error) {
    stages->splitter =
        splitter_of_gpt2(!setting_is_off(json_find(&files->settings, "add_prefix_space")));
    stages->specials = SPECIALS_NONE;
    stages->bpe.is_byte_level = true;
    Json vocab = {0};
    char *merges = NULL, *path = path_join(folder, MERGES_FILE);
    int64_t bytes = 0;
    bool ok =
        check_pair(files, folder, error) && added_load(&stages->added, files, error) &&
        json_load_in(&vocab, folder, VOCAB_FILE, error) &&
        file_read_all(&merges, &bytes, path, JSON_MAX_BYTES, error) &&
        bpe_read_pair(&stages->bpe, &stages->added, &vocab, (Span){merges, bytes}, path, error);
    json_free(&vocab);
    free(merges);
    free(path);
    return ok;
}

// ---- The roles

static int32_t find_token(const Stages *stages, const char *text) {
    if (!text) return TOKEN_NONE;
    const AddedToken *token = added_find(&stages->added, span_of(text));
    return token ? token->id : bpe_find(&stages->bpe, span_of(text));
}

// The first eos_token_id of a model's config. Its faults are reported when the model is read.
static int32_t find_configured_end(const Stages *stages, const char *folder) {
    Json config = {0};
    Error ignored;
    int64_t id = TOKEN_NONE;
    load_object(&config, folder, CONFIG_FILE, &ignored);
    const Json *value = json_find(&config, "eos_token_id");
    if (value && value->type == JSON_ARRAY) value = value->items;
    bool ok = value && json_get_integer(&id, value, NULL, 0, stages->bpe.vocab - 1, &ignored);
    json_free(&config);
    return ok ? (int32_t)id : TOKEN_NONE;
}

static int32_t find_end_of_text(const Stages *stages, const AddedFiles *files, const char *folder) {
    static const char *const usual[] = {END_OF_TEXT, "<|end_of_text|>", "</s>"};
    int32_t id = stages->specials.end;
    if (id == TOKEN_NONE) id = find_token(stages, added_files_role(files, "eos_token"));
    bool is_gpt2 = stages_are_gpt2(stages);
    if (id == TOKEN_NONE && !is_gpt2) id = find_configured_end(stages, folder);
    for (int i = 0; id == TOKEN_NONE && i < (is_gpt2 ? 1 : LENGTH(usual)); i++)
        id = find_token(stages, usual[i]);
    return id;
}

static void find_roles(Tokenizer *tokenizer, const AddedFiles *files, const char *folder) {
    Stages *stages = tokenizer->stages;
    int32_t end = tokenizer->end_of_text = find_end_of_text(stages, files, folder);
    // The class that a checkpoint will name makes its end of text an added token.
    if (tokenizer->needs_class && end != TOKEN_NONE && stages_are_gpt2(stages))
        added_put_special(&stages->added, END_OF_TEXT, end);
    stages->named_begin = find_token(stages, added_files_role(files, "bos_token"));
    stages->named_unknown = find_token(stages, added_files_role(files, "unk_token"));
    stages->named_padding = find_token(stages, added_files_role(files, "pad_token"));
}

// ---- The folder

// To Hugging Face, the byte tokenizer is a byte-level BPE with no merges.
static bool is_bytes(const Stages *stages) {
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        if (stages->bpe.byte_ids[byte] != byte) return false;
    return stages->bpe.vocab == BYTE_VALUES && stages->added.count == 0 && !stages->parts_documents;
}

static bool load_stages(Tokenizer *tokenizer, AddedFiles *files, const char *folder, Error *error) {
    if (!load_files(files, folder, error)) return false;
    bool is_described = files->description.type == JSON_OBJECT;
    tokenizer->needs_class = is_described && files->settings.type != JSON_OBJECT &&
                             files->specials.type != JSON_OBJECT &&
                             !file_exists_in(folder, CONFIG_FILE);
    files->has_gpt2_defaults = !tokenizer->needs_class && has_gpt2_class(files);

    Stages *stages = tokenizer->stages = heap_allocate(1, sizeof *stages);
    if (!(is_described ? read_description(stages, files, error)
                       : read_pair(stages, files, folder, error)))
        return false;
    tokenizer->vocab = stages->bpe.vocab;
    tokenizer->config_needs_class = !tokenizer->needs_class && !stages_are_gpt2(stages) &&
                                    setting_is_off(json_find(&files->settings, "tokenizer_class"));
    find_roles(tokenizer, files, folder);
    stages_prepare(stages, tokenizer->end_of_text);
    if (is_bytes(stages)) {
        stages_free(stages);
        tokenizer->stages = NULL;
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
    bool ok = load_stages(tokenizer, &files, folder, error);
    added_files_free(&files);
    heap_trim(); // the parsed JSON was ten times the size of its file
    ok = ok && tokenizer_read_files(&tokenizer->files, folder, error);
    if (!ok) tokenizer_free(tokenizer);
    return ok;
}

// Tokens with an id come first. A special token that is only named, such as a "pad_token", is added
// after them if they lack it. This follows PreTrainedTokenizerBase._from_pretrained.
#include "data/tokenizer_files/added_load.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "data/tokenizer/bpe.h"
#include "data/tokenizer/special.h"

#define DECODER_KEY "added_tokens_decoder"

// In the order in which they are added. GPT-2's class has defaults for the first three.
static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};
enum { ROLES_WITH_DEFAULTS = 3 };

// ---- One token

static bool check_text(const AddedToken *token, Error *error) {
    bool ok = token->bytes >= 1 && token->bytes <= BPE_MAX_TOKEN_BYTES;
    for (int64_t at = 0, length = 0; ok && at < token->bytes; at += length) {
        length = utf8_length(token->text + at, token->bytes - at);
        ok = length > 0 && token->text[at] != '\0';
    }
    return ok ||
           error_set(error, "%s: adds the token \"%.100s\", which is not 1 to %d bytes of text",
                     token->origin, token->text, BPE_MAX_TOKEN_BYTES);
}

static bool read_rule(bool *rule, const Json *value, const char *key, Error *error) {
    return !json_find(value, key) || json_get_bool(rule, value, key, error);
}

// A token is its text, or an object with its text and the rules for finding it.
static const Json *text_of(const Json *value) {
    const Json *content = json_find(value, "content");
    return content ? content : value;
}

static bool parse_token(AddedToken *token, const Json *value, bool is_special, Error *error) {
    const Json *text = NULL;
    if (!json_get(&text, text_of(value), NULL, JSON_STRING, error) ||
        !read_rule(&is_special, value, "special", error))
        return false;
    *token = (AddedToken){text->text,
                          text->text_bytes,
                          TOKEN_NONE,
                          .is_special = is_special,
                          .is_normalized = !is_special,
                          .stated_id = TOKEN_NONE,
                          .origin = value->origin};
    return read_rule(&token->is_normalized, value, "normalized", error) &&
           read_rule(&token->single_word, value, "single_word", error) &&
           read_rule(&token->lstrip, value, "lstrip", error) &&
           read_rule(&token->rstrip, value, "rstrip", error) && check_text(token, error);
}

// ---- The special tokens that are named

// Once the settings list the added tokens, the two older files are no longer read.
static const Json *if_old(const AddedFiles *files, const Json *file) {
    return json_find(&files->settings, DECODER_KEY) ? NULL : file;
}

static const Json *find_setting(const AddedFiles *files, const char *key) {
    const Json *value = json_find(if_old(files, &files->specials), key);
    return value ? value : json_find(&files->settings, key);
}

static bool names_nothing(const Json *value) {
    return !value || value->type == JSON_NULL || json_is(text_of(value), "");
}

static bool put_named(AddedTokens *named, const Json *value, Error *error) {
    AddedToken token;
    if (names_nothing(value)) return true;
    if (!parse_token(&token, value, true, error)) return false;
    if (!added_find(named, added_text(&token))) added_put(named, token);
    return true;
}

// A model may have roles of its own, such as "image_token".
static bool is_own_role(const Json *member) {
    for (int i = 0; i < LENGTH(roles); i++)
        if (json_has_key(member, roles[i])) return false;
    return member->type == JSON_STRING && fnmatch("*_token", member->key, 0) == 0;
}

static bool list_named(AddedTokens *named, const AddedFiles *files, Error *error) {
    bool ok = true;
    for (int i = 0; ok && i < LENGTH(roles); i++) {
        const Json *value = find_setting(files, roles[i]);
        if (!value && files->has_gpt2_defaults && i < ROLES_WITH_DEFAULTS)
            added_put_special(named, END_OF_TEXT, TOKEN_NONE);
        ok = put_named(named, value, error);
    }
    for (int64_t i = 0; ok && i < files->settings.count; i++)
        if (is_own_role(&files->settings.items[i]))
            ok = put_named(named, &files->settings.items[i], error);
    static const char *const lists[] = {"extra_special_tokens", "additional_special_tokens"};
    for (int i = 0; i < LENGTH(lists); i++) {
        const Json *list = find_setting(files, lists[i]);
        for (int64_t item = 0; ok && list && item < list->count; item++)
            ok = put_named(named, &list->items[item], error);
    }
    return ok;
}

const char *added_files_role(const AddedFiles *files, const char *role) {
    const Json *value = find_setting(files, role);
    for (int i = 0; !value && files->has_gpt2_defaults && i < ROLES_WITH_DEFAULTS; i++)
        if (strcmp(role, roles[i]) == 0) return END_OF_TEXT;
    return names_nothing(value) ? NULL : text_of(value)->text;
}

// ---- The tokens with an id

static bool put_stated(AddedTokens *stated, AddedToken token, const Json *parent, const char *key,
                       Error *error) {
    int64_t id = 0;
    if (!json_get_integer(&id, parent, key, 0, BPE_MAX_VOCAB, error)) return false;
    token.stated_id = (int32_t)id;
    added_put(stated, token);
    return true;
}

// Where two files have the same token, the newer form wins.
static bool list_stated(AddedTokens *stated, const AddedTokens *named, const AddedFiles *files,
                        Error *error) {
    bool ok = true;
    AddedToken token;
    const Json *list = if_old(files, &files->ids);
    for (int64_t i = 0; ok && list && i < list->count; i++) {
        const Json *member = &list->items[i];
        Json text = {JSON_STRING, member->origin, .text = member->key,
                     .text_bytes = member->key_bytes};
        bool is_special = added_find(named, (Span){member->key, member->key_bytes}) != NULL;
        ok = parse_token(&token, &text, is_special, error) &&
             put_stated(stated, token, member, NULL, error);
    }
    list = json_find(&files->description, "added_tokens");
    for (int64_t i = 0; ok && list && i < list->count; i++)
        ok = parse_token(&token, &list->items[i], false, error) &&
             put_stated(stated, token, &list->items[i], "id", error);
    list = json_find(&files->settings, DECODER_KEY);
    for (int64_t i = 0; ok && list && list->type == JSON_OBJECT && i < list->count; i++) {
        Json id = {JSON_NUMBER, list->origin, .key = list->key, .text = list->items[i].key};
        ok = parse_token(&token, &list->items[i], false, error) &&
             put_stated(stated, token, &id, NULL, error);
    }
    return ok;
}

static int compare_stated_ids(const void *a, const void *b) {
    return ((const AddedToken *)a)->stated_id - ((const AddedToken *)b)->stated_id;
}

bool added_load(AddedTokens *added, const AddedFiles *files, Error *error) {
    AddedTokens named = {0}, stated = {0};
    bool ok = list_named(&named, files, error) && list_stated(&stated, &named, files, error);
    if (stated.count > 0)
        qsort(stated.tokens, stated.count, sizeof(AddedToken), compare_stated_ids);
    for (int32_t i = 0; i < stated.count; i++) added_put(added, stated.tokens[i]);
    for (int32_t i = 0; i < named.count; i++)
        if (!added_find(added, added_text(&named.tokens[i]))) added_put(added, named.tokens[i]);
    added_free(&named);
    added_free(&stated);
    return ok;
}

void added_files_free(AddedFiles *files) {
    json_free(&files->description);
    json_free(&files->settings);
    json_free(&files->specials);
    json_free(&files->ids);
}

#include "data/hub/hub.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "core/list.h"
#include "data/checkpoint/model_folder.h"
#include "data/checkpoint/side_files.h"

typedef enum {
    CACHED_TOO_LITTLE,
    CACHED_USABLE, // it may lack a file that changes the result, such as a chat template
    CACHED_WHOLE,
} Cached;

// Whether the cache has the file, or knows that the commit has none.
static bool is_settled(const Cache *cache, const char *name) {
    return cache_has(cache, name) || cache_knows_absent(cache, name);
}

static bool fetch_listed(Repository *repository, bool (*is_wanted)(const char *name),
                         Error *error) {
    for (int64_t i = 0; i < repository->listing.count; i++) {
        const char *name = repository->listing.names[i];
        if (is_wanted(name) && !repository_fetch(repository, &name, 1, false, error)) return false;
    }
    return true;
}

// ---- A repository that holds no model for us ----

static bool refuse_pickle(const Repository *repository, Error *error) {
    return error_set(error,
                     "its weights are a pickle, which only Python reads; convert it with python3 "
                     "-c \"from transformers import AutoModelForCausalLM as M; "
                     "M.from_pretrained('%s').save_pretrained('converted')\", and use that folder "
                     "with --tokenizer %s",
                     repository->name.repository, repository->text);
}

static bool refuse_contents(Repository *repository, const char *lacking, Error *error) {
    repository->commit_is_at_fault = true;
    if (repository_offers(repository, ADAPTER_FILE, ADAPTER_FILE))
        return error_set(error, "holds a LoRA or other adapter, and no model; " MERGE_ADVICE);
    if (cache_has(&repository->cache, MODEL_CONFIG_FILE) &&
        (repository_offers(repository, "pytorch_model*.bin", PICKLE_FILE) ||
         repository_offers(repository, PICKLE_FILE ".index.json", PICKLE_FILE ".index.json")))
        return refuse_pickle(repository, error);
    if (repository_offers(repository, "*.gguf", NULL))
        return error_set(error,
                         "has its weights only as GGUF, which is written here but not read; name "
                         "the model that it was made from, which its page gives as the base model");
    return error_set(error, "has no %s; name a model that transformers has saved as safetensors",
                     lacking);
}

// ---- The config ----

static Cached cached_config(const Cache *cache) {
    if (!cache_has(cache, MODEL_CONFIG_FILE)) return CACHED_TOO_LITTLE;
    return is_settled(cache, GENERATION_FILE) ? CACHED_WHOLE : CACHED_USABLE;
}

static bool fetch_config(Repository *repository, Error *error) {
    static const char *const names[] = {MODEL_CONFIG_FILE, GENERATION_FILE};
    if (!repository_fetch(repository, names, LENGTH(names), false, error)) return false;
    if (!cache_has(&repository->cache, MODEL_CONFIG_FILE))
        return refuse_contents(repository, MODEL_CONFIG_FILE, error);
    ModelShape shape;
    return model_config_load(&shape, repository->cache.snapshot, error);
}

// ---- The tokenizer ----

static Cached cached_tokenizer(const Cache *cache) {
    bool has_vocabulary = cache_has(cache, "tokenizer.json") ||
                          (cache_has(cache, "vocab.json") && cache_has(cache, "merges.txt"));
    bool has_none = cache_knows_absent(cache, "tokenizer.json") &&
                    cache_knows_absent(cache, "vocab.json") && is_settled(cache, "tokenizer.model");
    if (!has_vocabulary && !has_none) return CACHED_TOO_LITTLE;
    bool is_whole = is_settled(cache, "tokenizer.json") &&
                    is_settled(cache, "tokenizer_config.json") &&
                    is_settled(cache, "chat_template.jinja");
    return is_whole ? CACHED_WHOLE : CACHED_USABLE;
}

static bool is_further_template(const char *name) {
    return fnmatch("additional_chat_templates/*.jinja", name, FNM_PATHNAME) == 0;
}

// The vocabulary comes last, so that a download that was broken off does not look usable.
// transformers reads the tokenizer's class from config.json.
static bool fetch_tokenizer(Repository *repository, Error *error) {
    static const char *const names[] = {MODEL_CONFIG_FILE,
                                        "tokenizer_config.json",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "chat_template.jinja",
                                        "chat_template.json",
                                        PALETTE_FILE,
                                        "tokenizer.model",
                                        "merges.txt",
                                        "tokenizer.json",
                                        "vocab.json"};
    return fetch_listed(repository, is_further_template, error) &&
           repository_fetch(repository, names, LENGTH(names), false, error);
}

// ---- The weights ----

static bool add_shard(Listing *shards, const Json *entry, Error *error) {
    const char *name;
    if (!json_get_string(&name, entry, NULL, error)) return false;
    if (!hub_is_safe_path(name) || fnmatch("*.safetensors", name, FNM_PATHNAME) != 0)
        return json_refuse(entry, "the name of a safetensors file in this folder", error);
    for (int64_t i = shards->count - 1; i >= 0; i--)
        if (strcmp(shards->names[i], name) == 0) return true;
    if (shards->count == MODEL_MAX_FILES)
        return error_set(error, "%s: names more than %d files, which is the limit", entry->origin,
                         MODEL_MAX_FILES);
    shards->names = (char **)list_grow((void *)shards->names, shards->count, sizeof(char *));
    shards->names[shards->count++] = heap_format("%s", name);
    return true;
}

// The files that the cached index names. Free them whatever the outcome.
static bool list_shards(Listing *shards, const Cache *cache, Error *error) {
    *shards = (Listing){0};
    Json index = {0};
    const Json *map = NULL;
    bool ok = json_load_in(&index, cache->snapshot, MODEL_INDEX_FILE, error) &&
              json_get(&map, &index, "weight_map", JSON_OBJECT, error);
    for (int64_t i = 0; ok && i < map->count; i++) ok = add_shard(shards, &map->items[i], error);
    json_free(&index);
    return ok;
}

static Cached cached_weights(const Cache *cache) {
    if (cache_has(cache, MODEL_WEIGHTS_FILE)) return CACHED_WHOLE;
    Listing shards = {0};
    Error ignored;
    bool is_whole = cache_has(cache, MODEL_INDEX_FILE) && list_shards(&shards, cache, &ignored);
    for (int64_t i = 0; is_whole && i < shards.count; i++)
        is_whole = cache_has(cache, shards.names[i]);
    listing_free(&shards);
    return is_whole ? CACHED_WHOLE : CACHED_TOO_LITTLE;
}

// The files that checkpoints carry on.
static bool fetch_side_files(Repository *repository, Error *error) {
    static const char *const usual[] = {"README.md",  "LICENSE", "LICENSE.txt",
                                        "LICENSE.md", "NOTICE",  "USE_POLICY.md"};
    return repository->listing.count > 0
               ? fetch_listed(repository, side_file_is, error)
               : repository_fetch(repository, usual, LENGTH(usual), false, error);
}

// As in transformers, one whole file comes before an index. The side files come first, since
// nothing more is fetched once the weights are whole.
static bool fetch_weights(Repository *repository, Error *error) {
    const Cache *cache = &repository->cache;
    const char *single = MODEL_WEIGHTS_FILE, *index = MODEL_INDEX_FILE;
    if (!fetch_side_files(repository, error)) return false;
    if (!repository_fetch(repository, &single, 1, false, error)) return false;
    if (cache_has(cache, single)) return true;
    if (!repository_fetch(repository, &index, 1, false, error)) return false;
    if (!cache_has(cache, index)) return refuse_contents(repository, single, error);
    Listing shards;
    bool ok =
        list_shards(&shards, cache, error) &&
        repository_fetch(repository, (const char *const *)shards.names, shards.count, true, error);
    listing_free(&shards);
    return ok;
}

// ---- Any part ----

static const struct {
    const char *name;
    Cached (*cached)(const Cache *cache);
    bool (*fetch)(Repository *repository, Error *error);
} parts[] = {[HUB_CONFIG] = {"config", cached_config, fetch_config},
             [HUB_TOKENIZER] = {"tokenizer", cached_tokenizer, fetch_tokenizer},
             [HUB_WEIGHTS] = {"safetensors weights", cached_weights, fetch_weights}};

static bool download_part(Repository *repository, HubPart part, Error *error) {
    return parts[part].fetch(repository, error) &&
           cache_write_ref(&repository->cache, repository->name.revision, error);
}

// The cache has enough to go on with, so the server gets one chance to add to it.
static void try_to_complete(Repository *repository, HubPart part) {
    if (repository->stays_offline || environment_offline_variable() || !http_is_built_in()) return;
    Error error;
    if (repository_connect(repository, 1, &error) && download_part(repository, part, &error))
        return;
    repository->stays_offline = true;
    notice("%s: using the files in the cache, though the hub may have more (HF_HUB_OFFLINE=1 saves "
           "asking): %s",
           repository->text, error.message);
}

// `error` says why the server cannot be reached.
static void say_what_lacks(const Repository *repository, HubPart part, Error *error) {
    const Cache *cache = &repository->cache;
    if (!cache->snapshot && file_exists_in(cache->entry, "snapshots"))
        error_set(error,
                  "the cache has no refs/%s for it, so name one of %s/snapshots after an @; %s",
                  repository->name.revision, cache->entry, error->message);
    else
        error_set(error, "the cache %s lacks its %s; %s", cache->root, parts[part].name,
                  error->message);
    if (part != HUB_WEIGHTS || !cache_has(cache, PICKLE_FILE)) return;
    Error pickle;
    refuse_pickle(repository, &pickle);
    error_set(error, "%s; in the cache %s", error->message, pickle.message);
}

static void say_how_to_update(const Repository *repository, Error *error) {
    const char *revision = repository->name.revision;
    error_set(
        error, "%s; the cache holds %s at the commit %.7s, so remove %s/refs/%s to try the newest",
        error->message, revision, repository->cache.commit, repository->cache.entry, revision);
}

bool hub_fetch(Repository *repository, HubPart part, Error *error) {
    Cached cached = parts[part].cached(&repository->cache);
    if (cached == CACHED_USABLE) try_to_complete(repository, part);
    if (cached != CACHED_TOO_LITTLE) return true;
    if (repository_connect(repository, REMOTE_ATTEMPTS, error) &&
        download_part(repository, part, error))
        return true;
    if (!repository->was_answered) say_what_lacks(repository, part, error);
    if (repository->follows_cached_ref && repository->commit_is_at_fault)
        say_how_to_update(repository, error);
    return error_set(error, "%s: %s", repository->text, error->message);
}

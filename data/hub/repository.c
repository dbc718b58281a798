#include "data/hub/repository.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"

bool repository_open(Repository *repository, const char *text, DownloadWatcher watcher,
                     Error *error) {
    *repository = (Repository){.text = text, .watcher = watcher};
    if (!hub_name_parse(&repository->name, text, error)) return false;
    const char *revision = repository->name.revision;
    repository->cache = cache_open(&repository->name);
    if (hub_is_hash(revision, HUB_COMMIT_DIGITS))
        cache_choose_commit(&repository->cache, revision);
    else
        repository->follows_cached_ref = cache_read_ref(&repository->cache, revision);
    return true;
}

void repository_close(Repository *repository) {
    listing_free(&repository->listing);
    remote_close(&repository->remote);
    cache_close(&repository->cache);
}

// Asks for the file at the chosen commit, or at the named revision if none is chosen yet. A simple
// mirror knows only the revision's name, which serves as long as it stands for that commit.
static bool ask_for(RemoteFile *file, Repository *repository, const char *name, Error *error) {
    Remote *remote = &repository->remote;
    const char *commit = repository->cache.commit, *revision = repository->name.revision;
    if (!commit[0] || strcmp(commit, revision) == 0)
        return remote_describe(file, remote, revision, name, error);
    bool ok = remote_describe(file, remote, commit, name, error);
    if (file->status != 404 || file->commit[0]) return ok;
    RemoteFile by_name;
    if (!remote_describe(&by_name, remote, revision, name, error)) return false;
    bool is_other_commit = by_name.commit[0] ? strcmp(by_name.commit, commit) != 0 : by_name.exists;
    if (is_other_commit) return ok;
    *file = by_name;
    return true;
}

// The hub names the commit in its answer about any file, even an absent one. A mirror may name it
// only for a file that exists, or only in its list.
static bool find_commit(Repository *repository, Error *error) {
    static const char *const usual[] = {"config.json", "tokenizer.json", "vocab.json"};
    Remote *remote = &repository->remote;
    const char *known = repository->cache.commit;
    const char *revision = known[0] ? known : repository->name.revision;
    RemoteFile file = {0};
    for (int i = 0; i < LENGTH(usual) && !file.exists && !file.commit[0]; i++)
        if (!ask_for(&file, repository, usual[i], error)) {
            repository->commit_is_at_fault = file.status == 404;
            return false;
        }
    bool is_found = file.exists || file.commit[0];
    if (known[0]) memcpy(file.commit, known, sizeof file.commit);
    is_found |= remote_list(&repository->listing, file.commit, remote,
                            file.commit[0] ? file.commit : revision);
    repository->commit_is_at_fault = !is_found;
    if (!is_found)
        return error_set(
            error,
            "%s has no such model or revision, or none with a config.json; check the spelling",
            remote->endpoint.url);
    if (!file.commit[0])
        return error_set(error,
                         "%s names no commit in X-Repo-Commit, as the hub would; check "
                         "HF_ENDPOINT, and whether a proxy or a login page answers in its place, "
                         "or download the model's files into a folder and name that",
                         remote->endpoint.url);
    cache_choose_commit(&repository->cache, file.commit);
    return true;
}

bool repository_connect(Repository *repository, int attempts, Error *error) {
    Remote *remote = &repository->remote;
    bool is_connected = remote->http != NULL;
    bool ok = is_connected || remote_open(remote, &repository->name, error);
    remote->attempts = attempts;
    ok = ok && (is_connected || find_commit(repository, error));
    repository->was_answered = remote->has_answered;
    if (!ok) remote_close(remote);
    return ok;
}

bool repository_offers(Repository *repository, const char *pattern, const char *usual_name) {
    const Listing *listing = &repository->listing;
    for (int64_t i = 0; i < listing->count; i++)
        if (fnmatch(pattern, listing->names[i], 0) == 0) return true;
    RemoteFile file;
    Error ignored;
    return listing->count == 0 && usual_name && ask_for(&file, repository, usual_name, &ignored) &&
           file.exists;
}

static bool is_listed(const Listing *listing, const char *name) {
    for (int64_t i = 0; i < listing->count; i++)
        if (strcmp(listing->names[i], name) == 0) return true;
    return false;
}

static bool describe(RemoteFile *file, Repository *repository, const char *name, bool required,
                     Error *error) {
    const char *commit = repository->cache.commit, *url = repository->remote.endpoint.url;
    bool is_in_listing = is_listed(&repository->listing, name);
    *file = (RemoteFile){.name = name};
    if ((is_in_listing || repository->listing.count == 0) &&
        !ask_for(file, repository, name, error))
        return false;
    repository->commit_is_at_fault = file->commit[0] && strcmp(file->commit, commit) != 0;
    if (repository->commit_is_at_fault)
        return error_set(error,
                         "%s offers %s of the commit %.7s in place of %.7s; run this again, or try "
                         "another HF_ENDPOINT",
                         url, name, file->commit, commit);
    if (!file->exists && required)
        return error_set(
            error,
            "%s lacks %s, which is part of the model; try another revision, or another HF_ENDPOINT",
            url, name);
    if (!file->exists && !is_in_listing) cache_mark_absent(&repository->cache, name);
    return true;
}

bool repository_fetch(Repository *repository, const char *const *names, int64_t count,
                      bool required, Error *error) {
    const Cache *cache = &repository->cache;
    RemoteFile *files = heap_allocate(count + 1, sizeof *files);
    int64_t found = 0;
    bool ok = true;
    for (int64_t i = 0; ok && i < count; i++) {
        if (cache_has(cache, names[i])) continue;
        ok = describe(&files[found], repository, names[i], required, error);
        found += files[found].exists;
    }
    if (ok && found > 0) {
        if (!repository->has_announced)
            notice("downloading %s, commit %.7s, into %s", repository->text, cache->commit,
                   cache->root);
        repository->has_announced = true;
        ok = download_files(cache, &repository->remote, files, found, repository->watcher, error);
    }
    free(files);
    return ok;
}

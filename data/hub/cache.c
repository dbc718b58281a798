#include "data/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/heap.h"
#include "core/io/json.h"
#include "data/hub/environment.h"

enum { MAX_REF_BYTES = 256 };

Cache cache_open(const HubName *name) {
    const char *owner = name->repository, *slash = strchr(owner, '/');
    char *folder = slash ? heap_format("models--%.*s--%s", (int)(slash - owner), owner, slash + 1)
                         : heap_format("models--%s", name->repository);
    char *root = environment_cache_folder();
    Cache cache = {.root = root,
                   .entry = path_join(root, folder),
                   .locks = heap_format("%s/.locks/%s", root, folder)};
    free(folder);
    return cache;
}

void cache_close(Cache *cache) {
    free(cache->root);
    free(cache->entry);
    free(cache->locks);
    free(cache->snapshot);
    *cache = (Cache){0};
}

void cache_choose_commit(Cache *cache, const char *commit) {
    snprintf(cache->commit, sizeof cache->commit, "%s", commit);
    free(cache->snapshot);
    cache->snapshot = heap_format("%s/snapshots/%s", cache->entry, commit);
}

static bool create_parent(const char *path, Error *error) {
    char *parent = path_parent(path);
    bool ok = folder_create(parent, error);
    free(parent);
    return ok;
}

// ---- Locks ----

// flock needs no right to write, so the users of a shared cache can take each other's locks. NFS
// does need it.
static int open_lock(const char *path) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor >= 0 || errno != EACCES || !file_exists(path)) return descriptor;
    return open(path, O_RDONLY | O_CLOEXEC);
}

// On a file system without locks this succeeds, and two writers of one blob then fail its checks.
bool cache_lock(File *lock, const Cache *cache, const char *blob, Error *error) {
    *lock = (File){0};
    if (!folder_create(cache->locks, error))
        return error_set(error, "%s; " CACHE_ADVICE, error->message);
    char *path = heap_format("%s/%s.lock", cache->locks, blob);
    int descriptor = open_lock(path);
    if (descriptor < 0)
        error_set(error, "%s: cannot create it: %s; " CACHE_ADVICE, path, strerror(errno));
    free(path);
    if (descriptor < 0) return false;
    *lock = (File){.path = cache->locks, .descriptor = descriptor};
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    notice("waiting for another process that is downloading into %s", cache->entry);
    while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR) continue;
    return true;
}

// ---- Revisions ----

// A new string, or NULL.
static char *read_commit(const char *path) {
    char *text;
    Error absent;
    if (!file_read_all(&text, NULL, path, MAX_REF_BYTES, &absent)) return NULL;
    text[strcspn(text, " \r\n")] = '\0';
    if (hub_is_commit(text)) return text;
    free(text);
    return NULL;
}

bool cache_read_ref(Cache *cache, const char *revision) {
    char *path = heap_format("%s/refs/%s", cache->entry, revision), *commit = read_commit(path);
    if (commit) cache_choose_commit(cache, commit);
    free(commit);
    free(path);
    return cache->snapshot != NULL;
}

bool cache_write_ref(const Cache *cache, const char *revision, Error *error) {
    if (strcmp(revision, cache->commit) == 0) return true;
    char *path = heap_format("%s/refs/%s", cache->entry, revision), *former = read_commit(path);
    File lock = {0};
    bool ok = former || (cache_lock(&lock, cache, "refs", error) && create_parent(path, error) &&
                         file_replace(path, cache->commit, (int64_t)strlen(cache->commit), error));
    file_close(&lock);
    free(former);
    free(path);
    return ok;
}

// ---- Files ----

bool cache_has(const Cache *cache, const char *file) {
    return cache->snapshot && file_exists_in(cache->snapshot, file);
}

static char *absence_path(const Cache *cache, const char *file) {
    return heap_format("%s/.no_exist/%s/%s", cache->entry, cache->commit, file);
}

// {"files": {NAME: ..., ...}}
static bool tree_lacks(const Cache *cache, const char *file) {
    char *path = heap_format("%s/trees/%s.json", cache->entry, cache->commit);
    Json tree = {0};
    const Json *files;
    Error absent;
    bool lacks = json_load(&tree, path, &absent) &&
                 json_get(&files, &tree, "files", JSON_OBJECT, &absent) && !json_find(files, file);
    json_free(&tree);
    free(path);
    return lacks;
}

bool cache_knows_absent(const Cache *cache, const char *file) {
    if (!cache->snapshot || cache_has(cache, file)) return false;
    char *mark = absence_path(cache, file);
    bool is_marked = file_exists(mark);
    free(mark);
    return is_marked || tree_lacks(cache, file);
}

void cache_mark_absent(const Cache *cache, const char *file) {
    char *path = absence_path(cache, file);
    File mark = {0};
    Error ignored;
    if (create_parent(path, &ignored)) file_open(&mark, path, FILE_CREATE, &ignored);
    file_close(&mark);
    free(path);
}

char *cache_blob_path(const Cache *cache, const char *blob) {
    return heap_format("%s/blobs/%s", cache->entry, blob);
}

// The link is relative, so that the cache can be moved. On a file system without links, such as
// exFAT, the blob itself moves into the snapshot.
bool cache_link(const Cache *cache, const char *blob, const char *file, Error *error) {
    char *path = path_join(cache->snapshot, file), *blob_path = cache_blob_path(cache, blob);
    char *target = heap_format("%s../../blobs/%s", strchr(file, '/') ? "../" : "", blob);
    bool ok = create_parent(path, error) && file_remove(path, error) &&
              (symlink(target, path) == 0 || file_rename(blob_path, path, error));
    free(target);
    free(blob_path);
    free(path);
    return ok;
}

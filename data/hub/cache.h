// One model's entry in Hugging Face's cache, which huggingface_hub reads and writes too.
//
//     models--OWNER--NAME/refs/REVISION           holds a commit's hash
//                         snapshots/COMMIT/FILE   links to a blob
//                         blobs/HASH              is HASH.incomplete until it is whole
//                         .no_exist/COMMIT/FILE   says that the commit has no such file
//                         trees/COMMIT.json       lists its files; only huggingface_hub writes it
//     .locks/models--OWNER--NAME/HASH.lock        is held by whoever writes that blob
//
// Every name given here has passed a check of data/hub/name.h.
#pragma once

#include "core/io/file.h"
#include "data/hub/name.h"

#define CACHE_ADVICE "set HF_HUB_CACHE to a folder that you can write"

typedef struct {
    char *root, *entry, *locks;
    char commit[HUB_COMMIT_DIGITS + 1]; // "" until it is known
    char *snapshot;                     // that commit's folder; NULL until then
} Cache;

// Writes nothing.
Cache cache_open(const HubName *name);
void cache_close(Cache *cache);
void cache_choose_commit(Cache *cache, const char *commit);

// Chooses the commit that the cache has for the revision, if it has one.
bool cache_read_ref(Cache *cache, const char *revision);
// Records the chosen commit, unless the revision has one already.
bool cache_write_ref(const Cache *cache, const char *revision, Error *error);

bool cache_has(const Cache *cache, const char *file);
bool cache_knows_absent(const Cache *cache, const char *file);
void cache_mark_absent(const Cache *cache, const char *file); // if the cache can be written

// A new string.
char *cache_blob_path(const Cache *cache, const char *blob);
// Gives a whole blob the name `file` in the snapshot. That may have one folder before it.
bool cache_link(const Cache *cache, const char *blob, const char *file, Error *error);

// Waits for whoever else holds the lock. It is released by file_close, or when the process ends.
bool cache_lock(File *lock, const Cache *cache, const char *blob, Error *error);

#include "data/corpus.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/crc32.h"
#include "data/list.h"

// The Makefile builds these from the manual and the source.
extern const unsigned char builtin_text[];
extern const long long builtin_text_bytes;

#define BUILTIN_NAME "the built-in text"
enum { READ_BYTES = 4096 };

// Each byte is one token.
static void append_file(Corpus *corpus, const char *path, const unsigned char *memory,
                        int64_t bytes, uint32_t crc) {
    corpus->files = list_grow(corpus->files, corpus->file_count, sizeof(CorpusFile));
    corpus->files[corpus->file_count++] = (CorpusFile){.path = heap_format("%s", path),
                                                       .memory = memory,
                                                       .bytes = bytes,
                                                       .crc = crc,
                                                       .first_token = corpus->tokens,
                                                       .tokens = bytes};
    corpus->tokens += bytes;
}

static bool add_file(Corpus *corpus, const char *path, Error *error) {
    if (corpus->file_count == CORPUS_MAX_FILES)
        return error_set(error, "%s: is beyond the limit of %d files; join some of them", path,
                         CORPUS_MAX_FILES);
    File file;
    uint32_t crc = 0;
    bool ok = file_open(&file, path, FILE_READ, error) && crc32_of_file(&crc, &file, error);
    if (ok && file.bytes > 0) append_file(corpus, path, NULL, file.bytes, crc);
    file_close(&file);
    return ok;
}

static bool add_path(Corpus *corpus, const char *path, int depth, Error *error) {
    if (!file_is_folder(path)) return add_file(corpus, path, error);
    if (depth == CORPUS_MAX_FOLDER_DEPTH)
        return error_set(error, "%s: is %d folders deep; does a link lead back to its own folder?",
                         path, depth);
    Listing listing;
    bool ok = folder_list(&listing, path, error);
    for (int64_t i = 0; ok && i < listing.count; i++) {
        if (listing.names[i][0] == '.') continue;
        char *child = path_join(path, listing.names[i]);
        ok = add_path(corpus, child, depth + 1, error);
        free(child);
    }
    listing_free(&listing);
    return ok;
}

// An empty file within a folder is ordinary, but a path that brings nothing is a mistake.
static bool add_given_path(Corpus *corpus, const char *path, Error *error) {
    int64_t before = corpus->tokens;
    if (!add_path(corpus, path, 0, error)) return false;
    return corpus->tokens > before ||
           error_set(error, "%s: %s", path,
                     file_is_folder(path) ? "the folder holds no text" : "the file is empty");
}

bool corpus_open(Corpus *corpus, const char *const *paths, int path_count,
                 const Tokenizer *tokenizer, Error *error) {
    *corpus = (Corpus){.tokenizer = *tokenizer};
    if (path_count == 0)
        append_file(corpus, BUILTIN_NAME, builtin_text, builtin_text_bytes,
                    crc32_extend(0, builtin_text, builtin_text_bytes));
    for (int i = 0; i < path_count; i++) {
        if (add_given_path(corpus, paths[i], error)) continue;
        corpus_close(corpus);
        return false;
    }
    corpus->name = path_count > 1 ? heap_format("%s and %d more", paths[0], path_count - 1)
                                  : heap_format("%s", path_count ? paths[0] : BUILTIN_NAME);
    return true;
}

void corpus_close(Corpus *corpus) {
    file_close(&corpus->open_file);
    for (int64_t i = 0; i < corpus->file_count; i++) free(corpus->files[i].path);
    free(corpus->files);
    free(corpus->name);
    *corpus = (Corpus){0};
}

static const CorpusFile *file_holding(const Corpus *corpus, int64_t position) {
    int64_t low = 0;
    for (int64_t high = corpus->file_count; high - low > 1;) {
        int64_t middle = (low + high) / 2;
        if (corpus->files[middle].first_token <= position)
            low = middle;
        else
            high = middle;
    }
    return &corpus->files[low];
}

// Only one file is open at a time, since a corpus may have more files than a process may open.
static bool read_text(char *text, Corpus *corpus, const CorpusFile *file, int64_t offset,
                      int64_t bytes, Error *error) {
    if (corpus->open_file.path != file->path) {
        file_close(&corpus->open_file);
        if (!file_open(&corpus->open_file, file->path, FILE_READ, error)) return false;
    }
    return file_read_at(text, &corpus->open_file, offset, bytes, error);
}

bool corpus_read(int32_t *out, Corpus *corpus, int64_t first, int64_t count, Error *error) {
    if (first < 0 || count < 0 || count > corpus->tokens - first)
        return error_set(error, "%s: has no %" PRId64 " tokens at position %" PRId64, corpus->name,
                         count, first);
    for (int64_t done = 0; done < count;) {
        const CorpusFile *file = file_holding(corpus, first + done);
        int64_t offset = first + done - file->first_token;
        int64_t bytes = smaller(READ_BYTES, smaller(count - done, file->bytes - offset));
        char buffer[READ_BYTES];
        if (!file->memory && !read_text(buffer, corpus, file, offset, bytes, error)) return false;
        const char *text = file->memory ? (const char *)file->memory + offset : buffer;
        done += tokenizer_encode(out + done, &corpus->tokenizer, text, bytes);
    }
    return true;
}

void corpus_write_fingerprint(JsonWriter *writer, const char *key, const Corpus *corpus) {
    json_begin_array(writer, key);
    for (int64_t i = 0; i < corpus->file_count; i++) {
        const CorpusFile *file = &corpus->files[i];
        char *absolute = path_absolute(file->path);
        json_begin_object(writer, NULL);
        json_write_string(writer, "path", file->memory ? file->path : absolute);
        json_write_integer(writer, "bytes", file->bytes);
        json_write_integer(writer, "crc32", file->crc);
        json_end_object(writer);
        free(absolute);
    }
    json_end_array(writer);
}

// `file` is NULL if the corpus has ended. A file that has only moved still matches.
static bool file_matches(const CorpusFile *file, const Json *saved, Error *error) {
    const char *path = NULL;
    int64_t bytes = 0;
    int64_t crc = 0;
    if (!json_get_string(&path, saved, "path", error) ||
        !json_get_integer(&bytes, saved, "bytes", 0, INT64_MAX, error) ||
        !json_get_integer(&crc, saved, "crc32", 0, UINT32_MAX, error))
        return false;
    if (!file) return error_set(error, "%s: is no longer part of the data", path);
    if (file->bytes == bytes && file->crc == crc) return true;
    char *absolute = path_absolute(file->path);
    bool same_path = strcmp(file->memory ? file->path : absolute, path) == 0;
    free(absolute);
    if (!same_path) return error_set(error, "%s: is where the data had %s", file->path, path);
    return error_set(error,
                     "%s: has changed, from %" PRId64 " bytes with CRC-32 %" PRId64 " to %" PRId64
                     " with %" PRIu32,
                     file->path, bytes, crc, file->bytes, file->crc);
}

bool corpus_matches_fingerprint(const Corpus *corpus, const Json *fingerprint, Error *error) {
    if (fingerprint->type != JSON_ARRAY) return json_refuse(fingerprint, "an array", error);
    for (int64_t i = 0; i < fingerprint->count; i++)
        if (!file_matches(i < corpus->file_count ? &corpus->files[i] : NULL, &fingerprint->items[i],
                          error))
            return false;
    return corpus->file_count <= fingerprint->count ||
           error_set(error, "%s: is new to the data", corpus->files[fingerprint->count].path);
}

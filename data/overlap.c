#include "data/overlap.h"

#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/crc32.h"

// ---- The same file ----

bool overlap_hold_out(Inputs *training, const Inputs *validation, const InputsQuery *query,
                      Error *error) {
    const Input **sorted = inputs_by_identity(validation);
    bool *is_held = heap_allocate(training->count, sizeof(bool));
    int64_t held = 0, named_twice = 0;
    for (int64_t i = 0; i < training->count; i++) {
        const Input *file = &training->files[i];
        const Input *same = inputs_look_up(sorted, validation->count, file->identity);
        is_held[i] = same != NULL;
        held += is_held[i];
        named_twice += same && same->is_named && file->is_named;
    }
    bool ok = held < training->count || named_twice == held || query->keeps_former_reading;
    if (held < training->count) {
        inputs_leave_out(training, is_held, "held out by --val-data");
    } else if (ok) {
        training->is_read_as_before |= named_twice < held;
        if (!query->is_quiet)
            warning("%s: is given to both --data and --val-data, so the validation loss is that of "
                    "text that is trained on; leave out --val-data to hold out the tail",
                    training->name);
    } else {
        error_set(error,
                  "--val-data takes every file of --data (%s), so nothing is left to train on; "
                  "give it other files, or leave it out to hold out the tail",
                  training->name);
    }
    free(is_held);
    free(sorted);
    return ok;
}

// ---- A shard beside its text ----

typedef struct {
    int64_t tokens; // -1 until it has been computed
    uint32_t crc;
} Digest;

static bool extend_digest(void *context, const int32_t *ids, int64_t count, Error *error) {
    (void)error;
    Digest *digest = context;
    digest->tokens += count;
    digest->crc = crc32_extend(digest->crc, ids, count * (int64_t)sizeof *ids);
    return true;
}

// Files that cannot be read have no tokens here. The error comes when they are read as data.
static Digest digest_of(Input *files, int64_t count, CorpusOptions options) {
    Digest digest = {0};
    Inputs inputs = {.name = files->path, .files = files, .count = count};
    TokenSink sink = {.take = extend_digest, .context = &digest};
    Error ignored;
    options.progress = NULL;
    return token_stream_run(NULL, NULL, &inputs, &options, &sink, &ignored) ? digest : (Digest){0};
}

// Its size is tested first, which spares reading most shards.
static bool shard_has(Input *shard, Digest digest, const CorpusOptions *options) {
    int64_t bytes = shard->bytes - SHARD_HEADER_BYTES;
    if (digest.tokens == 0 || (bytes != 2 * digest.tokens && bytes != 4 * digest.tokens))
        return false;
    Digest own = digest_of(shard, 1, *options);
    return own.tokens == digest.tokens && own.crc == digest.crc;
}

// Paths are sorted, so book.txt is among the neighbours of book.bin that begin with "book.".
static bool shard_has_namesake(Input *files, int64_t count, int64_t shard,
                               const CorpusOptions *options) {
    const char *path = files[shard].path, *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/')) return false;
    size_t stem = (size_t)(dot + 1 - path);
    for (int step = -1; step <= 1; step += 2)
        for (int64_t i = shard + step;
             i >= 0 && i < count && !data_format_is_tokens(files[i].format) &&
             strncmp(files[i].path, path, stem) == 0;
             i += step)
            if (shard_has(&files[shard], digest_of(&files[i], 1, *options), options)) return true;
    return false;
}

// `files` come from one path. A shard that validates stays, or its text would leak in silence.
static void mark_tokenized(bool *is_gone, Input *files, int64_t count, const Input *const *held,
                           int64_t held_count, const CorpusOptions *options) {
    Input *texts = heap_allocate(count, sizeof(Input));
    int64_t text_count = 0;
    for (int64_t i = 0; i < count; i++)
        if (!data_format_is_tokens(files[i].format)) texts[text_count++] = files[i];
    Digest all = {.tokens = -1};
    const char *unexplained = NULL;
    for (int64_t i = 0; text_count > 0 && i < count; i++) {
        if (files[i].format == DATA_SHARD && !inputs_look_up(held, held_count, files[i].identity)) {
            is_gone[i] = shard_has_namesake(files, count, i, options);
            if (!is_gone[i] && all.tokens < 0) all = digest_of(texts, text_count, *options);
            is_gone[i] = is_gone[i] || shard_has(&files[i], all, options);
        }
        if (!unexplained && !is_gone[i] && data_format_is_tokens(files[i].format))
            unexplained = files[i].path;
    }
    if (unexplained)
        warning("%s: holds tokens, and is found together with the text %s; if it was made from "
                "that text, which is then read twice, give --data only one of them",
                unexplained, texts[0].path);
    free(texts);
}

void overlap_leave_out_tokenized(Inputs *inputs, const Inputs *validation,
                                 const CorpusOptions *options) {
    if (inputs_are_chats(inputs)) return; // they never come with tokens
    const Input **held = inputs_by_identity(validation);
    bool *is_gone = heap_allocate(inputs->count, sizeof(bool));
    for (int64_t first = 0, end = 0; first < inputs->count; first = end) {
        while (end < inputs->count && inputs->files[end].source == inputs->files[first].source)
            end++;
        mark_tokenized(is_gone + first, inputs->files + first, end - first, held, validation->count,
                       options);
    }
    inputs_leave_out(inputs, is_gone, "the tokens of the text beside it");
    free(is_gone);
    free(held);
}

// ---- A copy ----

typedef struct {
    Checksum checksum;
    const char *path;
} Contents;

static int compare_contents(const void *a, const void *b) {
    Checksum first = ((const Contents *)a)->checksum, second = ((const Contents *)b)->checksum;
    if (first.bytes != second.bytes) return first.bytes < second.bytes ? -1 : 1;
    return (first.crc > second.crc) - (first.crc < second.crc);
}

// Among many files of one size, such as bitmaps, two CRC-32s agree by chance. Their ends will not.
static bool have_same_ends(const char *path, const char *other_path) {
    enum { END_BYTES = 4096 };
    char ends[2][2 * END_BYTES] = {{0}};
    bool ok = true;
    for (int i = 0; ok && i < 2; i++) {
        File file = {0};
        Error ignored;
        ok = file_open(&file, i ? other_path : path, FILE_READ, &ignored);
        int64_t bytes = smaller(file.bytes, END_BYTES);
        ok = ok && file_read_at(ends[i], &file, 0, bytes, &ignored) &&
             file_read_at(ends[i] + END_BYTES, &file, file.bytes - bytes, bytes, &ignored);
        file_close(&file);
    }
    return ok && memcmp(ends[0], ends[1], sizeof ends[0]) == 0;
}

void overlap_warn_of_copies(const Inputs *training, const Corpus *corpus, const Inputs *validation,
                            const Corpus *validation_corpus) {
    Contents *held = heap_allocate(validation->count, sizeof(Contents));
    for (int64_t i = 0; i < validation->count; i++)
        held[i] = (Contents){validation_corpus->checksums[i], validation->files[i].path};
    qsort(held, (size_t)validation->count, sizeof(Contents), compare_contents);
    const char *first = NULL, *original = NULL;
    int64_t copies = 0;
    for (int64_t i = 0; i < training->count; i++) {
        Contents file = {corpus->checksums[i], training->files[i].path};
        const Contents *same =
            bsearch(&file, held, (size_t)validation->count, sizeof(Contents), compare_contents);
        if (!same || file_is_same(file.path, same->path) || !have_same_ends(file.path, same->path))
            continue;
        if (copies++ == 0) first = file.path, original = same->path;
    }
    if (copies > 0) {
        char *name = inputs_name_several(first, copies);
        warning("%s: is trained on, but is a copy of the validation data (%s), so the validation "
                "loss will be too low; remove one of them",
                name, original);
        free(name);
    }
    free(held);
}

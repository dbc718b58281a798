// A corpus is a list of segments. Each is a file of tokens, or a stretch of the scratch space,
// which holds all that had to be tokenized.
#include "data/corpus.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/io/crc32.h"
#include "core/list.h"

#define SCRATCH_MEMORY_BYTES (4 * MIB)
enum { PIECE_TOKENS = 2048 };

typedef struct {
    char *path; // as it was given, for messages
    bool is_built_in;
    DataFormat format; // of several files, the first's, unless a later one is JSON or a table
    int64_t followers; // how many later files the checksum also covers
    Checksum checksum;
} CorpusFile;

typedef struct {
    char *path;    // NULL for the scratch space
    int64_t first; // its position in the corpus
    ShardLayout layout;
} Segment;

struct CorpusStore {
    CorpusFile *files;
    int64_t file_count;
    bool is_read_as_before; // see Inputs
    Segment *segments;
    int64_t segment_count;
    Spool scratch;
    int scratch_width; // bytes for each id
    File open_file;    // the file of tokens that was read last
};

static void add_segment(void *context, const char *path, ShardLayout layout) {
    Corpus *corpus = context;
    CorpusStore *store = corpus->store;
    store->segments = list_grow(store->segments, store->segment_count, sizeof(Segment));
    store->segments[store->segment_count++] =
        (Segment){path ? heap_format("%s", path) : NULL, corpus->tokens, layout};
    corpus->tokens += layout.tokens;
}

static bool add_ids(void *context, const int32_t *ids, int64_t count, Error *error) {
    Corpus *corpus = context;
    CorpusStore *store = corpus->store;
    int width = store->scratch_width;
    if (store->segment_count == 0 || store->segments[store->segment_count - 1].path)
        add_segment(corpus, NULL,
                    (ShardLayout){.offset = spool_bytes(&store->scratch), .width = width});
    store->segments[store->segment_count - 1].layout.tokens += count;
    corpus->tokens += count;
    for (int64_t done = 0; done < count; done += PIECE_TOKENS) {
        uint16_t packed[2 * PIECE_TOKENS];
        int64_t piece = smaller(count - done, PIECE_TOKENS);
        shard_pack(packed, ids + done, piece, width);
        if (!spool_append(&store->scratch, packed, piece * width, error)) return false;
    }
    return true;
}

static bool add_chat(void *context, const ChatTokens *chat, const char *origin, Error *error) {
    Corpus *corpus = context;
    corpus->tokens += chat->tokens.count;
    return chat_store_add(&corpus->chats, chat, origin, error);
}

static bool was_plain_text(DataFormat format) {
    return format == DATA_JSON || format == DATA_CSV;
}

// Several files may share one fingerprint item, so that a checkpoint stays small however many there
// are.
static void record_files(CorpusStore *store, const Inputs *inputs, const Checksum *checksums) {
    bool is_built_in = inputs->count == 0;
    int64_t count = larger(inputs->count, 1);
    int64_t group = divide_up(count, CORPUS_FINGERPRINT_ITEMS);
    store->is_read_as_before = inputs->is_read_as_before;
    store->file_count = divide_up(count, group);
    store->files = heap_allocate(store->file_count, sizeof(CorpusFile));
    for (int64_t i = 0; i < count; i++) {
        CorpusFile *file = &store->files[i / group];
        DataFormat format = is_built_in ? DATA_TEXT : inputs->files[i].format;
        if (i % group == 0) {
            const char *path = is_built_in ? BUILTIN_TEXT_NAME : inputs->files[i].path;
            *file = (CorpusFile){heap_format("%s", path), is_built_in, format, 0, checksums[i]};
            continue;
        }
        uint32_t pair[] = {file->checksum.crc, checksums[i].crc};
        file->checksum.crc = crc32_extend(0, pair, sizeof pair);
        file->checksum.bytes += checksums[i].bytes;
        file->followers++;
        if (was_plain_text(format)) file->format = format;
    }
}

bool corpus_open(Corpus *corpus, const Inputs *inputs, const CorpusOptions *options, Error *error) {
    const Tokenizer *tokenizer = options->tokenizer;
    CorpusStore *store = heap_allocate(1, sizeof *store);
    store->scratch = spool_create(options->scratch_folder, SCRATCH_MEMORY_BYTES);
    store->scratch_width = shard_width_for(tokenizer->vocab);
    *corpus = (Corpus){
        .name = heap_format("%s", inputs->count > 0 ? inputs->name : BUILTIN_TEXT_NAME),
        .record_tokens = inputs_are_images(inputs) ? 1 + palette_pixels(&tokenizer->palette) : 0,
        .checksums = heap_allocate(inputs->count + 1, sizeof(Checksum)),
        .store = store};
    if (inputs_are_chats(inputs))
        corpus->chats =
            chat_store_create(options->scratch_folder, options->seq_len, options->scores_all);
    TokenSink sink = {add_ids, add_segment, corpus, add_chat};
    bool ok =
        token_stream_run(corpus->checksums, &corpus->largest_id, inputs, options, &sink, error) &&
        spool_finish(&store->scratch, error) && chat_store_finish(&corpus->chats, error);
    if (ok)
        record_files(store, inputs, corpus->checksums);
    else
        corpus_close(corpus);
    return ok;
}

void corpus_close(Corpus *corpus) {
    CorpusStore *store = corpus->store;
    if (!store) return;
    file_close(&store->open_file);
    spool_close(&store->scratch);
    chat_store_close(&corpus->chats);
    for (int64_t i = 0; i < store->file_count; i++) free(store->files[i].path);
    for (int64_t i = 0; i < store->segment_count; i++) free(store->segments[i].path);
    free(store->files);
    free(store->segments);
    free(store);
    free(corpus->checksums);
    free(corpus->name);
    *corpus = (Corpus){0};
}

static const Segment *segment_holding(const CorpusStore *store, int64_t position) {
    int64_t low = 0;
    for (int64_t high = store->segment_count; high - low > 1;) {
        int64_t middle = (low + high) / 2;
        if (store->segments[middle].first <= position)
            low = middle;
        else
            high = middle;
    }
    return &store->segments[low];
}

// One file of tokens is open at a time, since a corpus may have more than a process may open.
static bool read_packed(void *out, CorpusStore *store, const Segment *segment, int64_t offset,
                        int64_t bytes, Error *error) {
    if (!segment->path) return spool_read(out, &store->scratch, offset, bytes, error);
    if (store->open_file.path != segment->path) {
        file_close(&store->open_file);
        if (!file_open(&store->open_file, segment->path, FILE_READ, error)) return false;
    }
    return file_read_at(out, &store->open_file, offset, bytes, error);
}

bool corpus_read(int32_t *out, Corpus *corpus, int64_t first, int64_t count, Error *error) {
    if (first < 0 || count < 0 || count > corpus->tokens - first)
        return error_set(error, "%s: has no %" PRId64 " tokens at position %" PRId64, corpus->name,
                         count, first);
    for (int64_t done = 0; done < count;) {
        const Segment *segment = segment_holding(corpus->store, first + done);
        ShardLayout layout = segment->layout;
        int64_t within = first + done - segment->first;
        int64_t piece = smaller(PIECE_TOKENS, smaller(count - done, layout.tokens - within));
        uint16_t packed[4 * PIECE_TOKENS];
        if (!read_packed(packed, corpus->store, segment, layout.offset + within * layout.width,
                         piece * layout.width, error))
            return false;
        shard_unpack(out + done, packed, piece, layout);
        // An id indexes the embedding, so one that was never checked must not get through.
        if (segment->path && shard_largest_id(out + done, piece) > corpus->largest_id)
            return error_set(error, "%s: has changed since it was opened", segment->path);
        done += piece;
    }
    return true;
}

uint32_t corpus_checksum(const Corpus *corpus) {
    uint32_t crc = corpus->chats.crc;
    for (int64_t i = 0; i < corpus->store->file_count; i++)
        crc = crc32_extend(crc, &corpus->store->files[i].checksum.crc, sizeof crc);
    return crc;
}

// A new string.
static char *fingerprint_path(const CorpusFile *file) {
    return file->is_built_in ? heap_format("%s", file->path) : path_absolute(file->path);
}

void corpus_write_fingerprint(JsonWriter *writer, const char *key, const Corpus *corpus) {
    json_begin_array(writer, key);
    for (int64_t i = 0; i < corpus->store->file_count; i++) {
        const CorpusFile *file = &corpus->store->files[i];
        char *path = fingerprint_path(file);
        json_begin_object(writer, NULL);
        json_write_string(writer, "path", path);
        if (!corpus->store->is_read_as_before)
            json_write_string(writer, "format", data_format_names[file->format]);
        if (file->followers > 0) json_write_integer(writer, "files", 1 + file->followers);
        json_write_integer(writer, "bytes", file->checksum.bytes);
        json_write_integer(writer, "crc32", file->checksum.crc);
        json_end_object(writer);
        free(path);
    }
    json_end_array(writer);
}

bool corpus_fingerprint_is_former(const Json *fingerprint) {
    return fingerprint->count > 0 && !json_find(&fingerprint->items[0], "format");
}

// The same bytes give other tokens in another format.
static bool format_matches(const CorpusFile *file, const Json *saved, Error *error) {
    const Json *format = json_find(saved, "format");
    const char *name = data_format_names[file->format];
    if (format ? json_is(format, name)
               : !was_plain_text(file->format) && file->format != DATA_UINT32)
        return true;
    const char *former = file->format == DATA_UINT32 ? "uint16" : "text";
    return error_set(error, "%s: is read as %s, but was read as %.20s", file->path, name,
                     format && format->text ? format->text : former);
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
    if (file->checksum.bytes == bytes && file->checksum.crc == crc)
        return format_matches(file, saved, error);
    if (file->followers > 0 || json_find(saved, "files"))
        return error_set(
            error,
            "%s: it or a file soon after it has changed, or files have been added or removed",
            file->path);
    char *own_path = fingerprint_path(file);
    bool same_path = strcmp(own_path, path) == 0;
    free(own_path);
    if (!same_path) return error_set(error, "%s: is where the data had %s", file->path, path);
    return error_set(error,
                     "%s: has changed, from %" PRId64 " bytes with CRC-32 %" PRId64 " to %" PRId64
                     " with %" PRIu32,
                     file->path, bytes, crc, file->checksum.bytes, file->checksum.crc);
}

bool corpus_matches_fingerprint(const Corpus *corpus, const Json *fingerprint, Error *error) {
    const CorpusStore *store = corpus->store;
    if (fingerprint->type != JSON_ARRAY) return json_refuse(fingerprint, "an array", error);
    for (int64_t i = 0; i < fingerprint->count; i++)
        if (!file_matches(i < store->file_count ? &store->files[i] : NULL, &fingerprint->items[i],
                          error))
            return false;
    return store->file_count <= fingerprint->count ||
           error_set(error, "%s: is new to the data", store->files[fingerprint->count].path);
}

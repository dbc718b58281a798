// The input is a file of data. It is read as each format in turn: a shard, bare 16-bit tokens, raw
// bytes, text and JSON Lines.
#include "data/documents.h"
#include "data/shard.h"
#include "test/fuzz/fuzz.h"

static void read_tokens(ShardLayout layout, Bytes file) {
    int64_t bytes = layout.tokens * layout.width;
    DEMAND(layout.offset + bytes == file.bytes);
    int32_t *ids = heap_allocate(layout.tokens, sizeof *ids);
    char *packed = heap_allocate(bytes, 1);
    shard_unpack(ids, file.start + layout.offset, layout.tokens, layout.width);
    DEMAND(shard_largest_id(ids, layout.tokens) >> (8 * layout.width) == 0);
    shard_pack(packed, ids, layout.tokens, layout.width);
    DEMAND(memcmp(packed, file.start + layout.offset, bytes) == 0);
    free(packed);
    free(ids);
}

typedef struct {
    DataFormat format;
    int64_t bytes, document_bytes;
} Tally;

static bool take_text(void *context, const char *text, int64_t bytes, Error *error) {
    (void)error;
    Tally *tally = context;
    DEMAND(!memchr(text, '\0', bytes) || tally->format != DATA_TEXT);
    tally->bytes += bytes;
    tally->document_bytes += bytes;
    return true;
}

static bool end_document(void *context, Error *error) {
    (void)error;
    Tally *tally = context;
    DEMAND(tally->document_bytes > 0);
    tally->document_bytes = 0;
    return true;
}

static void read_documents(char *path, DataFormat format, int64_t bytes) {
    Tally tally = {.format = format};
    DocumentSink sink = {.text = take_text, .end_document = end_document, .context = &tally};
    uint32_t crc = 0;
    if (fuzz_accepted(
            documents_read(&crc, &(Input){path, format, bytes}, "text", &sink, &fuzz_error)))
        DEMAND(tally.document_bytes == 0);
    DEMAND(format != DATA_RAW || tally.bytes == bytes);
}

void fuzz_one(Bytes input) {
    char path[] = "input";
    ShardLayout layout;
    if (fuzz_accepted(shard_parse_header(&layout, input.start, input.bytes, path, &fuzz_error)))
        read_tokens(layout, input);
    if (fuzz_accepted(shard_without_header(&layout, input.bytes, path, &fuzz_error)))
        read_tokens(layout, input);
    if (input.bytes == 0) return; // an Input is never empty
    fuzz_write_file(path, input);
    read_documents(path, DATA_RAW, input.bytes);
    read_documents(path, DATA_TEXT, input.bytes);
    read_documents(path, DATA_JSONL, input.bytes);
}

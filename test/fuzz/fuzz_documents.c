// The input is a file of documents. Its format is detected, and it is read as each in turn: raw
// bytes, text, JSON Lines, JSON and a table.
#include "data/documents.h"
#include "data/inputs_detect.h"
#include "test/fuzz/fuzz.h"

#define PATH "input"

typedef struct {
    DataFormat format;
    int64_t bytes, document_bytes;
} Tally;

static bool take_text(void *context, const char *text, int64_t bytes, Error *error) {
    (void)error;
    Tally *tally = context;
    bool is_bare_text = tally->format == DATA_TEXT || tally->format == DATA_CSV;
    DEMAND(!is_bare_text || (!memchr(text, '\0', bytes) && !memchr(text, '\r', bytes)));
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

// The bytes of all its documents, or -1 if it is refused.
static int64_t read_documents(DataFormat format) {
    Tally tally = {.format = format};
    DocumentSink sink = {.text = take_text, .end_document = end_document, .context = &tally};
    uint32_t crc = 0;
    if (!fuzz_accepted(documents_read(&crc, PATH, format, "text", &sink, &fuzz_error))) return -1;
    DEMAND(tally.document_bytes == 0);
    DEMAND(format == DATA_RAW || documents_begin_well(PATH, format, "text", &fuzz_error));
    return tally.bytes;
}

void fuzz_one(Bytes input) {
    fuzz_write_file(PATH, input);
    File file;
    FileHead head;
    Detection found;
    DEMAND(file_open(&file, PATH, FILE_READ, &fuzz_error));
    DEMAND(inputs_detect(&found, &head, &file, "text", &fuzz_error));
    DEMAND(found.format != DATA_AUTO || found.foreign);
    file_close(&file);

    DEMAND(read_documents(DATA_RAW) == input.bytes);
    int64_t text = read_documents(DATA_TEXT);
    int64_t lines = read_documents(DATA_JSONL), json = read_documents(DATA_JSON);
    DEMAND(lines < 0 || json < 0 || json == lines);
    DEMAND(json <= text && read_documents(DATA_CSV) <= text);
}

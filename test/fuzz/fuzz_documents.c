// The input is a file of documents. Its format is detected, and it is read as each in turn: raw
// bytes, text, JSON Lines, JSON and a table.
#include "data/documents.h"
#include "data/inputs_detect.h"
#include "test/fuzz/fuzz.h"

#define PATH "input"

typedef struct {
    DataFormat format;
    int64_t bytes, document_bytes, chats;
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

static bool take_chat(void *context, const Chat *chat, Error *error) {
    (void)error;
    Tally *tally = context;
    DEMAND(chat->messages.count > 0 && strstr(chat->origin, PATH ": line ") == chat->origin);
    for (int64_t turn = 0; turn < chat->messages.count; turn++) {
        Span content = chat_content(chat, turn);
        DEMAND(content.start[content.bytes] == '\0' && chat->turns[turn].role < ROLE_COUNT);
    }
    tally->chats++;
    return true;
}

// The bytes of all its documents, or -1 if it is refused or has chats.
static int64_t read_documents(DataFormat format) {
    Tally tally = {.format = format};
    DocumentSink sink = {
        .text = take_text, .end_document = end_document, .context = &tally, .chat = take_chat};
    uint32_t crc = 0;
    if (!fuzz_accepted(documents_read(&crc, PATH, format, "text", &sink, &fuzz_error))) return -1;
    DEMAND(tally.document_bytes == 0);
    DEMAND(tally.chats == 0 || tally.bytes == 0);
    Opening opening = tally.chats ? OPENING_CHAT : tally.bytes ? OPENING_TEXT : OPENING_EMPTY;
    DEMAND(format == DATA_RAW || documents_opening(PATH, format, "text", &fuzz_error) == opening);
    return tally.chats > 0 ? -1 : tally.bytes;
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

// A text or raw file is one document. The other formats have readers of their own.
#include "data/documents.h"

#include <inttypes.h>

#include "data/chat/record_files.h"
#include "data/json_records.h"
#include "data/table/table.h"

static bool read_whole(TextReader *reader, const DocumentSink *sink, Error *error) {
    bool is_empty = true;
    do {
        if (!text_reader_next_piece(reader, error)) return false;
        if (reader->piece.bytes == 0) continue;
        is_empty = false;
        if (!sink->text(sink->context, reader->piece.start, reader->piece.bytes, error))
            return false;
    } while (reader->offset < reader->file.bytes);
    return is_empty || sink->end_document(sink->context, error);
}

// `title_rows` counts what a table has above its header.
static bool read_as(int *title_rows, TextReader *reader, DataFormat format, const char *key,
                    const DocumentSink *sink, Error *error) {
    *title_rows = 0;
    switch (format) {
    case DATA_JSONL: return json_records_read_lines(reader, key, sink, error);
    case DATA_JSON: return json_records_read(reader, key, sink, error);
    case DATA_CSV: return table_read(title_rows, reader, key, sink, error);
    default: return read_whole(reader, sink, error);
    }
}

static void warn_of_invalid_text(const TextReader *reader) {
    bool is_utf8 = reader->encoding == TEXT_UTF8;
    warning("%s: invalid %s, first at byte %" PRId64 "; %s", reader->file.path,
            is_utf8 ? "UTF-8" : "UTF-16", reader->first_invalid,
            is_utf8 ? "such bytes are kept as they are (iconv -f CP1252 -t UTF-8 converts "
                      "Western text from Windows)"
                    : "such units are read as U+FFFD");
}

bool documents_read(uint32_t *crc, const char *path, DataFormat format, const char *text_key,
                    const DocumentSink *sink, Error *error) {
    TextReader reader;
    int title_rows = 0;
    bool ok = text_reader_open(&reader, path, format == DATA_RAW, error);
    reader.progress = sink->progress;
    reader.progress_context = sink->context;
    if (ok && sink->progress) sink->progress(sink->context, reader.offset); // the byte order mark
    ok = ok && read_as(&title_rows, &reader, format, text_key, sink, error);
    if (ok && reader.first_invalid >= 0) warn_of_invalid_text(&reader);
    if (ok && title_rows > 0)
        notice("%s: leaving out %d row%s above the header", path, title_rows, plural(title_rows));
    *crc = reader.crc;
    text_reader_close(&reader);
    return ok;
}

static bool stop_at_text(void *opening, const char *text, int64_t bytes, Error *error) {
    (void)text, (void)bytes, (void)error;
    *(Opening *)opening = OPENING_TEXT;
    return false;
}

static bool stop_at_chat(void *opening, const Chat *chat, Error *error) {
    (void)chat, (void)error;
    *(Opening *)opening = OPENING_CHAT;
    return false;
}

Opening documents_opening(const char *path, DataFormat format, const char *text_key, Error *error) {
    TextReader reader;
    int title_rows;
    Opening opening = OPENING_EMPTY;
    DocumentSink sink = {.text = stop_at_text, .context = &opening, .chat = stop_at_chat};
    bool ok = text_reader_open(&reader, path, false, error) &&
              read_as(&title_rows, &reader, format, text_key, &sink, error);
    text_reader_close(&reader);
    if (ok || opening != OPENING_EMPTY) return opening;
    bool is_chats =
        format == DATA_CSV ? table_has_chats(path, text_key) : record_file_spells_chats(path);
    return is_chats ? OPENING_BAD_CHAT : OPENING_BAD;
}

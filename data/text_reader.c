// Each piece is decoded to UTF-8, then its line endings are made plain. A character that the end of
// a piece cuts in two is left in the file, to be read again at the start of the next.
#include "data/text_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/crc32.h"
#include "core/io/utf8.h"

TextEncoding text_encoding_of(int *mark_bytes, const char *head, int64_t bytes) {
    static const char *const marks[] = {[TEXT_UTF8] = UTF8_BYTE_ORDER_MARK,
                                        [TEXT_UTF16_LITTLE] = "\xff\xfe",
                                        [TEXT_UTF16_BIG] = "\xfe\xff"};
    for (int encoding = 0; encoding < LENGTH(marks); encoding++) {
        *mark_bytes = (int)strlen(marks[encoding]);
        if (bytes >= *mark_bytes && memcmp(head, marks[encoding], *mark_bytes) == 0)
            return (TextEncoding)encoding;
    }
    *mark_bytes = 0;
    return TEXT_UTF8;
}

static void advance(TextReader *reader, int64_t bytes) {
    reader->crc = crc32_extend(reader->crc, reader->stored, bytes);
    reader->offset += bytes;
    if (reader->progress) reader->progress(reader->progress_context, bytes);
}

bool text_reader_open(TextReader *reader, const char *path, bool untouched, Error *error) {
    *reader = (TextReader){.encoding = TEXT_UNTOUCHED, .first_invalid = -1, .place = {1, 1}};
    if (!file_open(&reader->file, path, FILE_READ, error)) return false;
    int64_t room = smaller(reader->file.bytes, TEXT_PIECE_BYTES) + 1;
    reader->stored = heap_allocate(room, 1);
    if (untouched) return true;

    int64_t head_bytes = smaller(reader->file.bytes, UTF8_MAX_BYTES);
    if (!file_read_at(reader->stored, &reader->file, 0, head_bytes, error)) return false;
    int mark_bytes = 0;
    reader->encoding = text_encoding_of(&mark_bytes, reader->stored, head_bytes);
    advance(reader, mark_bytes);
    if (reader->encoding == TEXT_UTF8) return true;
    const char *name = reader->encoding == TEXT_UTF16_BIG ? "UTF-16BE" : "UTF-16LE";
    reader->converter = iconv_open("UTF-8", name);
    if ((intptr_t)reader->converter == -1)
        return error_set(error, "%s: cannot convert it from %s: %s; save it as UTF-8", path, name,
                         strerror(errno));
    reader->decoded = heap_allocate(room, 2); // two bytes of UTF-16 become at most three of UTF-8
    return true;
}

void text_reader_close(TextReader *reader) {
    file_close(&reader->file);
    free(reader->stored);
    if (reader->decoded) iconv_close(reader->converter);
    free(reader->decoded);
    free(reader->item.start);
    *reader = (TextReader){0};
}

static void note_invalid(TextReader *reader, int64_t at) {
    if (reader->first_invalid < 0) reader->first_invalid = reader->offset + at;
}

static bool refuse_nul(const TextReader *reader, int64_t at, Error *error) {
    return error_set(error,
                     "%s: has a NUL at byte %" PRId64 ", so it is not text; --data-format raw "
                     "takes its bytes as they are",
                     reader->file.path, reader->offset + at);
}

static bool is_ascii_word(const char *text) {
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return (word & 0x8080808080808080U) == 0;
}

// The two decoders take the `bytes` in `stored`. `is_last` says that the file ends with them.
static bool decode_utf8(TextReader *reader, int64_t bytes, bool is_last, Error *error) {
    int64_t stop = is_last ? bytes : bytes - UTF8_MAX_BYTES;
    const char *stored = reader->stored;
    const char *nul = memchr(stored, '\0', (size_t)bytes);
    if (nul) return refuse_nul(reader, nul - stored, error);
    int64_t at = 0;
    while (at < stop) {
        int length =
            at + 8 <= stop && is_ascii_word(stored + at) ? 8 : utf8_length(stored + at, bytes - at);
        if (length == 0) note_invalid(reader, at);
        at += larger(length, 1);
    }
    reader->piece = (TextSpan){reader->stored, at};
    advance(reader, at);
    return true;
}

static bool decode_utf16(TextReader *reader, int64_t bytes, bool is_last, Error *error) {
    char *in = reader->stored, *out = reader->decoded;
    for (int64_t at = 0; at + 1 < bytes; at += 2)
        if (!in[at] && !in[at + 1]) return refuse_nul(reader, at, error);
    size_t left = (size_t)bytes, room = 2 * left + 2;
    while (iconv(reader->converter, &in, &left, &out, &room) == (size_t)-1) {
        if (errno == EINVAL && !is_last) break; // the piece ends inside a character
        note_invalid(reader, in - reader->stored);
        int written = utf8_encode(out, UTF8_REPLACEMENT);
        size_t skipped = left < 2 ? left : 2;
        in += skipped, left -= skipped;
        out += written, room -= written;
    }
    reader->piece = (TextSpan){reader->decoded, out - reader->decoded};
    advance(reader, in - reader->stored);
    return true;
}

// In place: every CR becomes LF, and an LF that follows a CR is dropped.
static void make_newlines_plain(TextReader *reader) {
    char *out = reader->piece.start;
    const char *end = out + reader->piece.bytes;
    for (const char *next = out; next < end;) {
        if (reader->after_return && *next == '\n') next++;
        const char *found = memchr(next, '\r', (size_t)(end - next));
        int64_t run = (found ? found + 1 : end) - next;
        if (out != next) memmove(out, next, (size_t)run);
        out += run;
        next += run;
        if (found) out[-1] = '\n';
        reader->after_return = found != NULL;
    }
    reader->piece.bytes = out - reader->piece.start;
}

bool text_reader_next_piece(TextReader *reader, Error *error) {
    int64_t left = reader->file.bytes - reader->offset;
    int64_t bytes = smaller(left, TEXT_PIECE_BYTES);
    if (!file_read_at(reader->stored, &reader->file, reader->offset, bytes, error)) return false;
    if (reader->encoding == TEXT_UNTOUCHED) {
        reader->piece = (TextSpan){reader->stored, bytes};
        advance(reader, bytes);
        return true;
    }
    bool ok = reader->encoding == TEXT_UTF8 ? decode_utf8(reader, bytes, bytes == left, error)
                                            : decode_utf16(reader, bytes, bytes == left, error);
    if (ok) make_newlines_plain(reader);
    return ok;
}

static void consume(TextReader *reader, int64_t bytes) {
    const char *next = reader->piece.start, *end = next + bytes;
    for (const char *newline; (newline = memchr(next, '\n', (size_t)(end - next)));) {
        reader->place = (TextPlace){reader->place.line + 1, 1};
        next = newline + 1;
    }
    int64_t characters = 0;
    for (; next < end; next++) characters += ((unsigned char)*next & 0xc0U) != 0x80;
    reader->place.column += characters;
    reader->piece = (TextSpan){reader->piece.start + bytes, reader->piece.bytes - bytes};
}

static void reserve_item(TextReader *reader, int64_t bytes) {
    if (bytes < reader->item_capacity) return;
    reader->item_capacity = smaller(2 * bytes, TEXT_MAX_ITEM_BYTES) + 1;
    reader->item.start = heap_resize(reader->item.start, reader->item_capacity, 1);
}

// Moves the start of the piece to the end of the item.
static bool extend_item(TextReader *reader, const TextItemKind *kind, int64_t bytes, Error *error) {
    TextSpan *item = &reader->item;
    if (item->bytes + bytes > TEXT_MAX_ITEM_BYTES)
        return error_set(error,
                         "%s: %s %" PRId64 " is longer than the limit of %" PRId64 " MiB; %s",
                         reader->file.path, kind->name, reader->item_place.line,
                         TEXT_MAX_ITEM_BYTES / MIB, kind->advice);
    reserve_item(reader, item->bytes + bytes);
    memcpy(item->start + item->bytes, reader->piece.start, (size_t)bytes);
    item->bytes += bytes;
    consume(reader, bytes);
    return true;
}

static bool is_at_end(const TextReader *reader) {
    return reader->piece.bytes == 0 && reader->offset == reader->file.bytes;
}

bool text_reader_next_item(TextReader *reader, const TextItemKind *kind, void *state,
                           Error *error) {
    reserve_item(reader, 0);
    reader->item.bytes = 0;
    reader->item_place = reader->place;
    for (bool has_ended = false; !has_ended && !is_at_end(reader);) {
        if (reader->piece.bytes == 0 && !text_reader_next_piece(reader, error)) return false;
        int64_t bytes = kind->scan(state, reader->piece.start, reader->piece.bytes);
        has_ended = bytes < reader->piece.bytes;
        if (!extend_item(reader, kind, bytes, error)) return false;
    }
    reader->item.start[reader->item.bytes] = '\0';
    return true;
}

int text_reader_peek(const TextReader *reader) {
    return reader->piece.bytes > 0 ? (unsigned char)reader->piece.start[0] : TEXT_END;
}

void text_reader_skip(TextReader *reader) {
    if (reader->piece.bytes > 0) consume(reader, 1);
}

static int64_t scan_line(void *state, const char *text, int64_t bytes) {
    (void)state;
    const char *newline = memchr(text, '\n', (size_t)bytes);
    return newline ? newline - text : bytes;
}

bool text_reader_next_line(TextReader *reader, Error *error) {
    static const TextItemKind line = {scan_line, "line",
                                      "split its document, or save it as a text file"};
    TextSpan *item = &reader->item;
    for (item->bytes = 0; !is_at_end(reader); item->bytes = 0) {
        if (!text_reader_next_item(reader, &line, NULL, error)) return false;
        text_reader_skip(reader);
        if ((int64_t)strspn(item->start, " \t") < item->bytes) break;
    }
    return true;
}

TextReader text_reader_preview(const TextReader *reader) {
    return (TextReader){
        .file.path = reader->file.path, .piece = reader->piece, .place = reader->place};
}

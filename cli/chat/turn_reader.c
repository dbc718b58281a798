#include "cli/chat/turn_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/io/utf8.h"

// Linux keeps this much of a line that is being typed or pasted, and discards the rest.
enum { TERMINAL_LINE_BYTES = 4095 };

TurnReader turn_reader_open(int descriptor) {
    return (TurnReader){.descriptor = descriptor, .is_terminal = isatty(descriptor) == 1};
}

void turn_reader_close(TurnReader *reader) {
    free(reader->turn.start);
    free(reader->stored.start);
}

// ---- Bytes

// Waits for at least one more byte, or the end.
static bool read_more(TurnReader *reader, Error *error) {
    if (reader->stored.bytes > TURN_MAX_MIB * MIB)
        return error_set(error,
                         "stdin: line %" PRId64
                         " is longer than the limit of %d MiB; give one turn a line",
                         reader->line, TURN_MAX_MIB);
    char piece[TERMINAL_LINE_BYTES + 1];
    int64_t bytes;
    while ((bytes = read(reader->descriptor, piece, sizeof piece)) < 0) {
        if (errno != EINTR && errno != EAGAIN)
            return error_set(error, "cannot read a turn from stdin: %s", strerror(errno));
        poll(&(struct pollfd){reader->descriptor, POLLIN, 0}, 1, -1);
    }
    reader->has_ended = bytes == 0;
    if (reader->is_terminal && bytes >= TERMINAL_LINE_BYTES &&
        piece[TERMINAL_LINE_BYTES - 1] != '\n')
        reader->flaw = "the terminal cut it at 4,095 bytes; paste it in parts, with one Ctrl-D "
                       "between them, or pipe it in";
    text_buffer_append(&reader->stored, (Span){piece, bytes});
    return true;
}

static void discard(TurnReader *reader, int64_t bytes) {
    reader->stored.bytes -= bytes;
    memmove(reader->stored.start, reader->stored.start + bytes, reader->stored.bytes);
}

// ---- Encodings

// Every byte order mark is of bytes above ASCII, and has at most three.
static bool read_mark(TurnReader *reader, Error *error) {
    const TextBuffer *stored = &reader->stored;
    do {
        if (!read_more(reader, error)) return false;
    } while (!reader->has_ended && stored->bytes < 3 && span_last(text_buffer_span(stored)) > 0x7f);
    int mark_bytes = 0;
    reader->encoding = text_encoding_of(&mark_bytes, stored->start, stored->bytes);
    discard(reader, mark_bytes);
    return true;
}

static int unit_bytes(const TurnReader *reader) {
    return reader->encoding == TEXT_UTF8 ? 1 : 2;
}

static int unit_at(const TurnReader *reader, int64_t at) {
    const uint8_t *bytes = (const uint8_t *)reader->stored.start + at;
    if (reader->encoding == TEXT_UTF8) return bytes[0];
    return reader->encoding == TEXT_UTF16_BIG ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

static void decode_utf16(TurnReader *reader, int64_t bytes) {
    iconv_t converter =
        iconv_open("UTF-8", reader->encoding == TEXT_UTF16_BIG ? "UTF-16BE" : "UTF-16LE");
    bool is_open = (intptr_t)converter != -1;
    size_t left = (size_t)bytes, room = 2 * left; // two bytes become at most three
    char *in = reader->stored.start, *decoded = heap_allocate(2 * bytes + 1, 1), *out = decoded;
    if (!is_open || iconv(converter, &in, &left, &out, &room) == (size_t)-1)
        reader->flaw = "it cannot be converted from UTF-16; send it as UTF-8";
    text_buffer_append(&reader->turn, (Span){decoded, out - decoded});
    free(decoded);
    if (is_open) iconv_close(converter);
}

// ---- Lines

// A line ends with LF, CR or both.
static bool read_line(TurnReader *reader, Error *error) {
    if (reader->line++ == 0 && !read_mark(reader, error)) return false;
    int64_t step = unit_bytes(reader), end = 0;
    for (int unit = 0; unit != '\n' && unit != '\r';) {
        while (end + step > reader->stored.bytes && !reader->has_ended)
            if (!read_more(reader, error)) return false;
        if (end + step > reader->stored.bytes) {
            end = reader->stored.bytes + step; // as if a line ending followed
            break;
        }
        unit = unit_at(reader, end);
        if (unit == 0) reader->flaw = "it has a NUL, so it is not text; send UTF-8";
        if (unit == '\n' && reader->after_return)
            reader->line--; // a blank line that does not count
        reader->after_return = unit == '\r';
        end += step;
    }
    reader->turn.bytes = 0;
    if (reader->encoding == TEXT_UTF8)
        text_buffer_append(&reader->turn, (Span){reader->stored.start, end - step});
    else
        decode_utf16(reader, end - step);
    discard(reader, smaller(end, reader->stored.bytes));
    return true;
}

static bool is_blank(Span text) {
    for (int64_t i = 0; i < text.bytes; i++)
        if (text.start[i] != ' ' && text.start[i] != '\t') return false;
    return true;
}

bool turn_reader_next(TurnReader *reader, Error *error) {
    reader->flaw = NULL;
    while (!reader->has_ended || reader->stored.bytes > 0) {
        if (reader->is_terminal) fputs("> ", stderr);
        if (!read_line(reader, error)) return false;
        if (reader->is_terminal && reader->has_ended) fputc('\n', stderr); // Ctrl-D echoes none
        if (reader->flaw || !is_blank(text_buffer_span(&reader->turn))) return true;
    }
    reader->turn.bytes = 0;
    return true;
}

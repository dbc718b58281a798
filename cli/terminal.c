#include "cli/terminal.h"

#include <unistd.h>

#define REPLACEMENT "\xef\xbf\xbd" // U+FFFD

Terminal terminal_open(FILE *stream) {
    return (Terminal){.stream = stream, .filtered = isatty(fileno(stream)) == 1};
}

// The bytes in the character that starts with `lead`, or 0 if none does.
static int character_length(uint8_t lead) {
    if (lead < 0x80) return 1;
    if (lead < 0xc2) return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
}

// Whether a whole character is well formed, and no control code.
static bool is_printable(const uint8_t *bytes, int length) {
    // Anything below these is a control code or has a shorter spelling.
    static const uint32_t least[] = {[1] = 0x20, [2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    uint32_t code = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) code = code << 6 | (bytes[i] & 0x3fU);
    if (code == '\n' || code == '\t') return true;
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    bool is_no_character = code == 0xfffe || code == 0xffff || code > 0x10ffff;
    return code >= least[length] && code != 0x7f && !is_surrogate && !is_no_character;
}

static void replace_pending(Terminal *terminal) {
    if (terminal->pending_count > 0) fputs(REPLACEMENT, terminal->stream);
    terminal->pending_count = 0;
}

static void filter_byte(Terminal *terminal, uint8_t byte) {
    bool continues = (byte & 0xc0) == 0x80;
    if (!continues) replace_pending(terminal);
    terminal->pending[terminal->pending_count++] = byte;
    int length = character_length(terminal->pending[0]);
    if (terminal->pending_count < length) return;
    if (length > 0 && is_printable(terminal->pending, length)) {
        fwrite(terminal->pending, 1, length, terminal->stream);
        terminal->pending_count = 0;
    }
    replace_pending(terminal);
}

static bool flush(const Terminal *terminal) {
    return fflush(terminal->stream) == 0 && !ferror(terminal->stream);
}

bool terminal_write(Terminal *terminal, const void *bytes, int64_t count) {
    if (terminal->filtered)
        for (int64_t i = 0; i < count; i++) filter_byte(terminal, ((const uint8_t *)bytes)[i]);
    else if (count > 0)
        fwrite(bytes, 1, count, terminal->stream);
    return flush(terminal);
}

bool terminal_finish(Terminal *terminal) {
    replace_pending(terminal);
    return flush(terminal);
}

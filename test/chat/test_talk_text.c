// Text on its way out, up to a stop text, and on its way in, a turn a line.
#include <fcntl.h>
#include <unistd.h>

#include "cli/chat/turn_reader.h"
#include "cli/flags/flag_value.h"
#include "cli/run/writer.h"
#include "test/support/command_lines.h"
#include "test/support/test.h"

QUICK_TEST(talk_stops_are_found_however_the_text_is_cut) {
    static const struct {
        const char *text, *streamed, *printed;
    } cases[] = {{"1 END 2", "1 ", "1 \n"},
                 {"END", "", "\n"},
                 {"ENEND", "EN", "EN\n"},
                 {"1aaab", "1a", "1a\n"},
                 {"1xyz", "1", "1\n"}, // "xyz" starts before "y", though it ends later
                 {"1xy2", "1x", "1x\n"},
                 {"1xy", "1", "1x\n"},
                 {"1 EN", "1 ", "1 EN\n"},
                 {"EN1", "EN1", "EN1\n"},
                 {"\u00e8\u00e9", "\u00e8", "\u00e8\n"}};
    Settings settings =
        test_settings("sample m --stop END --stop aab --stop y --stop xyz --stop \u00e9", NULL);
    Error error;
    for (int i = 0; i < LENGTH(cases); i++)
        for (int64_t piece = 1; piece <= 7; piece++) {
            test_note("%s, in pieces of %d", cases[i].text, (int)piece);
            CHECK(freopen("out", "w", stdout));
            Writer writer = writer_create(NULL, &settings);
            for (Span rest = span_of(cases[i].text);
                 rest.bytes > 0 && writer_wants_more(&writer);) {
                int64_t bytes = smaller(piece, rest.bytes);
                CHECK(writer_add(&writer, span_before(rest, bytes), &error));
                rest = span_from(rest, bytes);
            }
            CHECK(strcmp(test_read_file(NULL, "out"), cases[i].streamed) == 0);
            CHECK(writer_finish(&writer, &error));
            CHECK(strcmp(test_read_file(NULL, "out"), cases[i].printed) == 0);
            writer_destroy(&writer);
        }
    settings_free(&settings);
}

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }

QUICK_TEST(talk_reads_turns_in_any_encoding_and_with_any_line_ending) {
    static const struct {
        Span input;
        const char *turns; // each after its line's number; '!' for one with a flaw
    } cases[] = {{BYTES(""), ""},
                 {BYTES("a"), "1a"},
                 {BYTES("\xef\xbb\xbf"), ""},
                 {BYTES("\xef\xbb\xbf a \r\n\r\n \t\nb\rc\n\nd"), "1 a 4b5c7d"},
                 {BYTES("a\0b\nc\n"), "1!2c"},
                 {BYTES("\xff\xfe\xe9\0\r\0\n\0\n\x01\x3d\xd8\0\xde"), "1\u00e92\u010a\U0001f600"},
                 {BYTES("\xfe\xff\0g\0\n\xd8\x3d\0\n\0h\0\n\0"), "1g2!3h4!"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        test_write_file("in", cases[i].input.start, cases[i].input.bytes);
        TurnReader reader = turn_reader_open(open("in", O_RDONLY));
        char found[64] = "", *end = found;
        for (Error error;;) {
            CHECK(turn_reader_next(&reader, &error));
            Span turn = reader.flaw ? span_of("!") : text_buffer_span(&reader.turn);
            if (turn.bytes == 0) break;
            end += sprintf(end, "%d%.*s", (int)reader.line, (int)turn.bytes, turn.start);
        }
        CHECK_THAT(strcmp(found, cases[i].turns) == 0, "case %d gave %s", i, found);
        close(reader.descriptor);
        turn_reader_close(&reader);
    }
}

TEST(talk_refuses_an_endless_line) {
    TurnReader reader = turn_reader_open(open("/dev/zero", O_RDONLY));
    Error error;
    CHECK(!turn_reader_next(&reader, &error));
    CHECK_CONTAINS(error.message, "line 1 is longer than the limit of 16 MiB");
    turn_reader_close(&reader);
}

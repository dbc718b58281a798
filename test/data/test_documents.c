// Text, JSON and tables give the same documents however they were saved.
#include <unistd.h>

#include "core/io/crc32.h"
#include "data/documents.h"
#include "data/text_reader.h"
#include "test/support/data_support.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static Error error;

// The documents of the last file read, each followed by '|'.
static struct {
    char text[4 * TEXT_PIECE_BYTES];
    int64_t bytes, progress;
} got;

static bool take_text(void *context, const char *text, int64_t bytes, Error *unused) {
    (void)context;
    (void)unused;
    CHECK(bytes > 0 && got.bytes + bytes <= (int64_t)sizeof got.text);
    memcpy(got.text + got.bytes, text, (size_t)bytes);
    got.bytes += bytes;
    return true;
}

static bool take_end(void *context, Error *unused) {
    return take_text(context, "|", 1, unused);
}

static void take_progress(void *context, int64_t bytes) {
    (void)context;
    got.progress += bytes;
}

static bool read_as(DataFormat format, const char *stored, int64_t bytes) {
    char path[] = "file";
    test_write_file(path, stored, bytes);
    got.bytes = got.progress = 0;
    uint32_t crc = 0;
    DocumentSink sink = {.text = take_text, .end_document = take_end, .progress = take_progress};
    if (!documents_read(&crc, path, format, "text", &sink, &error)) return false;
    CHECK_EQUAL(crc, crc32_extend(0, stored, bytes));
    CHECK_EQUAL(got.progress, bytes);
    return true;
}

static void check_reads(DataFormat format, const char *stored, int64_t bytes, const char *wanted,
                        int64_t wanted_bytes) {
    CHECK_SUCCEEDS(read_as(format, stored, bytes));
    CHECK_EQUAL(got.bytes, wanted_bytes);
    CHECK(memcmp(got.text, wanted, (size_t)wanted_bytes) == 0);
}

// Sends this test's warnings to a file, and returns the descriptor that they had.
static int divert_warnings(void) {
    int original = dup(STDERR_FILENO);
    File file;
    CHECK_SUCCEEDS(file_open(&file, "warnings", FILE_CREATE, &error));
    CHECK(original >= 0 && dup2(file.descriptor, STDERR_FILENO) >= 0);
    file_close(&file);
    return original;
}

static const char *collect_warnings(int original) {
    CHECK(dup2(original, STDERR_FILENO) >= 0);
    close(original);
    return test_read_file(NULL, "warnings");
}

// The compiler encodes this text in UTF-8 and UTF-16, and so is the reference.
#define SAVED "é\r\n😀\r\r\n語\n\r"
#define CLEAN "é\n😀\n\n語\n\n"

QUICK_TEST(documents_are_the_same_wherever_a_piece_ends) {
    static const uint16_t units[] = u"" SAVED;
    char *stored = test_allocate(2 * TEXT_PIECE_BYTES, 1);
    char *wanted = test_allocate(2 * TEXT_PIECE_BYTES, 1);
    int original = divert_warnings();
    for (int64_t before_edge = 0; before_edge < 24; before_edge++) {
        test_note("%d before the edge", (int)before_edge);
        int64_t padding = TEXT_PIECE_BYTES - before_edge;
        memset(stored, 'a', padding);
        memset(wanted, 'a', padding);
        memcpy(stored + padding, SAVED, sizeof SAVED);
        memcpy(wanted + padding, CLEAN "|", sizeof CLEAN);
        check_reads(DATA_TEXT, stored, padding + (int64_t)strlen(SAVED), wanted,
                    padding + (int64_t)sizeof CLEAN);

        padding /= 2;
        int64_t big = before_edge % 2;
        int64_t count = 1 + padding + LENGTH(units) - 1;
        for (int64_t i = 0; i < count; i++) {
            unsigned unit = i == 0 ? 0xfeff : i <= padding ? 'a' : units[i - 1 - padding];
            stored[2 * i + big] = (char)(unit & 0xffU);
            stored[2 * i + 1 - big] = (char)(unit >> 8);
        }
        memcpy(wanted + padding, CLEAN "|", sizeof CLEAN);
        check_reads(DATA_TEXT, stored, 2 * count, wanted, padding + (int64_t)sizeof CLEAN);
    }
    CHECK_EQUAL(strlen(collect_warnings(original)), 0);
}

QUICK_TEST(documents_lose_their_mark_unless_they_are_raw) {
    check_reads(DATA_TEXT, BYTES("\xef\xbb\xbf" SAVED), BYTES(CLEAN "|"));
    check_reads(DATA_TEXT, BYTES("\xef\xbb\xbf"), BYTES(""));
    check_reads(DATA_RAW, BYTES("\xef\xbb\xbf\r\n\0\xff"), BYTES("\xef\xbb\xbf\r\n\0\xff|"));
    CHECK_REFUSES(read_as(DATA_TEXT, BYTES("\xef\xbb\xbfxy\0z")), "file: has a NUL at byte 5");
    CHECK_REFUSES(read_as(DATA_TEXT, BYTES("\xff\xfex\0\0\0")), "file: has a NUL at byte 4");
}

QUICK_TEST(documents_keep_invalid_text_with_one_warning) {
    int original = divert_warnings();
    check_reads(DATA_TEXT, BYTES("\xef\xbb\xbfx\r\n\xe9 \xff\xc3"), BYTES("x\n\xe9 \xff\xc3|"));
    check_reads(DATA_JSONL, BYTES("{\"text\":\"\xe9é\xff\"}"), BYTES("\xe9é\xff|"));
    check_reads(DATA_TEXT, BYTES("\xff\xfex\0\0\xd8y\0z"), BYTES("x\ufffdy\ufffd|"));
    const char *warnings = collect_warnings(original);
    CHECK_CONTAINS(warnings, "file: invalid UTF-8, first at byte 6;");
    CHECK_CONTAINS(warnings, "file: invalid UTF-8, first at byte 9;");
    CHECK_CONTAINS(warnings, "file: invalid UTF-16, first at byte 4;");
    int lines = 0;
    for (const char *c = warnings; *c; c++) lines += *c == '\n';
    CHECK_EQUAL(lines, 3);
}

QUICK_TEST(documents_in_json_lines) {
    check_reads(DATA_JSONL,
                BYTES("\xef\xbb\xbf\r\n{\"id\":1,\"text\":\"a\\r\\n\\ud83d\\ude00\"}\r\n \t\n"
                      "{\"text\":\"\"}\r{\"text\":\"b\\u0000\"}"),
                BYTES("a\r\n😀|b\0|"));
    static const char *const refusals[][2] = {
        {"{\"text\":\"a\"}\r\n\r\n{\"id\":1,\"body\":\"b\"}",
         "file: line 3: \"text\" is missing; give --text-key one of \"id\", \"body\""},
        {"\n{\"text\":7}", "file: line 2: \"text\" is 7, but must be a string"},
        {"\n{\"text\":\"a\",}", "file: line 2: bad JSON at column 13: expected a key"},
        {"7", "file: line 1: a value is 7, but must be an object"},
        {"[\n{}]", "file: line 1: is an array, not an object; give --data-format json"},
    };
    for (int i = 0; i < LENGTH(refusals); i++)
        CHECK_REFUSES(read_as(DATA_JSONL, refusals[i][0], (int64_t)strlen(refusals[i][0])),
                      refusals[i][1]);
}

TEST(documents_in_lines_span_pieces_up_to_a_limit) {
    int64_t length = 3 * TEXT_PIECE_BYTES;
    char *stored = test_allocate(TEXT_MAX_ITEM_BYTES + 2, 1);
    int bytes =
        snprintf(stored, 2 * length, "{\"text\":\"%0*d\"}\n{\"text\":\"b\"}\n", (int)length, 7);
    CHECK_SUCCEEDS(read_as(DATA_JSONL, stored, bytes));
    CHECK_EQUAL(got.bytes, length + 3);
    CHECK(memcmp(got.text + length - 2, "07|b|", 5) == 0);
    memset(stored, 'a', TEXT_MAX_ITEM_BYTES + 1);
    CHECK_REFUSES(read_as(DATA_JSONL, stored, TEXT_MAX_ITEM_BYTES + 1),
                  "file: line 1 is longer than the limit of 64 MiB");
}

typedef const char *const Case[2]; // a file, and its documents or a part of its refusal

static void check_cases(DataFormat format, Case *cases, int count) {
    int original = divert_warnings();
    for (int i = 0; i < count; i++) {
        test_note("%s", cases[i][0]);
        bool ok = read_as(format, cases[i][0], (int64_t)strlen(cases[i][0]));
        got.text[got.bytes] = '\0';
        if (ok && strcmp(got.text, cases[i][1]) == 0) continue;
        collect_warnings(original);
        CHECK_THAT(false, "%s", ok ? got.text : error.message);
    }
    collect_warnings(original);
}

static void check_refusals(DataFormat format, Case *cases, int count) {
    for (int i = 0; i < count; i++) {
        test_note("%s", cases[i][0]);
        CHECK_REFUSES(read_as(format, cases[i][0], (int64_t)strlen(cases[i][0])), cases[i][1]);
    }
}

QUICK_TEST(documents_as_python_writes_them) {
    static Case cases[] = {
        {"{\"text\":null}\n{\"text\":\"a\"}\n{\"text\":NaN}\n{\"text\":\"NaN\"}", "a|NaN|"},
        {"{\"x\":[NaN,Infinity,-Infinity,1e999,123456789012345678901234567890],\"text\":\"a\"}",
         "a|"},
        {"{\"text\":\"\\ud83d\\ud83d\\ude00\\ude00\\udca9\\ud83d\\u0041\\ud83d\"}",
         "\ufffd😀\ufffd\ufffd\ufffdA\ufffd|"},
        {"{\"text\":1,\"text\":\"a\\/b\"}", "a/b|"},
    };
    check_cases(DATA_JSONL, cases, LENGTH(cases));
    check_cases(DATA_JSON, cases, LENGTH(cases));
}

QUICK_TEST(documents_in_json_of_any_layout) {
    static Case cases[] = {
        {"[{\"text\":\"a\"},{\"id\":[{}],\"text\":\"]}\\\"\\\\\"}]", "a|]}\"\\|"},
        {"\xef\xbb\xbf[\r\n {\r\n  \"text\": \"a\"\r\n } ,\r\n\tnull, {\"text\": \"b\"}\r\n]\r\n",
         "a|b|"},
        {"[\"a\", \"\", NaN, \"b\",null]", "a|b|"},
        {"[]\n[ ][\"a\"]\n[{\"text\":\"b\"}]", "a|b|"},
        {"{\n \"text\": \"a\"\n}{\"text\":\"b\"} \"c\"", "a|b|c|"},
        {"{\"tags\":[\"x\"],\"by\":[{\"id\":1}],\"data\":[{\"text\":\"a\"},{\"text\":\"b\"}]}",
         "a|b|"},
        {"{\"text\":\"a\",\"replies\":[{\"text\":\"b\"}]}", "a|"},
        {"{\"0\":\"a\",\"1\":\"b\"}", "a|b|"},
        {"{\"id\":[1,2],\"text\":[\"a\",\"b\"]}", "a|b|"},
        {"{\"id\":{\"0\":1,\"1\":2,\"2\":3},\"text\":{\"0\":\"a\",\"1\":null,\"2\":\"b\"}}",
         "a|b|"},
        {"{\"x\":{\"id\":1,\"text\":\"a\"},\"y\":{\"id\":2,\"text\":\"b\"}}", "a|b|"},
        {"{\"columns\":[\"id\",\"text\"],\"index\":[0,1],\"data\":[[1,\"a\"],[2,\"b\"]]}", "a|b|"},
    };
    check_cases(DATA_JSON, cases, LENGTH(cases));
    static Case refusals[] = {
        {"[{\"text\":\"a\"},\n{\"id\":1,\"body\":\"b\"}]",
         "file: line 2, record 2: \"text\" is missing; give --text-key one of \"id\", \"body\""},
        {"{\"data\":[{\"body\":\"b\"}]}", "give --text-key one of \"body\""},
        {"{\"0\":{\"body\":\"b\"}}", "give --text-key one of \"body\""},
        {"{\"body\":{\"0\":\"b\"}}", "give --text-key one of \"body\""},
        {"{\"columns\":[\"body\"],\"data\":[[\"b\"]]}", "is missing from \"columns\""},
        {"{\"columns\":[\"id\",\"text\"],\"data\":[[1]]}", "as long as \"columns\""},
        {"{\"train\":[{\"text\":\"a\"}],\"test\":[{\"text\":\"b\"}]}",
         "both \"train\" and \"test\""},
        {"[[1,\"a\"]]", "record 1: is an array, which has no keys"},
        {"[1]", "a value is 1, but must be a string"},
        {"[{\"text\":Infinity}]", "\"text\" is Infinity, but must be a string"},
        {"[\"é\", {\"text\":\"a\",}]", "bad JSON at line 1, column 19: expected a key"},
        {"[\n{\n\"text\": 'a'}]", "file: bad JSON at line 3, column 9"},
        {"[\"a\",]", "line 1, column 6: expected a value, but found ']'"},
        {"[\"a\"\n \"b\"]", "line 2, column 2: expected ',' or ']', but found '\"'"},
        {"[\"a\"", "the file ends, so it has been cut short"},
        {"[{\"text\":\"a", "expected a closing quote, but the text ends"},
    };
    check_refusals(DATA_JSON, refusals, LENGTH(refusals));
}

QUICK_TEST(documents_in_tables_as_people_save_them) {
    static Case cases[] = {
        {"id,text\n1,\"a,\n\"\"b\"\"\"\n2,c", "a,\n\"b\"|c|"},
        {"\xef\xbb\xbftext,id\r\n\"a\r\nb\",1\r\nc,2\r\n", "a\nb|c|"},
        {"id;text\n1,5;a, b\n2;\"c;\"\n", "a, b|c;|"},
        {"id\ttext\n1\t\"a\tb\"\n2\t\"No,\" he said\n3\t5\" wide\n",
         "a\tb|\"No,\" he said|5\" wide|"},
        {"id|text\n1|a,b;c\n", "a,b;c|"},
        {"\"id\";\"text\"\r\"1\";\"a\"\r", "a|"},
        {"sep=:\r\nid:text\r\n1:a,b\r\n", "a,b|"},
        {"ID, Text \n1, \"a,b\" \n", "a,b|"},
        {"id, text\n1, a\n2,  b\n3, \" c\"\n", "a| b| c|"},
        {"id, text \n1, a\n", " a|"},
        {"Text,text\na,b\n", "b|"},
        {"\n,,\nid,text,x\n\n1,a,\n,,\n \n2,,\n3,b,\n,\n", "a|b|"},
        {"Posts, March\nby Ann,,\n\nid,text,x\n1,a,\n", "a|"},
        {"Text\nid;text\n1;a\n", "a|"},
        {"Text,\nid,text\n1,a\n", "a|"},
        {",text\n0,a\n1,text\n", "a|text|"},
        {"id,text,\n1,a\n2,b,,\n", "a|b|"},
        {"text\na, b; c\n\"\"\n\"d\ne\"\nf;text\n", "a, b; c|d\ne|f;text|"},
        {"\"long\nname\",text\n1,a\n", "a|"},
        {"id,text\n", ""},
    };
    check_cases(DATA_CSV, cases, LENGTH(cases));
    static const uint16_t wide[] = u"\ufeffid\ttext\r\n1\té\r\n";
    check_reads(DATA_CSV, (const char *)wide, sizeof wide - 2, BYTES("é|"));
    static Case refusals[] = {
        {"id;body\n1;a, b\n", "file: line 1: the header has no column \"text\"; give --text-key "
                              "one of \"id\", \"body\""},
        {"Posts\n\nid,body\n1,a\n2,b\n",
         "line 3: the header has no column \"text\"; give --text-key one of \"id\", \"body\""},
        {"kind,body\ntext,a\ntext,b\n", "one of \"kind\", \"body\""},
        {",kind\n0,text\n1,film\n", "one of \"kind\""},
        {"id;body\n1;\"a\nText\nb, text, c\"\n", "one of \"id\", \"body\""},
        {"text,text\na,b\n", "line 1: two columns are named \"text\""},
        {"id,text\n1,\"a\nb\"\n2,c, d\n", "file: line 4: has 3 cells, but the header has 2"},
        {"id,text\n1,a\nb\n", "file: line 3: has 1 cell, but the header has 2"},
        {"id,text\n1,a\n2,\"b\n3,c\n", "file: line 3: a quote opens a cell, and is never closed"},
        {"id\ttext\n1\t\"a\n2\t\"b\"\n", "file: line 2: a quote opens a cell, and the next quote"},
        {"id,text\n1,\"a \"b\" c\"\n", "file: line 2: a quote opens a cell, and the next quote"},
        {"\"id,text\n1,a\n", "file: line 1: a quote opens a cell"},
    };
    check_refusals(DATA_CSV, refusals, LENGTH(refusals));
}

QUICK_TEST(documents_in_records_are_the_same_wherever_a_piece_ends) {
    static const struct {
        DataFormat format;
        const char *before, *after;
    } files[] = {{DATA_JSON, "[{\"x\":\"", "\"  ,\"text\":null} , \"\\\"\\\\\" ,null,\"b\"]"},
                 {DATA_CSV, "x,text\n\"", "\",\r\n,\"\"\"\\\"\r\n,\r\n,b\r\n"}};
    char *stored = test_allocate(2 * TEXT_PIECE_BYTES, 1);
    for (int i = 0; i < LENGTH(files); i++)
        for (int64_t before_edge = 0; before_edge < 44; before_edge++) {
            test_note("%s, %d before the edge", files[i].before, (int)before_edge);
            memset(stored, 'a', TEXT_PIECE_BYTES);
            memcpy(stored, files[i].before, strlen(files[i].before));
            char *end = stpcpy(stored + TEXT_PIECE_BYTES - before_edge, files[i].after);
            check_reads(files[i].format, stored, end - stored, BYTES("\"\\|b|"));
        }
}

TEST(documents_in_records_have_a_limit_and_their_file_has_none) {
    enum { RECORD = 1 << 16 };
    int64_t bytes = TEXT_MAX_ITEM_BYTES + RECORD;
    char *stored = test_allocate(bytes + 16, 1);
    memset(stored, 'a', bytes);
    memcpy(stored, BYTES("text\nb\n\""));
    CHECK_REFUSES(read_as(DATA_CSV, stored, bytes),
                  "file: the cell at line 3 is longer than the limit of 64 MiB");
    memcpy(stored, BYTES("[\n{\"x\":\"aaaa"));
    CHECK_REFUSES(read_as(DATA_JSON, stored, bytes),
                  "file: the JSON value at line 2 is longer than the limit of 64 MiB");
    memset(stored, ' ', bytes);
    stored[0] = '[';
    for (int64_t at = 1; at < bytes; at += RECORD) memcpy(stored + at, BYTES("\"\","));
    memcpy(stored + bytes, BYTES("\"b\"]"));
    check_reads(DATA_JSON, stored, bytes + 4, BYTES("b|"));
    memset(stored, '[', 2 * RECORD);
    CHECK_REFUSES(read_as(DATA_JSON, stored, 2 * RECORD), "nested deeper than the limit of 64");
}

// Files of tokens: reading them in place, and writing them with `train tokenize`.
#include "core/io/file.h"
#include "data/npy.h"
#include "test/support/data_support.h"
#include "test/support/program.h"

enum { HEADER_VALUES = 256, MAGIC_16 = 20240520, MAGIC_32 = 20240801 };

// With `magic` 0 there is no header. The header's count is `claimed`.
static void write_tokens(const char *path, int32_t magic, int32_t claimed, const uint32_t *ids,
                         int64_t count) {
    int32_t header[HEADER_VALUES] = {magic, magic == MAGIC_32 ? 7 : 1, claimed};
    FILE *file = fopen(path, "wb");
    CHECK(file != NULL);
    if (magic) fwrite(header, sizeof header, 1, file);
    for (int64_t i = 0; i < count; i++) fwrite(&ids[i], magic == MAGIC_32 ? 4 : 2, 1, file);
    CHECK(fclose(file) == 0);
}

static bool open_tokens(Corpus *corpus, const char *path, DataFormat format, int64_t vocab,
                        Error *error) {
    static Tokenizer bytes;
    bytes = tokenizer_of_bytes();
    return open_corpus(corpus, path, format, &bytes, vocab, error);
}

QUICK_TEST(shards_of_every_kind_join_with_text) {
    static const uint32_t ids[] = {65535, 0, 'h', 'i', 100000, 65536, '!', 50256, 300};
    Error error;
    Corpus corpus;
    test_shell("mkdir d");
    write_tokens("d/1.bin", MAGIC_16, 2, ids, 2);
    write_text("d/2.txt", "hi");
    write_tokens("d/3.bin", MAGIC_32, 2, ids + 4, 2);
    write_text("d/4.txt", "!");
    write_tokens("d/5.bin", 0, 0, ids + 7, 2);
    CHECK_SUCCEEDS(open_tokens(&corpus, "d", DATA_AUTO, 100001, &error));
    CHECK(corpus.tokens == LENGTH(ids) && corpus.largest_id == 100000);
    int32_t found[LENGTH(ids)];
    for (int first = 0; first < LENGTH(ids); first++) {
        CHECK_SUCCEEDS(corpus_read(found, &corpus, first, LENGTH(ids) - first, &error));
        for (int i = first; i < LENGTH(ids); i++) CHECK_EQUAL(found[i - first], ids[i]);
    }
    write_tokens("d/3.bin", MAGIC_32, 2, (uint32_t[]){1, 100001}, 2);
    CHECK_REFUSES(corpus_read(found, &corpus, 0, 9, &error), "d/3.bin: has changed since");
    write_text("d/1.bin", "x");
    CHECK_REFUSES(corpus_read(found, &corpus, 0, 9, &error), "d/1.bin: ends before byte 1028");
    corpus_close(&corpus);
}

QUICK_TEST(shards_that_are_damaged_are_refused) {
    static const uint32_t ids[] = {1, 2, 0x80000003U};
    static const struct {
        int32_t magic, claimed, count;
        const char *message;
    } cases[] = {
        {MAGIC_16, 3, 2, "s: has 1028 bytes, but its header counts 3 tokens, which make 1030; it"},
        {MAGIC_16, 1, 2, "if shards were joined"},
        {MAGIC_32, INT32_MAX, 2, "which make 8589935612"},
        {MAGIC_32, -1, 2, "its header counts -1 tokens"},
        {MAGIC_16, 0, 0, "its header counts 0 tokens"},
        {12345, 2, 2, "s: begins with 12345, but"},
        {0, 0, 2, "s: has 4 bytes, but a shard's header alone has 1024"},
        {MAGIC_16, 3, 3, "s: has the id 3 at position 2, but the vocabulary has 3 ids"},
        {MAGIC_32, 3, 3, "s: has the id 2147483651 at position 2"},
    };
    Error error;
    Corpus corpus;
    for (int i = 0; i < LENGTH(cases); i++) {
        write_tokens("s", cases[i].magic, cases[i].claimed, ids, cases[i].count);
        CHECK_REFUSES(open_tokens(&corpus, "s", DATA_SHARD, 3, &error), cases[i].message);
    }
    write_text("s", "odd");
    CHECK_REFUSES(open_tokens(&corpus, "s", DATA_UINT16, 3, &error), "s: has 3 bytes, an odd");
    ShardLayout layout;
    int32_t header[HEADER_VALUES] = {MAGIC_16, 7, 1};
    CHECK_REFUSES(shard_parse_header(&layout, header, 1026, "s", &error), "of version 7, but");
}

TEST(shards_have_every_id_checked) {
    enum { COUNT = 2500000 }; // several batches
    Error error;
    Corpus corpus;
    uint32_t *ids = test_allocate(COUNT, sizeof *ids);
    ids[COUNT - 1] = 50257;
    write_tokens("s.bin", MAGIC_16, COUNT, ids, COUNT);
    CHECK_REFUSES(open_tokens(&corpus, "s.bin", DATA_AUTO, 50257, &error),
                  "the id 50257 at position 2499999");
}

TEST(shards_train_as_their_text_does) {
    program_write_text("text", 20000, 1);
    CHECK_CONTAINS(test_train("tokenize --data text --out text.bin").err,
                   "20000 tokens of 16 bits");
    const char *text = test_read_file(NULL, "text");
    uint32_t *ids = test_allocate(20000, sizeof *ids);
    for (int i = 0; i < 20000; i++) ids[i] = (unsigned char)text[i];
    write_tokens("wanted.bin", MAGIC_16, 20000, ids, 20000);
    CHECK(test_files_equal("text.bin", "wanted.bin"));
    write_tokens("wide.bin", MAGIC_32, 20000, ids, 20000);
    write_tokens("bare.bin", 0, 0, ids, 20000);

    test_train(SMALL_MODEL "--steps 6 --data text --out run");
    const char *shards[] = {"text.bin", "wide.bin", "bare.bin"};
    for (int i = 0; i < LENGTH(shards); i++) {
        test_train(SMALL_MODEL "--steps 6 --stop-after 3 --data %s --out other", shards[i]);
        test_train("--resume other");
        program_check_same_runs("run", "other");
        test_shell("rm -r other");
    }
}

TEST(shards_train_with_no_tokenizer_at_hand) {
    uint32_t ids[500];
    for (int i = 0; i < 500; i++) ids[i] = 50256 - i % 7;
    write_tokens("s.bin", MAGIC_16, 500, ids, 500);
    Outcome refused = test_shell("$TRAIN " SMALL_MODEL "--data s.bin --out run");
    CHECK_EQUAL(refused.status, 1);
    CHECK_CONTAINS(refused.err,
                   "s.bin: has the id 50256 at position 0, but the vocabulary has 256");
    CHECK(!file_exists("run"));
    test_train(SMALL_MODEL "--data s.bin --model gpt2 --batch 1 --steps 2 --lr 0.01 --out run");
    const char *result = test_train("eval run --data s.bin --json").out;
    CHECK(program_json_number(result, NULL, "loss") < log(50257) - 0.2);
    CHECK_CONTAINS(test_train("tokenize --data s.bin --out -").out, "50256\n50255\n");
}

TEST(shards_widen_for_large_ids_with_no_tokenizer_at_hand) {
    for (uint32_t id = 65535; id <= 65536; id++) {
        const uint32_t ids[] = {'a', 300, id};
        write_text("1.txt", "a");
        write_tokens("2.bin", MAGIC_32, 2, ids + 1, 2);
        write_tokens("wanted", id == 65535 ? MAGIC_16 : MAGIC_32, LENGTH(ids), ids, LENGTH(ids));
        test_train("tokenize --data 1.txt --data 2.bin --out found");
        CHECK(test_files_equal("found", "wanted"));
    }
    CHECK_CONTAINS(test_shell("$TRAIN --data found").err, "new model with a larger --vocab");
    write_tokens("small.bin", MAGIC_16, 1, (uint32_t[]){50256}, 1);
    CHECK_CONTAINS(test_shell("$TRAIN --data small.bin").err, "new model with --model gpt2");
}

enum { AB = 256, SPACE_AB, TWO_SPACES }; // the merges of write_tokenizer

// The last id is end-of-text. The bytes of visible ASCII have their own values as ids.
static void write_tokenizer(const char *folder, int vocab) {
    test_shell("mkdir t; printf '#version: 0.2\\na b\\nĠ ab\\nĠ Ġ\\n' > t/merges.txt");
    FILE *file = fopen("t/vocab.json", "w");
    CHECK(file != NULL);
    fprintf(file, "{\"ab\": %d, \"Ġab\": %d, \"ĠĠ\": %d", AB, SPACE_AB, TWO_SPACES);
    for (int byte = 0, stand_in = 256; byte < 256; byte++) {
        bool is_visible = (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
        fprintf(file, ", \"\\u%04x\": %d", is_visible ? byte : stand_in++, byte);
    }
    for (int id = TWO_SPACES + 1; id < vocab - 1; id++) fprintf(file, ", \"x%d\": %d", id, id);
    fprintf(file, ", \"" END_OF_TEXT "\": %d}", vocab - 1);
    CHECK(fclose(file) == 0);
    test_shell("mv t %s", folder);
}

TEST(shards_have_end_of_text_between_documents_only) {
    write_text("1.txt", "ab  ");
    write_text("2.jsonl", "{\"text\": \"a\"}\n{\"text\": \"\"}\n{\"text\": \"b ab\"}\n");
    for (uint32_t end = 65535; end <= 65536; end++) {
        const uint32_t ids[] = {AB, TWO_SPACES, end, 'a', end, 'b', SPACE_AB};
        write_tokenizer("bpe", (int)end + 1);
        write_tokens("wanted", end == 65535 ? MAGIC_16 : MAGIC_32, LENGTH(ids), ids, LENGTH(ids));
        test_train("tokenize --tokenizer bpe --data 1.txt --data 2.jsonl --out found");
        CHECK(test_files_equal("found", "wanted"));
        test_shell("rm -r bpe");
    }
    Outcome printed = test_shell("printf ab | $TRAIN tokenize --data - --out - --quiet");
    CHECK(strcmp(printed.out, "97\n98\n") == 0 && printed.err[0] == '\0');
}

TEST(shards_do_not_show_where_the_batches_were_cut) {
    enum { WORDS = 1500000, PAIRS = 1200000, COUNT = WORDS + PAIRS };
    char *text = test_allocate(3 * WORDS + 2 * PAIRS + 1, 1);
    char *end = text;
    for (int i = 0; i < COUNT; i++) end = stpcpy(end, i < WORDS ? " ab" : "ab"); // an endless word
    write_text("text", text);
    write_tokenizer("bpe", 300);
    Error error;
    Tokenizer tokenizer;
    Corpus corpus;
    CHECK_SUCCEEDS(tokenizer_load(&tokenizer, "bpe", &error) &&
                   open_corpus(&corpus, "text", DATA_AUTO, &tokenizer, 300, &error));
    CHECK_EQUAL(corpus.tokens, COUNT);
    int32_t *ids = test_allocate(COUNT, sizeof *ids);
    CHECK_SUCCEEDS(corpus_read(ids, &corpus, 0, COUNT, &error));
    for (int i = 0; i < COUNT; i++) CHECK_EQUAL(ids[i], i < WORDS ? SPACE_AB : AB);
    corpus_close(&corpus);
    tokenizer_free(&tokenizer);
}

TEST(shards_replace_nothing_until_they_are_whole) {
    program_write_text("text", 20000, 1);
    write_text("bad.jsonl", "{\"text\": \"a\"}\n{");
    write_text("old", "old");
    test_shell("mkdir folder");
    const char *names = names_in(".");
    CHECK_CONTAINS(test_shell("$TRAIN tokenize --data bad.jsonl --out old").err, "line 2");
    CHECK_CONTAINS(
        test_shell("trap '' XFSZ; ulimit -f 9; $TRAIN tokenize --data text --out old").err,
        "cannot write it");
    CHECK_CONTAINS(test_shell("$TRAIN tokenize --data old --out ./old").err, "is part of the data");
    CHECK_CONTAINS(test_shell("$TRAIN tokenize --data text --out folder").err, "is a folder");
    CHECK(strcmp(test_read_file(NULL, "old"), "old") == 0 && strcmp(names_in("."), names) == 0);
}

// `type` is as in a .npy header, such as <u2.
static void append_ids(FILE *file, const char *type, const int64_t *ids, int count) {
    int width = type[2] - '0';
    for (int i = 0; i < count; i++)
        for (int byte = 0; byte < width; byte++)
            fputc((uint8_t)((uint64_t)ids[i] >> 8 * (type[0] == '>' ? width - 1 - byte : byte)),
                  file);
    CHECK(fclose(file) == 0);
}

static void write_npy(int version, const char *type, const char *order, const char *shape,
                      const int64_t *ids, int count) {
    FILE *file = fopen("a.npy", "wb");
    CHECK(file != NULL);
    char dictionary[128];
    snprintf(dictionary, sizeof dictionary, "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }",
             type, order, shape);
    int32_t length = version == 1 ? 118 : 116;
    fprintf(file, "%s%c%c", NPY_MAGIC, version, 0);
    fwrite(&length, version == 1 ? 2 : 4, 1, file);
    fprintf(file, "%-*s\n", length - 1, dictionary);
    append_ids(file, type, ids, count);
}

static void check_ids(const char *path, DataFormat format, const int64_t *ids, int count) {
    Error error;
    Corpus corpus;
    CHECK_SUCCEEDS(open_tokens(&corpus, path, format, 1 << 20, &error));
    CHECK_EQUAL(corpus.tokens, count);
    int32_t *found = test_allocate(count, sizeof *found);
    CHECK_SUCCEEDS(corpus_read(found, &corpus, 0, count, &error));
    for (int i = 0; i < count; i++) CHECK_EQUAL(found[i], ids[i]);
    corpus_close(&corpus);
}

QUICK_TEST(shards_from_numpy_have_any_integer_type) {
    static const char *const types[] = {"|u1", "|i1", "<u2", ">u2", "<i2", ">i2", "<u4",
                                        ">u4", "<i4", ">i4", "<u8", ">u8", "<i8", ">i8"};
    static const int64_t largest[] = {255, 127, 65535, 65534, 32767, 32766};
    static const char *const shapes[] = {"(3000,)", "(2, 1500)", "(3000L, 1L)"};
    int64_t ids[3000];
    for (int i = 0; i < LENGTH(types); i++) {
        test_note("%s", types[i]);
        int64_t top = i < LENGTH(largest) ? largest[i] : 200000;
        for (int at = 0; at < LENGTH(ids); at++) ids[at] = top - at % 100;
        write_npy(1 + i % 3, types[i], i % 3 == 1 ? "False" : "True", shapes[i % 3], ids,
                  LENGTH(ids));
        check_ids("a.npy", DATA_AUTO, ids, LENGTH(ids));
    }
}

QUICK_TEST(shards_from_numpy_that_are_no_ids_are_refused) {
    static const int64_t ids[] = {1, 2, -100, 3, INT64_C(1) << 32};
    static const struct {
        int version, first, count;
        const char *type, *order, *shape, *message;
    } cases[] = {
        {1, 0, 2, "<f4", "False", "(2,)", "a.npy: holds floats (dtype <f4)"},
        {1, 0, 0, "|O", "False", "(2,)", "holds Python objects"},
        {1, 0, 4, "<u2", "True", "(2, 2)", "is in Fortran order"},
        {1, 0, 4, "<i8", "False", "(4,)", "has the negative id -100 at position 2"},
        {1, 0, 4, "<i4", "False", "(4,)", "has the negative id -100 at position 2"},
        {1, 0, 4, "|i1", "False", "(4,)", "has the negative id -100 at position 2"},
        {1, 3, 2, "<i8", "False", "(2,)", "has the id 4294967296 at position 1"},
        {2, 0, 2, "<u2", "False", "(3,)",
         "has 132 bytes, but its header counts 3 ids, which make 134; it has been cut"},
        {1, 0, 2, "<u2", "False", "(1,)", "save each array in a file of its own"},
        {1, 0, 0, "<u2", "False", "(0, 4)", "the array is empty"},
        {1, 0, 2, "<u2", "False", "(4294967296, 4294967296)", "header is damaged"},
        {4, 0, 2, "<u2", "False", "(2,)", "of version 4"},
    };
    Error error;
    Corpus corpus;
    for (int i = 0; i < LENGTH(cases); i++) {
        write_npy(cases[i].version, cases[i].type, cases[i].order, cases[i].shape,
                  ids + cases[i].first, cases[i].count);
        CHECK_REFUSES(open_tokens(&corpus, "a.npy", DATA_AUTO, 256, &error), cases[i].message);
    }
    test_write_file("a.npy", NPY_MAGIC "\2\0\0\0\0\1", 12);
    CHECK_REFUSES(open_tokens(&corpus, "a.npy", DATA_AUTO, 256, &error), "the limit is 65536");
    test_write_file("a.npy", NPY_MAGIC "\1\0v\0{'", 12);
    CHECK_REFUSES(open_tokens(&corpus, "a.npy", DATA_AUTO, 256, &error), "ends within its header");
}

QUICK_TEST(shards_with_no_header_show_their_width) {
    enum { COUNT = 9000, PADDING = 2500 };
    static const int64_t ranges[][2] = {{0, 2},     {0, 4},      {0, 65},        {0, 256},
                                        {0, 50257}, {0, 262144}, {65536, 66000}, {128000, 128256}};
    int64_t *ids = test_allocate(COUNT, sizeof *ids);
    Error error;
    Corpus corpus;
    for (int i = 0; i < 2 * LENGTH(ranges); i++) {
        const int64_t *range = ranges[i / 2];
        test_note("ids below %d, %s", (int)range[1], i % 2 ? "padded" : "plain");
        for (int at = 0; at < COUNT; at++)
            ids[at] = i % 2 && at < PADDING ? 0 : range[0] + test_random() % (range[1] - range[0]);
        for (const char *const *type = (const char *[]){"<u2", "<u4", NULL}; *type; type++) {
            if (range[1] > 65536 && (*type)[2] == '2') continue;
            append_ids(fopen("a.bin", "wb"), *type, ids, COUNT);
            check_ids("a.bin", DATA_AUTO, ids, COUNT);
        }
        append_ids(fopen("a.bin", "wb"), "<u8", ids, COUNT);
        CHECK_REFUSES(open_tokens(&corpus, "a.bin", DATA_AUTO, 1 << 20, &error),
                      "a.bin: is 64-bit ids");
    }
    static const int64_t lines[] = {'a', '\n', 'b', '\n', 'c', '\n'}, gaps[] = {7, 0, 8, 0};
    append_ids(fopen("a.bin", "wb"), "<u2", lines, LENGTH(lines));
    check_ids("a.bin", DATA_AUTO, lines, LENGTH(lines));
    append_ids(fopen("a.bin", "wb"), "<u2", gaps, LENGTH(gaps));
    check_ids("a.bin", DATA_UINT16, gaps, LENGTH(gaps));
    CHECK_CONTAINS(test_train("tokenize --data a.bin --out - --quiet").err, "look 32 bits wide");
    CHECK(!test_train("tokenize --data a.bin --data-format uint32 --out - --quiet").err[0]);
}

TEST(shards_of_nanogpts_characters_get_a_warning) {
    test_shell("mkdir d; printf '\\200\\4\\0' > d/meta.pkl");
    write_tokens("d/train.bin", 0, 0, (uint32_t[]){18, 47, 56}, 3);
    Outcome outcome = test_train("tokenize --data d --out - --quiet");
    CHECK(strcmp(outcome.out, "18\n47\n56\n") == 0);
    CHECK_CONTAINS(outcome.err,
                   "warning: d/train.bin: its ids seem to be nanoGPT's characters, as d/meta.pkl");
    test_shell("rm d/meta.pkl");
    CHECK(!test_train("tokenize --data d --out - --quiet").err[0]);
}

TEST(shards_beside_their_text_are_not_read_too) {
    test_shell("mkdir d; printf ab > d/a.txt; printf c > d/c.txt");
    for (int i = 0; i < 2; i++)
        CHECK_CONTAINS(test_train("tokenize --data d --out d/all.bin").err, "d/all.bin: 3 tokens");
    test_train("tokenize --data d/c.txt --out d/c.bin");
    Outcome outcome = test_train("tokenize --data d --out -");
    CHECK(strcmp(outcome.out, "97\n98\n99\n") == 0 && !strstr(outcome.err, "warning"));
    CHECK_CONTAINS(outcome.err,
                   "leaving out d/all.bin and 1 more: the tokens of the text beside it");
    test_shell("printf xy > d/a.txt");
    outcome = test_train("tokenize --data d --out -");
    CHECK(strcmp(outcome.out, "120\n121\n97\n98\n99\n99\n") == 0);
    CHECK_CONTAINS(outcome.err, "warning: d/all.bin: holds tokens");
    CHECK_CONTAINS(test_train("tokenize --data d --out d/all.bin").err, "d/all.bin: 3 tokens");
    CHECK_CONTAINS(test_shell("$TRAIN tokenize --data d --out d/a.txt").err, "is part of the data");
}

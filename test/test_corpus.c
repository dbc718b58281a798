// Corpora, and the batches that are cut from them.
#include <unistd.h>

#include "data/batches.h"
#include "test/data_support.h"

static bool open_path(Corpus *corpus, const char *path, Error *error) {
    static Tokenizer bytes;
    bytes = tokenizer_of_bytes();
    return open_corpus(corpus, path, DATA_AUTO, &bytes, bytes.vocab, error);
}

static void check_tokens(const int32_t *tokens, const char *text) {
    for (size_t i = 0; text[i]; i++) CHECK_EQUAL(tokens[i], (unsigned char)text[i]);
}

static void write_folder(void) {
    test_shell("mkdir -p d/b d/.git");
    write_text("d/c", "\xc3\xa9!");
    write_text("d/a", "one ");
    write_text("d/b/inner", "two ");
    write_text("d/b/empty", "");
    write_text("d/.hidden", "no");
    write_text("d/.git/config", "no");
}

QUICK_TEST(corpus_joins_a_folder_in_order) {
    static const char joined[] = "one two \xc3\xa9!";
    Error error;
    Corpus corpus;
    int32_t tokens[sizeof joined];
    write_folder();
    CHECK_SUCCEEDS(open_path(&corpus, "d", &error));
    CHECK_EQUAL(corpus.tokens, strlen(joined));
    for (int first = 0; first <= corpus.tokens; first++) {
        CHECK_SUCCEEDS(corpus_read(tokens, &corpus, first, corpus.tokens - first, &error));
        check_tokens(tokens, joined + first);
    }
    CHECK_REFUSES(corpus_read(tokens, &corpus, 10, 2, &error), ": has no 2 tokens at position 10");
    CHECK_EQUAL(corpus.largest_id, 0xc3);
    corpus_close(&corpus);
}

QUICK_TEST(corpus_without_paths_is_the_built_in_text) {
    extern const unsigned char builtin_text[];
    Error error;
    Corpus corpus;
    CHECK_SUCCEEDS(open_path(&corpus, NULL, &error));
    int32_t *tokens = test_allocate(10000, sizeof *tokens);
    CHECK_SUCCEEDS(corpus_read(tokens, &corpus, 7, 10000, &error));
    for (int i = 0; i < 10000; i++) CHECK_EQUAL(tokens[i], builtin_text[7 + i]);
    corpus_close(&corpus);
}

static bool folder_matches(const char *folder, const Json *fingerprint, Error *error) {
    Corpus corpus;
    CHECK(open_path(&corpus, folder, error));
    bool matches = corpus_matches_fingerprint(&corpus, fingerprint, error);
    corpus_close(&corpus);
    return matches;
}

QUICK_TEST(corpus_fingerprint_names_the_file_that_changed) {
    Error error;
    Corpus corpus;
    JsonWriter writer = {0};
    Json saved;
    write_folder();
    CHECK_SUCCEEDS(open_path(&corpus, "d", &error));
    corpus_write_fingerprint(&writer, NULL, &corpus);
    corpus_close(&corpus);
    CHECK_SUCCEEDS(json_save_and_free(&writer, "f", &error) && json_load(&saved, "f", &error));
    test_shell("cp -R d moved");
    CHECK_SUCCEEDS(folder_matches("moved", &saved, &error));
    write_text("d/d", "more");
    CHECK_REFUSES(folder_matches("d", &saved, &error), "d/d: is new");
    CHECK(unlink("d/d") == 0 && unlink("d/c") == 0);
    CHECK_REFUSES(folder_matches("d", &saved, &error), "/d/c: is no longer");
    write_text("d/b/inner", "tw0 ");
    CHECK_REFUSES(folder_matches("./d", &saved, &error), "d/b/inner: has changed");
    CHECK(unlink("d/a") == 0);
    CHECK_REFUSES(folder_matches("d", &saved, &error), "d/b/inner: is where the data had /");
    json_free(&saved);
}

QUICK_TEST(batches_in_sequence_wrap_when_a_row_no_longer_fits) {
    Error error;
    Corpus corpus;
    write_text("text", "abcdefghijkl0123");
    CHECK_SUCCEEDS(open_path(&corpus, "text", &error));
    Batches training = {.seq_len = 3};
    Batches validation = {.seq_len = 3};
    split_by_fraction(&training.split, &validation.split, &corpus, 0.25);
    int32_t inputs[12];
    int32_t targets[12];
    CHECK_SUCCEEDS(batches_fill(inputs, targets, &training, 1, 4, &error));
    check_tokens(inputs, "defghiabcdef");
    check_tokens(targets, "efghijbcdefg");
    CHECK_SUCCEEDS(batches_check(&validation, &error));
    CHECK_SUCCEEDS(batches_fill(inputs, targets, &validation, 0, 2, &error));
    check_tokens(inputs, "012012");
    check_tokens(targets, "123123");
    validation.seq_len = 4;
    CHECK_REFUSES(batches_check(&validation, &error),
                  "text: too little text: validation has 4 tokens, but one row needs 5");
    corpus_close(&corpus);
}

QUICK_TEST(batches_shuffled_visit_each_window_once_an_epoch) {
    enum { SEQ_LEN = 4, MOST = 300 };
    for (int64_t tokens = SEQ_LEN + 1; tokens < MOST; tokens++) {
        Batches batches = {{.tokens = tokens}, .seq_len = SEQ_LEN, .shuffled = true, .seed = 3};
        int64_t rows = batches_rows_per_epoch(&batches);
        CHECK(rows * SEQ_LEN > tokens - 2 * SEQ_LEN);
        for (int64_t epoch = 0; epoch < 3; epoch++) {
            test_note("%d tokens, epoch %d", (int)tokens, (int)epoch);
            int covered[MOST] = {0};
            for (int64_t row = 0; row < rows; row++) {
                int64_t position = batches_position(&batches, epoch * rows + row);
                CHECK(position >= 0 && position + SEQ_LEN < tokens);
                for (int i = 0; i < SEQ_LEN; i++) CHECK_EQUAL(covered[position + i]++, 0);
            }
        }
    }
}

// The first row of an epoch should start anywhere with equal chance, and so should the second,
// wherever the first was.
TEST(batches_shuffled_are_uniform_over_epochs_and_seeds) {
    enum { SEQ_LEN = 4, ROWS = 10, STARTS = SEQ_LEN * ROWS, DRAWS = 40000 };
    for (int vary_seed = 0; vary_seed < 2; vary_seed++) {
        int counts[STARTS][ROWS] = {0};
        for (int64_t draw = 0; draw < DRAWS; draw++) {
            Batches batches = {{.tokens = STARTS + SEQ_LEN}, SEQ_LEN, true, vary_seed ? draw : 1};
            int64_t row = vary_seed ? 0 : draw * ROWS;
            counts[batches_position(&batches, row)]
                  [batches_position(&batches, row + 1) / SEQ_LEN]++;
        }
        double cells = STARTS * (ROWS - 1);
        double expected = DRAWS / cells;
        double chi_squared = 0;
        for (int start = 0; start < STARTS; start++)
            for (int next = 0; next < ROWS; next++)
                if (next != start / SEQ_LEN)
                    chi_squared += pow(counts[start][next] - expected, 2) / expected;
        CHECK_NEAR(chi_squared, cells - 1, 4 * sqrt(2 * cells));
    }
}

// Corpora, and the batches that are cut from them.
#include <unistd.h>

#include "data/batches.h"
#include "data/image/image.h"
#include "test/support/data_support.h"
#include "test/support/image_files.h"
#include "test/support/program.h"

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

TEST(corpus_fingerprint_of_many_files_stays_small) {
    Error error;
    Corpus corpus;
    JsonWriter writer = {0};
    Json saved;
    test_shell("mkdir d && for i in $(seq 1000 3999); do echo $i > d/$i; done");
    CHECK_SUCCEEDS(open_path(&corpus, "d", &error));
    corpus_write_fingerprint(&writer, NULL, &corpus);
    corpus_close(&corpus);
    CHECK_SUCCEEDS(json_save_and_free(&writer, "f", &error) && json_load(&saved, "f", &error));
    CHECK_EQUAL(saved.count, 1000);
    CHECK_SUCCEEDS(folder_matches("d", &saved, &error));
    write_text("d/2501", "2510\n");
    CHECK_REFUSES(folder_matches("d", &saved, &error), "d/2500: it or a file soon after it");
    json_free(&saved);
}

enum { LARGE_BYTES = 9000001 }; // more than a corpus keeps in memory

static const char *write_large_text(const char *path) {
    char *text = test_allocate(LARGE_BYTES, 1);
    for (int i = 0; i < LARGE_BYTES; i++) text[i] = (char)('a' + test_random() % 26);
    test_write_file(path, text, LARGE_BYTES);
    return text;
}

TEST(corpus_of_a_large_text_lives_in_a_file_with_no_name) {
    Error error;
    Corpus corpus;
    const char *text = write_large_text("large");
    const char *names = names_in(".");
    CHECK_SUCCEEDS(open_path(&corpus, "large", &error));
    CHECK(strcmp(names_in("."), names) == 0 && unlink("large") == 0);
    CHECK_EQUAL(corpus.tokens, LARGE_BYTES);
    int32_t *tokens = test_allocate(LARGE_BYTES, sizeof *tokens);
    CHECK_SUCCEEDS(corpus_read(tokens, &corpus, 3, LARGE_BYTES - 3, &error));
    for (int i = 3; i < LARGE_BYTES; i++) CHECK_EQUAL(tokens[i - 3], text[i]);
    corpus_close(&corpus);
}

TEST(corpus_needs_room_only_when_it_is_large) {
    write_large_text("large");
    test_train(SMALL_MODEL "--steps 1 --out run");
    program_write_text("small", 2000, 1);
    CHECK_EQUAL(test_shell("TMPDIR=none $TRAIN eval run --data small").status, 0);
    CHECK_CONTAINS(test_shell("TMPDIR=none $TRAIN eval run --data large").err,
                   "a temporary file in none: cannot create it");
    Outcome full = test_shell("mkdir disk; trap '' XFSZ; ulimit -f 1000; $TRAIN " SMALL_MODEL
                              "--data large --out disk/not/yet");
    CHECK_EQUAL(full.status, 1);
    CHECK_CONTAINS(full.err, "/disk: cannot write it: File too large; it holds the data's tokens");
    CHECK(names_in("disk")[0] == '\0');
}

enum { SIDE = 3, PIXELS = SIDE * SIDE, RECORD = 1 + PIXELS };

// Pixel p of image n has the grey of palette colour (n + p) % 200.
static Tokenizer write_images(int count) {
    if (!image_is_built_in()) test_skip("this build has no stb");
    Palette palette = {.side = SIDE, .count = 200};
    for (int i = 0; i < palette.count; i++) memset(palette.colors[i], i, IMAGE_CHANNELS);
    test_shell("mkdir images");
    for (int n = 0; n < count; n++) {
        uint8_t pixels[PIXELS][IMAGE_CHANNELS];
        for (int p = 0; p < PIXELS; p++) memset(pixels[p], (n + p) % 200, IMAGE_CHANNELS);
        char path[32];
        snprintf(path, sizeof path, "images/%03d.png", n);
        write_png(path, SIDE, SIDE, PNG_RGB, 8, pixels[0]);
    }
    return tokenizer_of_palette(&palette);
}

TEST(corpus_keeps_images_in_order_and_names_the_first_bad_one) {
    enum { COUNT = 300 }; // more than one batch
    Error error;
    Corpus corpus;
    Tokenizer colours = write_images(COUNT);
    CHECK_SUCCEEDS(open_corpus(&corpus, "images", DATA_AUTO, &colours, colours.vocab, &error));
    CHECK(corpus.record_tokens == RECORD && corpus.tokens == (int64_t)COUNT * RECORD);
    int32_t ids[COUNT][RECORD];
    CHECK_SUCCEEDS(corpus_read(ids[0], &corpus, 0, corpus.tokens, &error));
    for (int n = 0; n < COUNT; n++)
        for (int i = 0; i < RECORD; i++) CHECK_EQUAL(ids[n][i], i == 0 ? 200 : (n + i - 1) % 200);
    corpus_close(&corpus);

    CHECK_REFUSES(open_path(&corpus, "images", &error), "but the tokenizer is for text");
    CHECK_REFUSES(open_corpus(&corpus, NULL, DATA_AUTO, &colours, colours.vocab, &error),
                  "the built-in text: is not images");
    test_shell("for n in 270 271 272 273; do echo no > images/$n.png; done");
    CHECK_REFUSES(open_corpus(&corpus, "images", DATA_AUTO, &colours, colours.vocab, &error),
                  "images/270.png");
}

QUICK_TEST(batches_give_each_image_a_row) {
    enum { TRAINING = 8, SEQ_LEN = 4 };
    Error error;
    Corpus corpus;
    Tokenizer colours = write_images(11);
    CHECK_SUCCEEDS(open_corpus(&corpus, "images", DATA_AUTO, &colours, colours.vocab, &error));
    Batches batches = {.seq_len = SEQ_LEN, .seed = 1};
    Split validation;
    split_by_fraction(&batches.split, &validation, &corpus, 0.25);
    CHECK(validation.first == (int64_t)TRAINING * RECORD && validation.tokens == 3L * RECORD);
    for (int shuffled = 0; shuffled < 2; shuffled++) {
        int32_t inputs[TRAINING][SEQ_LEN];
        int32_t targets[TRAINING][SEQ_LEN];
        int32_t positions[TRAINING][SEQ_LEN];
        Rows rows = {inputs[0], targets[0], positions[0], TRAINING, SEQ_LEN};
        batches.shuffled = shuffled;
        CHECK_SUCCEEDS(batches_check(&batches, &error) &&
                       batches_fill(rows, &batches, TRAINING, &error));
        unsigned seen = 0;
        int moved = 0;
        for (int row = 0; row < TRAINING; row++) {
            CHECK_EQUAL(inputs[row][0], 200);
            for (int i = 0; i < SEQ_LEN; i++) CHECK_EQUAL(targets[row][i], targets[row][0] + i);
            seen |= 1U << targets[row][0];
            moved += targets[row][0] != row;
        }
        CHECK(seen == (1U << TRAINING) - 1 && (moved > 0) == shuffled);
    }
    batches.seq_len = PIXELS + 1;
    CHECK_REFUSES(batches_check(&batches, &error), "has 9 pixels, too few for a row of 10");
    batches.seq_len = PIXELS;
    split_by_fraction(&batches.split, &validation, &corpus, 0.95);
    CHECK_REFUSES(batches_check(&batches, &error), "too few images: training gets none");
    corpus_close(&corpus);
}

TEST(corpus_loss_on_images_is_the_mean_of_each_alone) {
    write_images(5);
    test_train("--layers 1 --image-size 3 --sample-every 0 --steps 20 --data images --out run");
    double sum = 0;
    for (int n = 0; n < 5; n++)
        sum += program_json_number(test_train("eval run --json --data images/%03d.png", n).out,
                                   NULL, "loss");
    const char *all = test_train("eval run --json --data images --batch 2").out;
    CHECK_NEAR(program_json_number(all, NULL, "loss"), sum / 5, 1e-5);
    CHECK_EQUAL(program_json_number(all, NULL, "tokens"), 5 * PIXELS);
    const char *starts = test_train("eval run --json --data images --seq-len 4").out;
    CHECK_EQUAL(program_json_number(starts, NULL, "tokens"), 5 * 4);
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
    int32_t positions[12];
    Rows rows = {inputs, targets, positions, .count = 4, .seq_len = 3};
    CHECK_SUCCEEDS(batches_fill(rows, &training, 1, &error));
    for (int i = 0; i < 12; i++) CHECK_EQUAL(positions[i], i % 3);
    CHECK_EQUAL(rows_scored_tokens(rows), 12);
    check_tokens(inputs, "defghiabcdef");
    check_tokens(targets, "efghijbcdefg");
    CHECK_SUCCEEDS(batches_check(&validation, &error));
    CHECK_SUCCEEDS(batches_fill(rows_slice(rows, 0, 2), &validation, 0, &error));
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
                int64_t position = batches_offset(&batches, epoch * rows + row);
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
            Batches batches = {{.tokens = STARTS + SEQ_LEN},
                               .seq_len = SEQ_LEN,
                               .shuffled = true,
                               .seed = vary_seed ? draw : 1};
            int64_t row = vary_seed ? 0 : draw * ROWS;
            counts[batches_offset(&batches, row)][batches_offset(&batches, row + 1) / SEQ_LEN]++;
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

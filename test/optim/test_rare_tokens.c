// Ids whose frequencies follow Zipf's law, in a shuffled order. A rare token's row of the table
// then shares its block with a frequent one's, unless the width is a multiple of 128, and gets a
// large gradient only now and then. It must stay as small as it does under fp32 AdamW.
#include "core/philox.h"
#include "data/checkpoint/safetensors.h"
#include "test/support/program.h"

typedef struct {
    int width, vocab;
    double beta1, beta2;
} Case;

typedef struct {
    double val_loss, largest_weight; // of the token table
} Ending;

static void write_zipf_ids(const char *path, int vocab) {
    enum { TOKENS = 100000, STRIDE = 1237 }; // a prime, so it shuffles any vocabulary here
    double *up_to = test_allocate(vocab, sizeof *up_to);
    for (int rank = 0; rank < vocab; rank++)
        up_to[rank] = (rank > 0 ? up_to[rank - 1] : 0) + 1.0 / (rank + 2);
    uint16_t *ids = test_allocate(TOKENS, sizeof *ids);
    for (int i = 0; i < TOKENS; i++) {
        double drawn = random_for_element((RandomKey){.seed = 1}, i) / 65536.0 * up_to[vocab - 1];
        int rank = 0;
        while (up_to[rank] < drawn) rank++;
        ids[i] = (uint16_t)(rank * STRIDE % vocab);
    }
    test_write_file(path, ids, TOKENS * sizeof *ids);
}

static double largest_token_weight(const char *path, int64_t count) {
    TensorSource file;
    Error error;
    float *table = test_allocate(count, sizeof *table);
    CHECK(safetensors_open(&file, path, NULL, &error));
    CHECK(source_read_floats(table, &file, source_find(&file, "wte.weight"), 0, count, &error));
    safetensors_close(&file);
    float largest = 0;
    for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(table[i]));
    return (double)largest;
}

static Ending train_on_ids(Case c, const char *preset) {
    test_train("--layers 1 --heads 2 --width %d --context 8 --batch 4 --data zipf.bin --vocab %d "
               "--beta1 %g --beta2 %g --steps 1200 --eval-every 0 --eval-batches 200 "
               "--save-every 0 --sample-every 0 --device cpu --threads 1 --optimizer %s --out run",
               c.width, c.vocab, c.beta1, c.beta2, preset);
    Ending ending = {
        program_json_number(test_read_file(NULL, "run/summary.json"), NULL, "val_loss"),
        largest_token_weight("run/latest/model.safetensors", c.width * c.vocab)};
    test_shell("rm -r run");
    return ending;
}

static bool stays_near(Ending found, Ending adamw) {
    return found.val_loss < adamw.val_loss + 0.1 && found.largest_weight < 4 * adamw.largest_weight;
}

// Returns AdamW's ending.
static Ending check_case(Case c) {
    static const char *const names[] = {"4bit", "minimal", "split"};
    write_zipf_ids("zipf.bin", c.vocab);
    Ending adamw = train_on_ids(c, "adamw");
    for (int i = 0; i < LENGTH(names); i++) {
        Ending found = train_on_ids(c, names[i]);
        CHECK_THAT(stays_near(found, adamw),
                   "%s ends at a loss of %.3f with a weight of %.2f, and adamw at %.3f with %.2f",
                   names[i], found.val_loss, found.largest_weight, adamw.val_loss,
                   adamw.largest_weight);
    }
    return adamw;
}

TEST(rare_tokens_stay_small_among_8000_ids) {
    check_case((Case){64, 8000, 0.9, 0.95});
}

TEST(rare_tokens_stay_small_where_4bit_paper_runs_away) {
    Case c = {64, 2000, 0.9, 0.95};
    Ending adamw = check_case(c);
    CHECK(!stays_near(train_on_ids(c, "4bit-paper"), adamw));
}

TEST(rare_tokens_stay_small_in_narrow_rows_with_a_long_memory) {
    check_case((Case){24, 3000, 0.9, 0.999});
    check_case((Case){48, 1000, 0.99, 0.999});
}

TEST(rare_tokens_stay_small_in_wide_rows_with_a_short_memory) {
    check_case((Case){96, 500, 0.8, 0.9});
    check_case((Case){128, 1000, 0.95, 0.98});
}

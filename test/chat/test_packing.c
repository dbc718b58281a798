// The store of chats, and the rows that they are packed into.
#include <sys/resource.h>

#include "data/chat/pack.h"
#include "test/chat/chat_rig.h"

enum { SEQ_LEN = 16 };

// `pattern` has an 'a' for each token of an answer. The ids count up from `first_id`.
static void add_chat(ChatStore *store, const char *pattern, int32_t first_id) {
    int32_t ids[64];
    bool is_answer[64];
    int64_t count = (int64_t)strlen(pattern);
    for (int32_t i = 0; i < count; i++) ids[i] = first_id + i, is_answer[i] = pattern[i] == 'a';
    Error error;
    CHECK_SUCCEEDS(chat_store_add(store, &(ChatTokens){{ids, count, count}, is_answer, 0, NULL},
                                  pattern, &error));
}

static Packing pack(ChatStore *store, bool is_shuffled, uint64_t seed) {
    Packing packing;
    Error error;
    PackRequest request = {0, store->count, is_shuffled, seed};
    CHECK_SUCCEEDS(packing_open(&packing, store, request, &error));
    return packing;
}

typedef struct {
    int32_t inputs[SEQ_LEN], targets[SEQ_LEN], positions[SEQ_LEN];
} Row;

static Row read_row(const Packing *packing, int64_t number) {
    Row row;
    Error error;
    Rows one = {row.inputs, row.targets, row.positions, 1, SEQ_LEN};
    CHECK_SUCCEEDS(packing_read_row(one, packing, number, &error));
    return row;
}

QUICK_TEST(chat_rows_hold_whole_chats_in_their_order) {
    enum { NO = NOT_SCORED };
    ChatStore store = chat_store_create(".", SEQ_LEN, false);
    add_chat(&store, "..aa.", 10);
    add_chat(&store, ".a..aa..", 20);
    add_chat(&store, ".........a", 30); // one place too many
    add_chat(&store, ".a", 40);
    Packing packing = pack(&store, false, 1);
    CHECK_EQUAL(packing.rows, 2);
    CHECK_EQUAL(packing.scored, 7);
    Row first = read_row(&packing, 0), second = read_row(&packing, 1);
    Row wanted = {{10, 11, 12, 20, 21, 22, 23, 24},
                  {NO, 12, 13, 21, NO, NO, 24, 25, NO, NO, NO, NO, NO, NO, NO, NO},
                  {0, 1, 2, 0, 1, 2, 3, 4}};
    CHECK(memcmp(&first, &wanted, sizeof wanted) == 0);
    CHECK_EQUAL(second.inputs[0], 30);
    CHECK_EQUAL(second.targets[9], 41);
    packing_close(&packing);
    chat_store_close(&store);
}

QUICK_TEST(chat_that_is_too_long_keeps_whole_answers_or_is_left_out) {
    ChatStore store = chat_store_create(".", SEQ_LEN, false);
    add_chat(&store, "....................aa", 100); // no answer begins within a row
    add_chat(&store, "..............aaaa", 200);     // none ends
    add_chat(&store, "..aa..aaa......aaa", 300);
    add_chat(&store, "...............aa.....", 400); // it just fits
    add_chat(&store, "....", 500);
    CHECK_EQUAL(store.too_long.count, 2);
    CHECK_EQUAL(store.cut.count, 1);
    CHECK_EQUAL(store.unanswered.count, 1);
    CHECK_EQUAL(store.longest, 21);
    Packing packing = pack(&store, false, 1);
    CHECK_EQUAL(packing.rows, 2);
    CHECK_EQUAL(packing.scored, 5 + 2);
    CHECK_EQUAL(read_row(&packing, 0).targets[7], 308);
    CHECK_EQUAL(read_row(&packing, 0).inputs[8], 0);
    CHECK_EQUAL(read_row(&packing, 1).targets[SEQ_LEN - 1], 416);
    packing_close(&packing);
    chat_store_close(&store);
}

static void add_many(ChatStore *store, int32_t count) {
    for (int32_t i = 0; i < count; i++) add_chat(store, &"............a"[i % 11], 1 + 16 * i);
    Error error;
    CHECK_SUCCEEDS(chat_store_finish(store, &error));
}

static void check_each_once(const Packing *packing, int32_t count) {
    char *seen = test_allocate(count, 1);
    for (int64_t number = 0; number < packing->rows; number++) {
        Row row = read_row(packing, number);
        for (int i = 0; i < SEQ_LEN; i++)
            if (row.targets[i] != NOT_SCORED) seen[(row.targets[i] - 1) / 16]++;
    }
    for (int32_t i = 0; i < count; i++) CHECK_EQUAL(seen[i], 1);
}

QUICK_TEST(chat_shuffled_rows_are_fuller_and_have_each_chat_once) {
    enum { COUNT = 1000 };
    ChatStore store = chat_store_create(".", SEQ_LEN, false);
    add_many(&store, COUNT);
    Packing in_order = pack(&store, false, 1), one = pack(&store, true, 1);
    Packing other = pack(&store, true, 2);
    check_each_once(&one, COUNT);
    CHECK(one.rows < in_order.rows && one.places > one.rows * SEQ_LEN * 9 / 10);
    CHECK(read_row(&one, 0).inputs[0] != read_row(&other, 0).inputs[0]);
    packing_close(&in_order), packing_close(&one), packing_close(&other);
    chat_store_close(&store);
}

static int64_t peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * KIB;
}

// Their tokens take 32 MB, and each of the two indexes 16 MB.
TEST(chat_memory_is_flat_over_a_million_chats) {
    enum { COUNT = 1000000 };
    int64_t before = peak_bytes();
    ChatStore store = chat_store_create(".", SEQ_LEN, false);
    add_many(&store, COUNT);
    Packing packing = pack(&store, true, 1);
    CHECK_THAT(peak_bytes() - before < 10 * MIB, "it took %lld bytes",
               (long long)(peak_bytes() - before));
    check_each_once(&packing, COUNT);
    packing_close(&packing);
    chat_store_close(&store);
}

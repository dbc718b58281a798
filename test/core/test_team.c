// The team does each item once, and does not wait for a thread that has taken none.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/team.h"
#include "test/support/test.h"

enum { MOST_ITEMS = 300 };

// Plain memory, so that ThreadSanitizer checks the hand-over in both directions.
typedef struct {
    int *visits;
} Tally;

static void visit(const void *context, int64_t item) {
    CHECK(team_thread_number() < team_size());
    ((const Tally *)context)->visits[item]++;
}

static void check_loop(int64_t count) {
    int visits[MOST_ITEMS + 1] = {0};
    team_for(count, visit, &(Tally){visits});
    for (int i = 0; i <= MOST_ITEMS; i++) CHECK_EQUAL(visits[i], i < count);
}

static void *check_loops(void *unused) {
    for (int loop = 0; loop < 3000; loop++) check_loop(loop % 2 ? loop % 7 : loop % MOST_ITEMS);
    return unused;
}

QUICK_TEST(team_does_each_item_once_at_any_size) {
    static const int sizes[] = {1, 2, 9, 3, 1};
    for (int i = 0; i < LENGTH(sizes); i++) {
        team_resize(sizes[i]);
        CHECK_EQUAL(team_size(), sizes[i]);
        check_loops(NULL);
    }
}

static void run_inner_loop(const void *context, int64_t item) {
    (void)context;
    check_loop(item);
}

QUICK_TEST(team_takes_loops_from_within_loops_and_from_other_threads) {
    team_resize(3);
    pthread_t other;
    CHECK(pthread_create(&other, NULL, check_loops, NULL) == 0);
    for (int loop = 0; loop < 100; loop++) team_for(20, run_inner_loop, NULL);
    CHECK(pthread_join(other, NULL) == 0);
    team_resize(1);
}

static atomic_int arrivals;

// No item ends before all have begun, so each needs a thread of its own. The workers' then last
// long enough for the caller to fall asleep.
static void meet(const void *context, int64_t item) {
    (void)context, (void)item;
    arrivals++;
    while (arrivals < team_size()) clock_sleep_ms(0.1);
    if (team_thread_number() > 0) clock_sleep_ms(20);
}

QUICK_TEST(team_wakes_sleeping_workers_and_a_sleeping_caller) {
    alarm(60); // a lost wake-up would hang
    team_resize(4);
    for (int round = 0; round < 3; round++) {
        clock_sleep_ms(20);
        arrivals = 0;
        team_for(team_size(), meet, NULL);
        CHECK_EQUAL(arrivals, 4);
    }
    team_resize(1);
}

// A child of fork has no workers at all, as if other programs had their cores for ever.
TEST(team_finishes_without_its_workers) {
    team_resize(4);
    clock_sleep_ms(200); // they sleep, and hold no lock
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        check_loop(MOST_ITEMS);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

// Spinning would use all of the second. Other programs can only lower this figure.
TEST(team_uses_no_processor_time_while_idle) {
    team_resize(3);
    check_loop(MOST_ITEMS);
    clock_t start = clock();
    clock_sleep_ms(1000);
    CHECK(clock() - start < CLOCKS_PER_SEC / 10);
}

// The progress line, on a made-up clock.
#include <fcntl.h>
#include <unistd.h>

#include "cli/run/progress.h"
#include "test/support/test.h"

// Returns what end_capture needs.
static int begin_capture(void) {
    int original = dup(STDERR_FILENO);
    int file = open("stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(original >= 0 && file >= 0 && dup2(file, STDERR_FILENO) >= 0);
    close(file);
    return original;
}

static const char *end_capture(int original) {
    ProgressStyle style_for_file = progress_style(false);
    dup2(original, STDERR_FILENO);
    close(original);
    CHECK_EQUAL(style_for_file, PROGRESS_LOG);
    return test_read_file(NULL, "stderr");
}

// What stderr gets from steps of `step_ms` each. A step's loss is its number, but NaN in step 103.
static const char *shown(Progress progress, double step_ms) {
    int original = begin_capture();
    for (int64_t step = progress.first_step; step <= progress.last_step; step++)
        progress_update(&progress, step, step == 103 ? (double)NAN : (double)step,
                        progress.start_ms + step_ms * (double)(step - progress.first_step + 1));
    return end_capture(original);
}

static Progress resumed_run(ProgressStyle style, int64_t last_step) {
    return (Progress){.style = style,
                      .steps = 5000,
                      .first_step = 101,
                      .last_step = last_step,
                      .tokens_per_step = 768,
                      .start_ms = 12345};
}

QUICK_TEST(progress_logs_plain_lines_now_and_then) {
    const char *found = shown(resumed_run(PROGRESS_LOG, 108), 2000);
    CHECK_THAT(
        strcmp(found,
               "step 101/5000  loss 101.0000  384 tokens/s  14s left\n"
               "step 106/5000  loss 104.2500  384 tokens/s  4s left  (loss: mean of 4 finite)\n"
               "step 108/5000  loss 107.5000  384 tokens/s  16s in all  (loss: mean of 2)\n") == 0,
        "%s", found);
    found = shown(resumed_run(PROGRESS_LOG, 104), 1234000);
    CHECK_CONTAINS(found, "1h 01m left");
    CHECK_CONTAINS(found, "41m 08s left");
}

QUICK_TEST(progress_rewrites_one_line_on_a_terminal) {
    const char *found = shown(resumed_run(PROGRESS_TERMINAL, 108), 50);
    CHECK_THAT(strcmp(found, "\rstep 101/5000  loss 101.0000  15360 tokens/s  0s left\033[K"
                             "\rstep 106/5000  loss 104.2500  15360 tokens/s  0s left  (loss: mean "
                             "of 4 finite)\033[K"
                             "\r\033[Kstep 108/5000  loss 107.5000  15360 tokens/s  0s in all  "
                             "(loss: mean of 2)\n") == 0,
               "%s", found);

    Progress wide = resumed_run(PROGRESS_TERMINAL, 102);
    wide.steps = wide.tokens_per_step = INT64_MAX;
    CHECK_EQUAL(strcspn(shown(wide, 50) + 1, "\033"), 79); // an unknown width counts as 80
}

QUICK_TEST(progress_is_silent_when_quiet) {
    CHECK_EQUAL(strlen(shown(resumed_run(progress_style(true), 108), 2000)), 0);
}

// What stderr gets while 100 MiB are read, at an even pace.
static const char *shown_of_reading(ProgressStyle style, double total_ms) {
    ReadingProgress progress = {.style = style, .start_ms = 7};
    int original = begin_capture();
    for (int i = 0; i <= 100; i++)
        progress_of_reading(&progress, i * MIB, 100 * MIB, 7 + total_ms * i / 100);
    return end_capture(original);
}

QUICK_TEST(progress_of_reading_shows_only_a_long_wait) {
    const char *found = shown_of_reading(PROGRESS_LOG, 20000);
    CHECK_THAT(strcmp(found, "reading    [....................] 3% of 100.0 MiB  19s left\n"
                             "reading    [##########..........] 53% of 100.0 MiB  9s left\n") == 0,
               "%s", found);
    CHECK(shown_of_reading(PROGRESS_TERMINAL, 400)[0] == '\0');
    CHECK(shown_of_reading(PROGRESS_QUIET, 20000)[0] == '\0');
    CHECK_CONTAINS(shown_of_reading(PROGRESS_TERMINAL, 1000), "\rreading    [###############..");
}

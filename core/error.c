#include "core/error.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/clock.h"

static bool notices_are_off;
static bool status_is_shown;
static int rank;

bool error_set(Error *error, const char *format, ...) {
    Error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
    return false;
}

void status_line_show(const char *text) {
    if (rank > 0) return;
    if (status_is_shown || text[0]) fprintf(stderr, "\r%s\033[K", text);
    status_is_shown = text[0] != '\0';
}

// Messages quote names from files and flags, so control codes are replaced: a message stays one
// line and cannot steer the terminal.
__attribute__((format(printf, 2, 0))) static void print_line(const char *prefix, const char *format,
                                                             va_list arguments) {
    char line[2 * sizeof(Error)];
    vsnprintf(line, sizeof line, format, arguments);
    for (unsigned char *c = (unsigned char *)line; *c; c++) {
        if (*c < ' ' || *c == 0x7f) *c = '?';
        if (*c == 0xc2 && (c[1] & 0xe0) == 0x80) c[0] = c[1] = '?'; // U+0080 to U+009F
    }
    status_line_show("");
    fprintf(stderr, "%s%s\n", prefix, line);
}

// The launcher ends this rank with SIGTERM, which training would take as a request to save.
static void let_first_rank_fail(void) {
    enum { PATIENCE_MS = 3000 };
    signal(SIGTERM, SIG_DFL);
    for (double start_ms = clock_ms(); clock_ms() - start_ms < PATIENCE_MS;) clock_sleep_ms(100);
}

__attribute__((format(printf, 1, 0))) static void print_error(const char *format,
                                                              va_list arguments) {
    char prefix[48] = "train: error: ";
    if (rank > 0) {
        let_first_rank_fail();
        snprintf(prefix, sizeof prefix, "train: error: rank %d: ", rank);
    }
    print_line(prefix, format, arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    exit(EXIT_USAGE);
}

void warning(const char *format, ...) {
    if (rank > 0) return;
    va_list arguments;
    va_start(arguments, format);
    print_line("train: warning: ", format, arguments);
    va_end(arguments);
}

void notice(const char *format, ...) {
    if (notices_are_off || rank > 0) return;
    va_list arguments;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

void notice_set_quiet(bool quiet) {
    notices_are_off = quiet;
}

void error_set_rank(int number) {
    rank = number;
}

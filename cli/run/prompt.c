#include "cli/run/prompt.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/flags/flags.h"
#include "core/heap.h"
#include "data/text_reader.h"

#define ADVICE "give another, or --prompt '' to leave stdin unread"
enum { WAIT_SECONDS = 3, MAX_MIB = 1, MAX_BYTES = MAX_MIB * MIB };

// A script may only have inherited its stdin: a file that it is itself part way through, or a pipe
// from ssh or a job's runner, which stays open and silent.
static bool stdin_has_prompt(void) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0) return false;
    if (S_ISREG(status.st_mode)) return lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
    if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode)) return false;
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1000 * WAIT_SECONDS) > 0) return true;
    warning("nothing came through stdin in %d seconds, so the prompt is empty; --prompt - waits "
            "for it, and --prompt '' does not",
            WAIT_SECONDS);
    return false;
}

static bool cannot_read(Error *error) {
    return error_set(error, "cannot read the prompt from stdin: %s; " ADVICE, strerror(errno));
}

static bool copy_stdin(const File *copy, Error *error) {
    char *stored = heap_allocate(MAX_BYTES + 1, 1);
    int64_t bytes = (int64_t)fread(stored, 1, MAX_BYTES + 1, stdin);
    bool ok =
        (!ferror(stdin) || cannot_read(error)) &&
        (bytes <= MAX_BYTES ||
         error_set(error, "the prompt on stdin is above the limit of %d MiB; " ADVICE, MAX_MIB)) &&
        file_write(copy, stored, bytes, error);
    free(stored);
    return ok;
}

static bool decode(char **prompt, const File *copy, Error *error) {
    char *path = heap_format("/proc/self/fd/%d", copy->descriptor);
    TextReader reader;
    bool ok = text_reader_open(&reader, path, false, error);
    **prompt = '\0';
    while (ok && reader.offset < reader.file.bytes) {
        ok = text_reader_next_piece(&reader, error) ||
             error_set(error, "the prompt on stdin has a NUL, so it is not text; " ADVICE);
        if (!ok) break;
        char *longer = heap_format("%s%.*s", *prompt, (int)reader.piece.bytes, reader.piece.start);
        free(*prompt);
        *prompt = longer;
    }
    text_reader_close(&reader);
    free(path);
    return ok;
}

bool prompt_take_stdin(Settings *settings, Error *error) {
    bool is_given = settings_given(settings, &settings->prompt);
    if (is_given ? strcmp(settings->prompt, "-") != 0 : !stdin_has_prompt()) return true;
    if (isatty(STDIN_FILENO)) notice("reading the prompt from the terminal; end it with Ctrl-D");
    File copy = {.path = "the copy of stdin", .descriptor = memfd_create("prompt", MFD_CLOEXEC)};
    if (copy.descriptor < 0) return cannot_read(error);
    bool ok = copy_stdin(&copy, error) && decode(&settings->prompt, &copy, error);
    file_close(&copy);
    size_t bytes = strlen(settings->prompt);
    if (bytes > 0 && settings->prompt[bytes - 1] == '\n') settings->prompt[bytes - 1] = '\0';
    return ok;
}

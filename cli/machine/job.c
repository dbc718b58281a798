#include "cli/machine/job.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/flags/flag_value.h"
#include "cli/machine/signals.h"
#include "core/heap.h"
#include "core/io/crc32.h"

#define SAME_FLAGS_ADVICE "give every rank the same command line, and the same files"

static int ranks_on_machine = 1, ranks_on_cores = 1;

double job_sum(double value) {
    if (ranks().count > 1) ranks_all_reduce(&value, 1, SUM_OF_DOUBLES);
    return value;
}

bool job_any(bool condition) {
    return job_sum(condition) > 0;
}

void job_wait_for_all(void) {
    job_sum(0);
}

bool job_broadcast_bool(bool condition) {
    if (ranks().count > 1) ranks_broadcast(&condition, sizeof condition);
    return condition;
}

void job_broadcast_bytes(char **data, int64_t *bytes) {
    if (ranks().count == 1) return;
    ranks_broadcast(bytes, sizeof *bytes);
    if (!ranks_is_first()) {
        free(*data);
        *data = heap_allocate(*bytes + 1, 1);
    }
    if (*bytes > 0) ranks_broadcast(*data, *bytes);
}

void job_broadcast_text(char **text) {
    int64_t bytes = *text ? (int64_t)strlen(*text) + 1 : 0;
    job_broadcast_bytes(text, &bytes);
    if (bytes > 0) return;
    free(*text);
    *text = NULL;
}

bool job_is_asked_to_stop(void) {
    return job_any(signals_ask_to_stop());
}

// True on the lowest of the ranks on which the condition holds.
static bool is_lowest_with(bool condition) {
    float claim = condition ? (float)(ranks().count - ranks().number) : 0;
    float best_claim = claim;
    ranks_all_reduce(&best_claim, 1, LARGEST_OF_FLOATS);
    return condition && claim == best_claim;
}

// A sum carries the message, since a broadcast starts only from rank 0.
bool job_all_succeed(bool ok, Error *error) {
    if (ranks().count == 1 || !job_any(!ok)) return ok;
    bool speaks = is_lowest_with(!ok);
    if (speaks && !ranks_is_first())
        error_set(error, "rank %d: %s", ranks().number, error->message);
    double letters[sizeof error->message] = {0};
    for (int i = 0; speaks && error->message[i]; i++) letters[i] = error->message[i];
    ranks_all_reduce(letters, LENGTH(letters), SUM_OF_DOUBLES);
    for (int i = 0; i < LENGTH(letters); i++) error->message[i] = (char)letters[i];
    return false;
}

// ---- Ranks that differ ----

// Only the lowest rank that differs reports it. The rest wait here until its failure ends the job.
static void refuse_difference(const char *what, const char *value, const char *first,
                              const char *advice) {
    bool differs = strcmp(first, value) != 0;
    if (!job_any(differs)) return;
    if (is_lowest_with(differs))
        fail("%s is %s on rank %d, but %s on rank 0; %s", what, value, ranks().number, first,
             advice);
    job_wait_for_all();
}

void job_check_same(const char *what, const char *value, const char *advice) {
    if (ranks().count == 1) return;
    char *first = heap_format("%s", value);
    job_broadcast_text(&first);
    refuse_difference(what, value, first ? first : "", advice);
    free(first);
}

// A new string.
static char *list_text(const TextList *list) {
    return list->count > 0 ? text_list_join(list, ", ") : heap_format("not given");
}

// A command line as text: a name, a value, the next name and so on, each with its NUL.
typedef struct {
    char *text;
    int64_t bytes;
} Entries;

// Frees the string.
static void add_entry(Entries *entries, char *string) {
    int64_t bytes = (int64_t)strlen(string) + 1;
    entries->text = heap_resize(entries->text, entries->bytes + bytes, 1);
    memcpy(entries->text + entries->bytes, string, (size_t)bytes);
    entries->bytes += bytes;
    free(string);
}

static char *value_text(const Settings *settings, const Flag *flag) {
    if (flag_is_repeatable(flag)) return list_text(flag_field(settings, flag));
    if (flag_origin(settings, flag) == ORIGIN_NONE) return heap_format("not given");
    return flag_value_text(settings, flag);
}

static Entries shared_entries(const Settings *settings) {
    Entries entries = {0};
    add_entry(&entries, heap_format("the command"));
    add_entry(&entries, heap_format("%s", commands[settings->command].name));
    add_entry(&entries, heap_format("the operand"));
    add_entry(&entries, list_text(&settings->operands));
    for (const Flag *flag = flags; flag < flags + flag_count; flag++) {
        const void *field = flag_field(settings, flag);
        if (flag->group == GROUP_MACHINE || field == &settings->disk_dir ||
            field == &settings->quiet)
            continue;
        add_entry(&entries, heap_format("--%s", flag->name));
        add_entry(&entries, value_text(settings, flag));
    }
    return entries;
}

// The start of the entry that holds byte `at`.
static int64_t entry_start(Entries entries, int64_t at) {
    while (at > 0 && entries.text[at - 1] != '\0') at--;
    return larger(at, 0);
}

// Finds the first value that differs from rank 0's. If none does, it ends at the last, which is
// equal.
static void check_same_command_line(const Settings *settings) {
    Entries own = shared_entries(settings), first = shared_entries(settings);
    job_broadcast_bytes(&first.text, &first.bytes);
    int64_t at = 0, last = smaller(own.bytes, first.bytes) - 1;
    while (at < last && own.text[at] == first.text[at]) at++;
    int64_t value = entry_start(own, at), name = entry_start(own, value - 1);
    refuse_difference(own.text + name, own.text + value, first.text + value, SAME_FLAGS_ADVICE);
    free(own.text);
    free(first.text);
}

// ---- Joining ----

// A launcher gives ranks their own cores, or a socket for several, or leaves them all unbound.
static int count_ranks_on_cores(void) {
    struct {
        char machine[256];
        cpu_set_t cores;
    } place = {0};
    gethostname(place.machine, sizeof place.machine);
    sched_getaffinity(0, sizeof place.cores, &place.cores);
    double *places = heap_allocate(ranks().count, sizeof(double));
    places[ranks().number] = crc32_extend(0, &place, sizeof place);
    ranks_all_reduce(places, ranks().count, SUM_OF_DOUBLES);
    int count = 0;
    for (int rank = 0; rank < ranks().count; rank++)
        count += places[rank] == places[ranks().number];
    free(places);
    return (int)smaller(count, ranks().local_count);
}

bool job_join(const Settings *settings) {
    if (ranks().count == 1) return true;
    check_same_command_line(settings);
    Command command = settings->command;
    if (settings->help || settings->version ||
        (command != COMMAND_TRAIN && command != COMMAND_COMPARE && command != COMMAND_EVAL)) {
        bool is_first = ranks_is_first();
        ranks_close(); // the others may go
        return is_first;
    }
    ranks_on_machine = ranks().local_count;
    ranks_on_cores = count_ranks_on_cores();
    return true;
}

int job_ranks_on_machine(void) {
    return ranks_on_machine;
}

int job_ranks_on_cores(void) {
    return ranks_on_cores;
}

#include "cli/machine/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/ranks.h"

static atomic_bool stop_is_asked; // a signal may arrive on any thread
static atomic_bool is_silent;     // a launcher hands a signal to every rank

void signals_prepare(void) {
    signal(SIGXFSZ, SIG_IGN);
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

void signals_survive_closed_pipes(void) {
    signal(SIGPIPE, SIG_IGN);
}

static void ask_to_stop(int number) {
    static const char message[] = "\nstopping after this step; a second signal stops at once\n";
    // A closing terminal may hang up twice, or a scheduler warn twice: neither forces an exit.
    if (!atomic_exchange(&stop_is_asked, true)) {
        if (is_silent || write(STDERR_FILENO, message, sizeof message - 1) < 0) return;
    } else if (number == SIGINT || number == SIGTERM) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

// `ulimit -t` sets both limits, and at the hard one the kernel kills without a warning. A lower
// soft limit brings SIGXCPU first.
static void ask_for_warning_of_cpu_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_CPU, &limit) != 0 || limit.rlim_max == RLIM_INFINITY ||
        limit.rlim_cur < limit.rlim_max)
        return;
    limit.rlim_cur -= (limit.rlim_max + 9) / 10;
    setrlimit(RLIMIT_CPU, &limit);
}

void signals_protect_run(void) {
    // Launchers forward the two user signals, and kill nothing after them.
    static const int warnings[] = {SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM, SIGPWR};
    struct sigaction action = {.sa_handler = ask_to_stop, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    is_silent = !ranks_is_first();
    for (int i = 0; i < LENGTH(warnings); i++) sigaction(warnings[i], &action, NULL);
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, NULL); // nohup ignores it
    ask_for_warning_of_cpu_limit();
}

bool signals_ask_to_stop(void) {
    return atomic_load(&stop_is_asked);
}

// ---- Interrupting an answer

static atomic_bool is_interrupted;
static struct sigaction former_action;

static void note_interrupt(int number) {
    (void)number;
    atomic_store(&is_interrupted, true);
}

void signals_catch_interrupt(void) {
    struct sigaction action = {.sa_handler = note_interrupt,
                               .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    atomic_store(&is_interrupted, false);
    sigaction(SIGINT, &action, &former_action);
}

void signals_release_interrupt(void) {
    sigaction(SIGINT, &former_action, NULL);
}

bool signals_were_interrupted(void) {
    return atomic_load(&is_interrupted);
}

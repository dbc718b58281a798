#include "cli/run/run.h"

#include <float.h>
#include <math.h>

#include "cli/flags/resolve.h"
#include "cli/machine/job.h"

int64_t run_last_step(const Settings *settings) {
    int64_t steps = settings->schedule.steps;
    return settings->stop_after ? smaller(settings->stop_after, steps) : steps;
}

bool run_is_out_of_patience(const Run *run) {
    const Settings *settings = run->settings;
    return settings->patience > 0 && run->scores.since_best >= settings->patience &&
           run->step < settings->schedule.steps;
}

bool run_is_finished(const Run *run) {
    return run->step >= run->settings->schedule.steps || run_is_out_of_patience(run);
}

bool run_is_due(const Run *run, int64_t interval) {
    return run_is_finished(run) || (interval && run->step % interval == 0);
}

int64_t run_rows_per_step(const Settings *settings) {
    return ranks().count * settings->batch * settings->accumulate;
}

// The rows that are done count in epochs of today's row length, so that a resume with nothing
// changed arrives at the same number.
void run_count_steps(Settings *settings, const Batches *batches, int64_t steps_done) {
    if (settings->epochs == 0) return;
    double per_epoch = (double)batches_rows_per_epoch(batches);
    double wanted = ceil(settings->epochs * per_epoch * (1 - 4 * DBL_EPSILON));
    double done = round(batches_epochs_before(batches, batches->origin_row) * per_epoch);
    double steps =
        (double)steps_done + ceil(fmax(wanted - done, 0) / (double)run_rows_per_step(settings));
    double most = flag_of_field(settings, &settings->schedule.steps)->range.most;
    if (steps > most)
        fail_usage("--epochs %g takes %.0f steps, and the limit is %.0f; give fewer",
                   settings->epochs, steps, most);
    settings_set_steps(settings, (int64_t)steps);
}

bool run_on_first_rank(bool (*task)(Run *run, Error *error), Run *run, Error *error) {
    bool ok = false;
    if (ranks_is_first()) {
        ok = task(run, error);
        optimizer_stop_serving(run->engine.optimizer);
    } else {
        optimizer_serve(run->engine.optimizer);
    }
    if (job_broadcast_bool(ok)) return true;
    ranks_broadcast(error, sizeof *error);
    return false;
}

static bool check_finite(Run *run, Error *error) {
    return source_check_finite(optimizer_weights(run->engine.optimizer), error) &&
           source_check_finite(optimizer_state(run->engine.optimizer), error);
}

bool run_check_finite(Run *run, Error *error) {
    return run_on_first_rank(check_finite, run, error);
}

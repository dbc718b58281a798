#include "cli/run/scores.h"

#include <math.h>

// Of the best loss: a rise that counts at once, and one that counts the second time.
#define STEEP_RISE 0.05
#define GENTLE_RISE 0.01

Scores scores_none(void) {
    Score none = {0, (double)NAN};
    return (Scores){.best = none, .last = none, .basis = BASIS_UNKNOWN, .initial_loss = none.loss};
}

void scores_add(Scores *scores, Score score, bool was_due) {
    scores->last = score;
    if (isfinite(score.loss) && (scores->best.step == 0 || score.loss < scores->best.loss)) {
        scores->best = score;
        scores->since_best = 0;
    } else if (was_due) {
        scores->since_best++;
    }
}

bool scores_have_turned_upward(const Scores *scores) {
    double rise = scores->since_best > 1 ? GENTLE_RISE : STEEP_RISE;
    return scores->last.loss > (1 + rise) * scores->best.loss;
}

void scores_write(JsonWriter *writer, const Scores *scores) {
    json_write_integer(writer, "best_step", scores->best.step);
    json_write_double(writer, "best_loss", scores->best.loss);
    json_write_integer(writer, "last_step", scores->last.step);
    json_write_double(writer, "last_loss", scores->last.loss);
    json_write_integer(writer, "since_best", scores->since_best);
    json_write_integer(writer, "basis", scores->basis);
    json_write_double(writer, "initial_loss", scores->initial_loss);
    json_write_bool(writer, "initial_compares", scores->initial_compares);
}

static bool read_loss(double *loss, const Json *object, const char *key, Error *error) {
    const Json *value = json_find(object, key);
    *loss = (double)NAN;
    return (value && value->type == JSON_NULL) || json_get_double(loss, object, key, error);
}

bool scores_read(Scores *scores, const Json *object, Error *error) {
    return json_get_integer(&scores->best.step, object, "best_step", 0, INT32_MAX, error) &&
           read_loss(&scores->best.loss, object, "best_loss", error) &&
           json_get_integer(&scores->last.step, object, "last_step", 0, INT32_MAX, error) &&
           read_loss(&scores->last.loss, object, "last_loss", error) &&
           json_get_integer(&scores->since_best, object, "since_best", 0, INT32_MAX, error) &&
           json_get_integer(&scores->basis, object, "basis", BASIS_UNKNOWN, UINT32_MAX, error) &&
           read_loss(&scores->initial_loss, object, "initial_loss", error) &&
           json_get_bool(&scores->initial_compares, object, "initial_compares", error);
}

#include "cli/run/evaluate.h"

#include <inttypes.h>
#include <math.h>

#include "cli/machine/job.h"

bool evaluate_check(const Split *split, Error *error) {
    if (split->tokens >= 2) return true;
    return error_set(error, "%s: too little text for %s: it gets %" PRId64 " token%s and needs 2",
                     split->corpus->name, split->purpose, split->tokens, plural(split->tokens));
}

// Until the end, total->loss is a sum.
static void score(Evaluation *total, const Engine *engine, const Pass *pass) {
    pass_forward(pass);
    pass_loss(pass);
    pass->backend->synchronize();
    total->loss += engine_loss_sum(engine, pass_tokens(pass));
    total->tokens += rows_scored_tokens(pass_rows(pass));
}

bool evaluate(Evaluation *result, const Engine *engine, const Split *split, int64_t most_batches,
              Error *error) {
    int64_t batch = engine->activations.rows;
    int64_t record = split->record_tokens;
    int64_t length = engine->activations.seq_len;
    if (record > 0) length = smaller(length, record - 1);
    int64_t stride = record > 0 ? record : length;
    int64_t windows = record > 0 ? split->tokens / record : (split->tokens - 1) / length;
    bool reads_all = most_batches == 0 || most_batches > windows / batch;
    int64_t rows = reads_all ? windows : most_batches * batch;
    double spacing = reads_all ? 1 : (double)windows / (double)rows;

    Evaluation total = {0};
    bool ok = true;
    for (int64_t first = ranks().number * batch; ok && first < rows;
         first += ranks().count * batch) {
        Pass pass = engine_pass(engine, smaller(batch, rows - first), length);
        for (int64_t row = 0; ok && row < pass.rows; row++)
            ok = rows_read(pass_rows(&pass), row, split,
                           (int64_t)((double)(first + row) * spacing) * stride, error);
        if (ok) score(&total, engine, &pass);
    }
    Pass last = engine_pass(engine, 1, (split->tokens - 1) % length);
    if (ok && reads_all && record == 0 && last.seq_len > 0 && ranks().number == ranks().count - 1) {
        ok = rows_read(pass_rows(&last), 0, split, windows * length, error);
        if (ok) score(&total, engine, &last);
    }
    if (!job_all_succeed(ok, error)) return false;
    total.tokens = (int64_t)job_sum((double)total.tokens);
    total.loss = job_sum(total.loss) / (double)total.tokens;
    if (isnan(total.loss)) total.loss = (double)NAN; // one with its sign set prints as -nan
    *result = total;
    return true;
}

bool evaluate_is_finite(const Engine *engine) {
    Evaluation total = {0};
    Pass pass = engine_pass(engine, engine->activations.rows, engine->activations.seq_len);
    score(&total, engine, &pass);
    return isfinite(job_sum(total.loss));
}

// Sequential rows lie end to end from offset 0. A shuffled epoch also lays its rows end to end,
// but from a random first offset, and visits them in a random order. Images get a row each.
// Chats are packed into rows already, and those are visited as images are.
#include "data/batches.h"

#include <inttypes.h>

#include "data/shuffle.h"

static bool check_images(const Split *split, int64_t seq_len, Error *error) {
    int64_t pixels = split->record_tokens - 1;
    if (seq_len > pixels)
        return error_set(error,
                         "%s: an image has %" PRId64 " pixel%s, too few for a row of %" PRId64
                         "; lower --seq-len",
                         split->corpus->name, pixels, plural(pixels), seq_len);
    return split->tokens > 0 ||
           error_set(error, "%s: too few images: %s gets none; add some, or change --val-fraction",
                     split->corpus->name, split->purpose);
}

bool batches_check(const Batches *batches, Error *error) {
    const Split *split = &batches->split;
    if (split->packing) return true; // it has been checked as it was packed
    if (split->record_tokens > 0) return check_images(split, batches->seq_len, error);
    if (split->tokens > batches->seq_len) return true;
    bool is_part = split->tokens < split->corpus->tokens;
    return error_set(error,
                     "%s: too little text: %s has %" PRId64 " token%s, but one row needs %" PRId64
                     "; add text%s or lower --seq-len",
                     split->corpus->name, split->purpose, split->tokens, plural(split->tokens),
                     batches->seq_len + 1, is_part ? ", change --val-fraction" : "");
}

int64_t batches_rows_per_epoch(const Batches *batches) {
    if (batches->split.record_tokens > 0)
        return batches->split.tokens / batches->split.record_tokens;
    if (!batches->shuffled) return (batches->split.tokens - 1) / batches->seq_len;
    // Leave room for the first offset to be anywhere within one row.
    return larger(batches->split.tokens / batches->seq_len - 1, 1);
}

static int64_t row_stride(const Batches *batches) {
    return batches->split.record_tokens > 0 ? batches->split.record_tokens : batches->seq_len;
}

// Only sequential text can go on from a token at which none of an epoch's own rows begins.
static bool is_in_text_order(const Batches *batches) {
    return !batches->shuffled && batches->split.record_tokens == 0;
}

static int64_t rows_left_at_origin(const Batches *batches) {
    int64_t token = batches->origin.token, stride = row_stride(batches);
    if (is_in_text_order(batches)) return larger(batches->split.tokens - 1 - token, 0) / stride;
    return larger(batches_rows_per_epoch(batches) - token / stride, 0);
}

DataPlace batches_place(const Batches *batches, int64_t row) {
    DataPlace origin = batches->origin;
    int64_t since = row - batches->origin_row, stride = row_stride(batches);
    int64_t beyond = since - rows_left_at_origin(batches);
    if (beyond < 0) return (DataPlace){origin.epoch, origin.token + since * stride};
    int64_t rows = batches_rows_per_epoch(batches);
    return (DataPlace){origin.epoch + 1 + beyond / rows, beyond % rows * stride};
}

double batches_epochs_before(const Batches *batches, int64_t row) {
    DataPlace place = batches_place(batches, row);
    int64_t rows_done = place.token / row_stride(batches);
    return (double)place.epoch + (double)rows_done / (double)batches_rows_per_epoch(batches);
}

int64_t batches_offset(const Batches *batches, int64_t row) {
    DataPlace place = batches_place(batches, row);
    if (is_in_text_order(batches)) return place.token;
    int64_t rows = batches_rows_per_epoch(batches), epoch = place.epoch;
    int64_t index = place.token / row_stride(batches);
    if (batches->shuffled) index = shuffle_item(index, rows, batches->seed, epoch);
    if (batches->split.record_tokens > 0) return index * batches->split.record_tokens;
    int64_t first_offsets = batches->split.tokens - rows * batches->seq_len;
    int64_t first = shuffle_extra(batches->seed, epoch) % first_offsets;
    return first + index * batches->seq_len;
}

bool batches_fill(Rows rows, const Batches *batches, int64_t first_row, Error *error) {
    for (int64_t row = 0; row < rows.count; row++)
        if (!rows_read(rows, row, &batches->split, batches_offset(batches, first_row + row), error))
            return false;
    return true;
}

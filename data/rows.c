#include "data/rows.h"

#include <string.h>

Split split_whole(Corpus *corpus, const char *purpose) {
    return (Split){.corpus = corpus,
                   .tokens = corpus->tokens,
                   .record_tokens = corpus->record_tokens,
                   .purpose = purpose};
}

void split_by_fraction(Split *training, Split *validation, Corpus *corpus,
                       double validation_fraction) {
    *training = split_whole(corpus, "training");
    *validation = split_whole(corpus, "validation");
    int64_t unit = larger(corpus->record_tokens, 1);
    int64_t units = corpus->tokens / unit;
    training->tokens = (int64_t)((double)units * (1 - validation_fraction)) * unit;
    validation->first = training->tokens;
    validation->tokens -= training->tokens;
}

Split split_of_packing(Corpus *corpus, const Packing *packing, const char *purpose) {
    int64_t record = packing->store->seq_len + 1;
    return (Split){corpus, 0, packing->rows * record, record, purpose, packing};
}

bool rows_read(Rows rows, int64_t row, const Split *split, int64_t offset, Error *error) {
    Rows one = rows_slice(rows, row, 1);
    if (split->packing)
        return packing_read_row(one, split->packing, offset / split->record_tokens, error);
    int64_t first = split->first + offset;
    if (!corpus_read(one.inputs, split->corpus, first, 1, error) ||
        !corpus_read(one.targets, split->corpus, first + 1, one.seq_len, error))
        return false;
    memcpy(one.inputs + 1, one.targets, (size_t)(one.seq_len - 1) * sizeof *one.inputs);
    rows_number_positions(one, 0);
    return true;
}

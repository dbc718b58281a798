// Where each training row starts in the text. That depends only on the seed and on the row's place,
// which is counted in tokens, so a resumed run goes on from it at any row length. Text is cut
// anywhere, but a row of images is the start of one image.
#pragma once

#include "data/rows.h"

// How far reading has got. In a shuffled epoch, `token` says only how much of it is done.
typedef struct {
    int64_t epoch, token;
} DataPlace;

typedef struct {
    Split split;
    int64_t seq_len;
    bool shuffled; // otherwise sequential
    uint64_t seed;
    int64_t origin_row; // the number of the row at `origin`; both are zero unless a run resumes
    DataPlace origin;
} Batches;

// Fails, giving the tokens found and needed, unless one row fits. The calls below need one.
bool batches_check(const Batches *batches, Error *error);

// The rows that cover the split once.
int64_t batches_rows_per_epoch(const Batches *batches);

// The place of row number `row`, which is not before the origin.
DataPlace batches_place(const Batches *batches, int64_t row);

// The epochs that are done before that row.
double batches_epochs_before(const Batches *batches, int64_t row);

// Where that row starts in the split.
int64_t batches_offset(const Batches *batches, int64_t row);

// Fills rows of the batches' seq_len, from row number `first_row` on.
bool batches_fill(Rows rows, const Batches *batches, int64_t first_row, Error *error);

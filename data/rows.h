// Rows from a stretch of a corpus. Training and evaluation choose where their rows lie, and both
// fill them here.
#pragma once

#include "core/rows.h"
#include "data/chat/pack.h"
#include "data/corpus.h"

// A stretch of a corpus.
typedef struct {
    Corpus *corpus;
    int64_t first, tokens;
    int64_t record_tokens;  // as in the corpus; the split holds whole images
    const char *purpose;    // for messages: "training", "validation"
    const Packing *packing; // of chats; the split is then its rows, each a record of seq_len + 1
} Split;

Split split_whole(Corpus *corpus, const char *purpose);

// The tail validates, and the head trains.
void split_by_fraction(Split *training, Split *validation, Corpus *corpus,
                       double validation_fraction);

Split split_of_packing(Corpus *corpus, const Packing *packing, const char *purpose);

// Fills one of the rows from the seq_len + 1 tokens at `offset` in the split: the inputs are all
// but the last, and the targets all but the first. Of chats, it is the packed row that starts
// there.
bool rows_read(Rows rows, int64_t row, const Split *split, int64_t offset, Error *error);

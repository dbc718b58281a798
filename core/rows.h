// Rows of tokens, as a pass of the model takes them. data/rows.h fills them.
#pragma once

#include "core/shared.h"

enum { NOT_SCORED = -1 }; // a target that adds nothing to the loss

// Each array is [count, seq_len]. A row may hold several examples, packed one after another, and a
// token attends only to its own. Padding is examples of one token that is not scored.
typedef struct {
    int32_t *inputs;
    int32_t *targets;   // the token that follows each input, or NOT_SCORED
    int32_t *positions; // of each input in its example; in training, each counts 0, 1, 2...
    int64_t count, seq_len;
} Rows;

static inline int64_t rows_tokens(Rows rows) {
    return rows.count * rows.seq_len;
}

// `count` of the rows, from row `first` on.
static inline Rows rows_slice(Rows rows, int64_t first, int64_t count) {
    int64_t skipped = first * rows.seq_len;
    Rows slice = {rows.inputs + skipped, rows.targets + skipped, rows.positions + skipped, count,
                  rows.seq_len};
    return slice;
}

// Numbers each row's tokens in order, from `first`.
static inline void rows_number_positions(Rows rows, int64_t first) {
    for (int64_t i = 0; i < rows_tokens(rows); i++)
        rows.positions[i] = (int32_t)(first + i % rows.seq_len);
}

// Gives every row token 0 throughout, which any model has.
static inline void rows_blank(Rows rows) {
    for (int64_t i = 0; i < rows_tokens(rows); i++) rows.inputs[i] = rows.targets[i] = 0;
    rows_number_positions(rows, 0);
}

// Whether some row holds more than one example.
static inline bool rows_are_packed(Rows rows) {
    for (int64_t row = 1; row <= rows.count; row++)
        if (rows.positions[row * rows.seq_len - 1] < rows.seq_len - 1) return true;
    return false;
}

static inline int64_t rows_scored_tokens(Rows rows) {
    int64_t scored = 0;
    for (int64_t i = 0; i < rows_tokens(rows); i++) scored += rows.targets[i] != NOT_SCORED;
    return scored;
}

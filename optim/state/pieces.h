// Takes one tensor's state from a checkpoint to its plan's homes a piece at a time, so that a
// resume needs no memory of a tensor's size.
#pragma once

#include "optim/state/saved_state.h"

enum { PIECE_SIZE = 2048 * BLOCK_SIZE }; // elements

typedef struct {
    const TensorPlan *plan;
    const Backend *device;
    const SavedState *saved;
    Error *error;

    int64_t first, count; // the current piece
    float *values;        // [count]
    void *packed;         // [count], in any encoding
} Pieces;

Pieces pieces_begin(const TensorPlan *plan, const Backend *device, const SavedState *saved,
                    Error *error);
void pieces_end(Pieces *pieces);

// Moves to the piece of `range` that starts at `first`. False at the range's end.
bool pieces_take(Pieces *pieces, Share range, int64_t first);

// The current piece of an array, in the checkpoint or in the plan's home. These skip an array that
// the recipe lacks.
bool pieces_read_saved(void *out, const Pieces *pieces, StateArray array);
void pieces_read_home(void *out, const Pieces *pieces, StateArray array);
void pieces_write_home(const Pieces *pieces, StateArray array, const void *in);

// Copies this rank's share of an array that is encoded alike on both sides.
bool pieces_copy(Pieces *pieces, StateArray array);

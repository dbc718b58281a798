#include "optim/state/pieces.h"

#include <stdlib.h>

#include "core/heap.h"
#include "optim/math/encoding.h"

Pieces pieces_begin(const TensorPlan *plan, const Backend *device, const SavedState *saved,
                    Error *error) {
    int64_t most = smaller(PIECE_SIZE, tensor_size(plan->tensor));
    return (Pieces){.plan = plan,
                    .device = device,
                    .saved = saved,
                    .error = error,
                    .values = heap_allocate(most, sizeof(float)),
                    .packed = heap_allocate(most, sizeof(float))};
}

void pieces_end(Pieces *pieces) {
    free(pieces->values);
    free(pieces->packed);
}

bool pieces_take(Pieces *pieces, Share range, int64_t first) {
    pieces->first = first;
    pieces->count = smaller(PIECE_SIZE, range.end - first);
    return pieces->count > 0;
}

// The piece's bytes in one of a recipe's arrays.
typedef struct {
    int64_t offset, bytes;
} ByteRange;

static ByteRange bytes_of(const Pieces *pieces, Recipe recipe, StateArray array) {
    return (ByteRange){state_array_bytes(recipe, array, pieces->first),
                       state_array_bytes(recipe, array, pieces->count)};
}

bool pieces_read_saved(void *out, const Pieces *pieces, StateArray array) {
    ByteRange range = bytes_of(pieces, pieces->saved->recipe, array);
    return range.bytes == 0 ||
           saved_state_read(out, pieces->saved, array, range.offset, range.bytes, pieces->error);
}

void pieces_read_home(void *out, const Pieces *pieces, StateArray array) {
    ByteRange range = bytes_of(pieces, pieces->plan->recipe, array);
    if (range.bytes > 0)
        home_read(out, pieces->device, pieces->plan->homes[array], range.offset, range.bytes);
}

void pieces_write_home(const Pieces *pieces, StateArray array, const void *in) {
    ByteRange range = bytes_of(pieces, pieces->plan->recipe, array);
    if (range.bytes > 0)
        home_write(pieces->plan->homes[array], pieces->device, range.offset, in, range.bytes);
}

bool pieces_copy(Pieces *pieces, StateArray array) {
    Share share = pieces->plan->share;
    for (int64_t first = share.first; pieces_take(pieces, share, first); first += PIECE_SIZE) {
        if (!pieces_read_saved(pieces->packed, pieces, array)) return false;
        pieces_write_home(pieces, array, pieces->packed);
    }
    return true;
}

// The input is a file of tokens. It is read as each format in turn: a shard, a NumPy array, and
// bare ids of either width.
#include "data/npy.h"
#include "test/fuzz/fuzz.h"

static void read_tokens(ShardLayout layout, Bytes file) {
    int64_t bytes = layout.tokens * layout.width;
    DEMAND(layout.offset + bytes == file.bytes);
    int32_t *ids = heap_allocate(layout.tokens, sizeof *ids);
    char *stored = memcpy(heap_allocate(bytes, 1), file.start + layout.offset, bytes); // aligned
    shard_unpack(ids, stored, layout.tokens, layout);
    for (int64_t i = 0; i < layout.tokens; i++) {
        uint64_t id = shard_stored_id(stored, i, layout);
        DEMAND(id > INT32_MAX ? ids[i] < 0 : ids[i] == (int32_t)id);
    }
    if (layout.width <= 4 && !layout.is_signed && !layout.is_big_endian) {
        shard_pack(stored, ids, layout.tokens, layout.width);
        DEMAND(memcmp(stored, file.start + layout.offset, bytes) == 0);
    }
    free(stored);
    free(ids);
}

void fuzz_one(Bytes input) {
    const char *path = "input";
    ShardLayout layout;
    if (fuzz_accepted(shard_parse_header(&layout, input.start, input.bytes, path, &fuzz_error)))
        read_tokens(layout, input);
    if (fuzz_accepted(npy_parse_header(&layout, input.start, input.bytes, path, &fuzz_error)))
        read_tokens(layout, input);
    for (int width = 2; width <= 4; width += 2)
        if (fuzz_accepted(shard_without_header(&layout, width, input.bytes, path, &fuzz_error)))
            read_tokens(layout, input);
    int guess = shard_guess_width(input.start, input.bytes);
    DEMAND(guess == 2 || (guess <= 8 && input.bytes >= 2 * guess));
}

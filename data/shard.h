// Files of tokens. llm.c's shards have a header of 256 int32 values (a magic number, a version and
// the count) and then 16-bit or 32-bit ids. nanoGPT's files are ids alone. Both are
// little-endian. Nothing here touches the file system.
#pragma once

#include "core/error.h"

enum { SHARD_HEADER_BYTES = 1024, SHARD_MAX_TOKENS = INT32_MAX };

// Where a file keeps its ids.
typedef struct {
    int64_t offset; // bytes before the first
    int64_t tokens;
    int width; // bytes per id: 1, 2, 4 or 8
    bool is_signed, is_big_endian;
} ShardLayout;

// `start` holds the first SHARD_HEADER_BYTES of a file of `file_bytes`, or all of a shorter one.
bool shard_parse_header(ShardLayout *layout, const void *start, int64_t file_bytes,
                        const char *path, Error *error);
bool shard_without_header(ShardLayout *layout, int width, int64_t file_bytes, const char *path,
                          Error *error);

// The width that the ids of a file with no header appear to have: 2, 4 or 8. `sample` is one or
// more stretches of the file, each of which starts at a multiple of 8 bytes.
int shard_guess_width(const void *sample, int64_t bytes);

// Writes SHARD_HEADER_BYTES. The width is 2 or 4.
void shard_format_header(void *out, int width, int64_t tokens);

// The fewest bytes that hold every id of a vocabulary.
int shard_width_for(int64_t vocab);

// One id as the file stores it, extended to 64 bits as its sign requires.
uint64_t shard_stored_id(const void *packed, int64_t index, ShardLayout layout);

// An id below 0, or of 2^31 or more, is unpacked as a negative one.
void shard_unpack(int32_t *ids, const void *packed, int64_t count, ShardLayout layout);
void shard_pack(void *packed, const int32_t *ids, int64_t count, int width); // of 1, 2 or 4 bytes

// Compares the ids as unsigned, as the files store them. 0 if there are none.
int64_t shard_largest_id(const int32_t *ids, int64_t count);

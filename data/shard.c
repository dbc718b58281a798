#include "data/shard.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int32_t magic, version, tokens;
} Header; // zeros follow

static const struct {
    int32_t magic, version;
    int width;
} kinds[] = {{20240520, 1, 2}, {20240801, 7, 4}};

bool shard_parse_header(ShardLayout *layout, const void *start, int64_t file_bytes,
                        const char *path, Error *error) {
    if (file_bytes < SHARD_HEADER_BYTES)
        return error_set(error, "%s: has %" PRId64 " byte%s, but a shard's header alone has %d",
                         path, file_bytes, plural(file_bytes), SHARD_HEADER_BYTES);
    Header header;
    memcpy(&header, start, sizeof header);
    int kind = 0;
    while (kind < LENGTH(kinds) && kinds[kind].magic != header.magic) kind++;
    if (kind == LENGTH(kinds))
        return error_set(error,
                         "%s: begins with %d, but an llm.c shard begins with %d or %d; for 16-bit "
                         "tokens with no header, use --data-format uint16",
                         path, header.magic, kinds[0].magic, kinds[1].magic);
    if (header.version != kinds[kind].version)
        return error_set(error, "%s: is a shard of version %d, but only version %d can be read",
                         path, header.version, kinds[kind].version);
    if (header.tokens <= 0)
        return error_set(error, "%s: its header counts %d tokens, but a shard needs at least one",
                         path, header.tokens);
    *layout = (ShardLayout){SHARD_HEADER_BYTES, header.tokens, kinds[kind].width};
    int64_t wanted = layout->offset + layout->tokens * layout->width;
    return file_bytes == wanted ||
           error_set(error,
                     "%s: has %" PRId64 " bytes, but its header counts %d tokens, which make "
                     "%" PRId64 "; %s",
                     path, file_bytes, header.tokens, wanted,
                     file_bytes < wanted ? "it has been cut short, so copy or write it again"
                                         : "if shards were joined, give each as a file of its own");
}

bool shard_without_header(ShardLayout *layout, int64_t file_bytes, const char *path, Error *error) {
    *layout = (ShardLayout){.tokens = file_bytes / 2, .width = 2};
    return file_bytes % 2 == 0 ||
           error_set(error,
                     "%s: has %" PRId64 " byte%s, an odd number, so it is not 16-bit tokens; copy "
                     "it again, or say what it is with --data-format",
                     path, file_bytes, plural(file_bytes));
}

void shard_format_header(void *out, int width, int64_t tokens) {
    int kind = width == kinds[0].width ? 0 : 1;
    Header header = {kinds[kind].magic, kinds[kind].version, (int32_t)tokens};
    memset(out, 0, SHARD_HEADER_BYTES);
    memcpy(out, &header, sizeof header);
}

int shard_width_for(int64_t vocab) {
    if (vocab <= UINT8_MAX + 1) return 1;
    return vocab <= UINT16_MAX + 1 ? 2 : 4;
}

void shard_unpack(int32_t *ids, const void *packed, int64_t count, int width) {
    if (width == 1)
        for (int64_t i = 0; i < count; i++) ids[i] = ((const uint8_t *)packed)[i];
    else if (width == 2)
        for (int64_t i = 0; i < count; i++) ids[i] = ((const uint16_t *)packed)[i];
    else
        memcpy(ids, packed, (size_t)count * sizeof *ids);
}

void shard_pack(void *packed, const int32_t *ids, int64_t count, int width) {
    if (width == 1)
        for (int64_t i = 0; i < count; i++) ((uint8_t *)packed)[i] = (uint8_t)ids[i];
    else if (width == 2)
        for (int64_t i = 0; i < count; i++) ((uint16_t *)packed)[i] = (uint16_t)ids[i];
    else
        memcpy(packed, ids, (size_t)count * sizeof *ids);
}

int64_t shard_largest_id(const int32_t *ids, int64_t count) {
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; i++)
        if ((uint32_t)ids[i] > largest) largest = (uint32_t)ids[i];
    return largest;
}
